//go:build e2e

package formats

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

func TestInferredJSONGrowsAcrossRunsAndReadsBack(t *testing.T) {
	topic := newNamespace(t) + "/events"
	s := newSite(t, topic, testbed.Settings{"messageFormat": "json"})
	send(t, topic, testbed.Schema{}, `{"id":9007199254740993}`)
	testbed.MustRunOnce(t, s.settings)
	send(t, topic, testbed.Schema{}, `{"id":2,"user":{"name":"é"}}`, "\ufeff{ \"user\": {\"name\":\"\\u00e9\"},\r\n \"id\": 2 }\n", `{"id":"three"}`)
	s.offloadAndReadBack(topic)
	s.expect(topic, `SELECT id, "user", "__extra" FROM t`+inOrder,
		`{"id":9007199254740993}`, `{"id":2,"user":{"name":"é"}}`, `{"id":2,"user":{"name":"é"}}`, `{"__extra":"{\"id\":\"three\"}"}`)
}

func TestCSVFollowsItsSettingsAndDirtyRecordsReadBack(t *testing.T) {
	topic := newNamespace(t) + "/sales"
	s := newSite(t, topic, testbed.Settings{
		"messageFormat": "csv", "csv.columns": "item, price:decimal(9,2), sold:date",
		"csv.separator": ";", "csv.decimalMark": ",", "csv.nullValue": "NA", "skipDirtyData": "true",
	})
	send(t, topic, testbed.Schema{Type: "STRING"}, "\"a;b\";1,50;1970-01-03\r\n", "c;free;NA", "NA;2,00;NA")
	s.offloadAndReadBack(topic)
	s.expect(topic, `SELECT item, price, sold, "__error" LIKE '%price%' AS dirty FROM t`+inOrder,
		`{"item":"a;b","price":"1.50","sold":2}`, `{"dirty":true}`, `{"price":"2.00"}`)
}

func TestOtherEnginesGetEachPartitionValueBack(t *testing.T) {
	topic := newNamespace(t) + "/visits"
	s := newSite(t, topic, testbed.Settings{
		"messageFormat": "csv", "csv.columns": "n:int,place,at:timestamp", "skipDirtyData": "true",
		"appendPulsarMetaField": "false", "partitionKey": "place,hour(at)",
	})
	var payloads, want []string
	for n, place := range []string{"A/A", "B B", "13:00", "50%", "é=..", ""} {
		payloads = append(payloads, fmt.Sprintf("%d,%s,1970-01-0%dT13:00:00Z", n, place, n+1))
		want = append(want, strings.Replace(fmt.Sprintf(`{"n":%d,"place":%q}`, n, place), `,"place":""`, "", 1))
	}
	send(t, topic, testbed.Schema{}, slices.Insert(payloads, 2, "many,here,")...)
	testbed.MustRunOnce(t, s.settings)
	s.expect(topic, "SELECT n, place FROM t ORDER BY n", want...)
	s.expect(topic, "SELECT n FROM t WHERE place = '50%' OR place IS NULL ORDER BY n", `{"n":3}`, `{"n":5}`)

	outcome, err := testbed.Run(s.settings, "read", topic, "--dead-letters")
	testbed.Check(t, err)
	var letter struct {
		Payload []byte
		Error   string
	}
	if err := json.Unmarshal([]byte(outcome.Stdout), &letter); err != nil || string(letter.Payload) != "many,here," || letter.Error == "" {
		t.Errorf("the dead letters are %s (%v)\n%s", outcome.Stdout, err, outcome.Stderr)
	}
}
