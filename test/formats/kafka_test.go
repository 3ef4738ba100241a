//go:build e2e

package formats

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

func TestKafkaBatchesBecomeRowsAndReadBack(t *testing.T) {
	testbed.Check(t, publishJavaSamples())
	var outages atomic.Int32
	outages.Store(2)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case outages.Add(-1) >= 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case user != "public" || password != "token:secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/schemas/ids/7":
			_ = json.NewEncoder(w).Encode(map[string]string{"schema": `{"type":"record","name":"Note","fields":[{"name":"text","type":"string"}]}`})
		default:
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()

	// Were an outage taken for dirty data, skipping would let it into the table.
	s := newSite(t, kafkaTopic, testbed.Settings{
		"messageFormat": "kop", "schemaRegistryType": "kop", "skipDirtyData": "true",
		"schemaRegistryUrl": registry.URL, "schemaRegistryUsername": "public", "schemaRegistryPassword": "token:secret",
	})
	s.offloadAndReadBack(kafkaTopic)

	var want []string
	for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		want = append(want,
			fmt.Sprintf(`{"headers":[["h","é"]],"k":%[1]q,"o":%[2]d,"text":%[1]q,"time":1700000000000000}`, codec, 2*i),
			fmt.Sprintf(`{"headers":[],"k":%q,"o":%d,"time":1700000000001000}`, codec, 2*i+1))
	}
	want = append(want,
		`{"headers":[],"o":11,"text":"committed","time":1700000000000000}`,
		`{"headers":[],"k":"/w==","o":14,"time":1700000000000000,"value":"Bw=="}`)
	s.expect(kafkaTopic, `SELECT "__key" AS k, "__sequenceId" AS o, "__eventTime" AS time, "__properties" AS headers, text, value, "__error" FROM t`+inOrder, want...)
}
