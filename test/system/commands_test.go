//go:build e2e

package system

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/offloader/offloader/test/testbed"
)

// noBroker returns settings that name only the storage.
func (s *site) noBroker() testbed.Settings {
	return testbed.Settings{"offloadProvider": testbed.Provider(), "storagePath": s.stored()}
}

func (s *site) run(settings testbed.Settings, args ...string) testbed.Outcome {
	s.t.Helper()
	outcome, err := testbed.Run(settings, args...)
	testbed.Check(s.t, err)
	return outcome
}

// expectVerify runs verify, which must report the fault, or succeed if that is
// empty. It returns the columns of the last line printed.
func (s *site) expectVerify(settings testbed.Settings, fault string) []string {
	s.t.Helper()
	outcome := s.run(settings, "verify", s.topic)
	if failed := outcome.ExitCode != 0; failed != (fault != "") || !strings.Contains(outcome.Stderr, fault) {
		s.t.Fatalf("want the fault %q, but verify exited with %d:\n%s%s", fault, outcome.ExitCode, outcome.Stdout, outcome.Stderr)
	}
	lines := strings.Split(strings.TrimSpace(outcome.Stdout), "\n")
	return strings.Fields(lines[len(lines)-1])
}

func TestVerifyCountsWhatItCheckedAndMissesNoUnsealedRow(t *testing.T) {
	s := parallelSite(t)
	s.offloadOrders(10)
	s.daemon.Kill()
	aborted := s.begin(t)
	s.produce(t, testbed.Producer{Topic: s.topic, Transaction: aborted}, assorted("aborted")...)
	testbed.Check(t, aborted.Abort())
	s.publish(10, 5)
	testbed.MustRunOnce(t, s.settings)

	// The columns are messages, sealed ledgers, entries compared with the broker, gaps and faults.
	if got := s.expectVerify(s.settings, "")[2:]; !slices.Equal(got, []string{"15", "1", "5", "0", "0"}) {
		t.Errorf("verify counts %v", got)
	}
	if got := s.expectVerify(s.noBroker(), "")[2:]; !slices.Equal(got, []string{"15", "1", "0", "0", "0"}) {
		t.Errorf("without a broker, verify counts %v", got)
	}
	last := testbed.MustQuery(t, testbed.DuckDB, s.stored(s.topic), `SELECT __ledgerId AS l, __entryId AS e FROM t ORDER BY l DESC, e DESC LIMIT 1`)[0]
	testbed.Check(t, testbed.Maintain(s.stored(s.topic), testbed.Delete(fmt.Sprintf(`"__ledgerId" = %s AND "__entryId" = %s`, last["l"], last["e"]))))
	s.expectVerify(s.settings, fmt.Sprintf("consumers get entry %s", last["e"]))
}

// printed is a line of the read command.
type printed struct {
	LedgerID, EntryID int64
	BatchIndex        int
	Key               *string
	OrderingKey       []byte
	Properties        map[string]string
	PublishTime       time.Time
	ProducerName      string
	SequenceID        int64
	Payload           []byte
}

func (s *site) read(flags ...string) (lines []printed) {
	s.t.Helper()
	outcome := s.run(s.noBroker(), append([]string{"read", s.topic}, flags...)...)
	if outcome.ExitCode != 0 {
		s.t.Fatalf("read %v exited with %d:\n%s", flags, outcome.ExitCode, outcome.Stderr)
	}
	for text := range strings.Lines(outcome.Stdout) {
		var line printed
		testbed.Check(s.t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func TestReadPrintsWhatAConsumerGotWithNoBroker(t *testing.T) {
	s := parallelSite(t)
	each := len(assorted(""))
	for _, batching := range []bool{true, false, true} {
		s.produce(t, testbed.Producer{Topic: s.topic, Batching: batching}, assorted("read")...)
		testbed.Check(t, s.Unload(s.topic))
	}
	var want []printed
	for _, m := range s.consume(t, testbed.Consumer{Topic: s.topic}, 3*each) {
		want = append(want, printed{
			m.ID.Ledger, m.ID.Entry, m.ID.BatchIndex, m.Key, m.OrderingKey, m.Properties,
			time.UnixMilli(m.PublishTime).UTC(), m.Producer, m.SequenceID, m.Payload,
		})
	}
	testbed.MustRunOnce(t, s.settings)

	id := func(i int) string {
		return fmt.Sprintf("%d:%d:%d", want[i].LedgerID, want[i].EntryID, want[i].BatchIndex)
	}
	at := func(i int) string { return want[i].PublishTime.Format(time.RFC3339Nano) }
	const firstBatch = 4
	same(t, s.read(), want)
	same(t, s.read("--from", id(2), "--to", id(each+1)), want[2:each+2])
	same(t, s.read("--to", fmt.Sprintf("%d:0", want[0].LedgerID)), want[:firstBatch])
	same(t, s.read("--from", at(each), "--to", at(2*each-1)), want[each:2*each])
	same(t, s.read("--from", id(1), "--limit", "2"), want[1:3])

	for mention, args := range map[string][]string{
		"--from":      {s.topic, "--from", "yesterday"},
		"--limit":     {s.topic, "--limit", "-1"},
		"storagePath": {s.namespace + "/absent"},
	} {
		if outcome := s.run(s.noBroker(), append([]string{"read"}, args...)...); outcome.ExitCode == 0 || !strings.Contains(outcome.Stderr, mention) {
			t.Errorf("read %v exited with %d: %s", args, outcome.ExitCode, outcome.Stderr)
		}
	}
}

func TestReadShowsTypedValues(t *testing.T) {
	s := parallelSite(t)
	s.produce(t, testbed.Producer{Topic: s.topic, Schema: testbed.Schema{Type: "AVRO", Definition: `{"type": "record", "name": "Parcel", "fields": [
		{"name": "grams", "type": "int"}, {"name": "stops", "type": {"type": "array", "items": "string"}}]}`}},
		testbed.Message{Value: map[string]any{"grams": 250, "stops": []string{"Oslo", "Bergen"}}})
	testbed.MustRunOnce(t, s.settings)
	if out := s.run(s.noBroker(), "read", s.topic); !strings.Contains(out.Stdout, `"value":{"grams":250,"stops":["Oslo","Bergen"]}`) {
		t.Fatalf("read printed %s%s", out.Stdout, out.Stderr)
	}
}
