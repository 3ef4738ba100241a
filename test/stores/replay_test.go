//go:build e2e

package stores

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
)

func TestReplay(t *testing.T) {
	const partitions = 3
	s := newSite(t, storebed.New(t, storebed.StartFakeS3).Location)
	s.settings["skipDirtyData"] = "true"
	_, err := broker.Admin(http.MethodPost, "namespaces/"+s.namespace+"/autoTopicCreation", map[string]bool{"allowAutoTopicCreation": false})
	testbed.Check(t, err)
	testbed.Check(t, broker.CreateTopic(s.topic, partitions))
	count := s.produceEveryKind()
	source := consume(t, s.topic, count)
	slices.SortStableFunc(source, byPartition)
	testbed.MustRunOnce(t, s.settings)

	newTopic := func(t *testing.T, name string, partitions int) string {
		topic := s.namespace + "/" + name
		testbed.Check(t, broker.CreateTopic(topic, partitions))
		return topic
	}
	replay := func(t *testing.T, status int, args ...string) string {
		t.Helper()
		outcome, err := testbed.Run(s.settings, append([]string{"replay"}, args...)...)
		if testbed.Check(t, err); outcome.ExitCode != status {
			t.Fatalf("replay %v exited with %d:\n%s", args, outcome.ExitCode, outcome.Stderr)
		}
		return outcome.Stdout + outcome.Stderr
	}

	t.Run("KeepsMessagesSchemasAndPartitions", func(t *testing.T) {
		target := newTopic(t, "copy", partitions)
		if output := replay(t, 0, s.topic, "--into", target); !strings.Contains(output, fmt.Sprint("published ", count, " messages")) {
			t.Errorf("the summary is %q", output)
		}
		got := consume(t, target, count)
		slices.SortStableFunc(got, byPartition)
		wantSame(t, essence(t, target, got), essence(t, s.topic, source))
		for i := range got {
			if got[i].ID.Partition != source[i].ID.Partition {
				t.Fatalf("message %d went to partition %d, and the Java client chose %d", i, got[i].ID.Partition, source[i].ID.Partition)
			}
		}
	})

	t.Run("ResumesWhereItFailed", func(t *testing.T) {
		target := newTopic(t, "strict", 0)
		enforce := func(on bool) {
			_, err := broker.Admin(http.MethodPost, "namespaces/"+s.namespace+"/schemaValidationEnforced", on)
			testbed.Check(t, err)
			testbed.Check(t, broker.Unload(target))
		}
		enforce(true) // the dirty message has no schema
		output := replay(t, exitFailure, s.topic, "--into", target)
		advice := regexp.MustCompile(`(?s)does not take the schema.* replay (\S+-partition-(\d)) with --from ([\d:]+), and then each higher`).FindStringSubmatch(output)
		if advice == nil {
			t.Fatalf("no advice in %q", output)
		}
		enforce(false)
		replay(t, 0, advice[1], "--into", target, "--from", advice[3])
		for higher := advice[2][0] - '0' + 1; higher < partitions; higher++ {
			replay(t, 0, fmt.Sprint(s.topic, "-partition-", higher), "--into", target)
		}
		wantSame(t, essence(t, target, consume(t, target, count)), essence(t, s.topic, source))
	})

	t.Run("RefusesAMissingTarget", func(t *testing.T) {
		if output := replay(t, exitFailure, s.topic, "--into", s.namespace+"/absent"); !strings.Contains(output, "pulsar-admin topics create") {
			t.Errorf("no remedy in %q", output)
		}
	})
}

var dirtyPayload = []byte{0xff}

// produceEveryKind returns how many messages it sent.
func (s *site) produceEveryKind() (count int) {
	produce := func(producer testbed.Producer, moreFields string, messages ...testbed.Message) {
		producer.Topic, producer.Schema = s.topic, testbed.Schema{
			Type: "AVRO", Properties: map[string]string{"owner": "shop"},
			Definition: `{"type":"record","name":"Note","fields":[{"name":"text","type":"string"}` + moreFields + `]}`,
		}
		_, err := broker.ProduceJava(producer, messages...)
		testbed.Check(s.t, err)
		count += len(messages)
	}
	note := func(text any) map[string]any { return map[string]any{"text": fmt.Sprint(text)} }
	messages := []testbed.Message{
		{Null: true, Key: new("gone")},
		{Value: note("binary key"), KeyBytes: []byte{0, 0xff}, OrderingKey: []byte{1, 0xfe}},
		{Value: note("empty key"), Key: new("")},
		{Value: note("no key"), EventTime: 1234, Properties: map[string]string{"a": "b", "empty": ""}},
	}
	for i := range 60 {
		messages = append(messages, testbed.Message{Value: note(i), Key: new(fmt.Sprint("käufer-😀-", i%20))})
	}
	produce(testbed.Producer{Batching: true, Compression: "LZ4"}, "", messages...)
	produce(testbed.Producer{Compression: "ZSTD"}, `,{"name":"stars","type":"int","default":0}`,
		testbed.Message{Value: map[string]any{"text": strings.Repeat("long", maxMessageSize), "stars": 5}, Key: new("c")},
		testbed.Message{Payload: dirtyPayload, Key: new("c")},
		testbed.Message{Value: map[string]any{"text": "last", "stars": 1}, Key: new("c")})
	return count
}

func byPartition(a, b testbed.Received) int { return cmp.Compare(a.ID.Partition, b.ID.Partition) }

// essence returns what a replay keeps of messages. Since versions are numbered by
// topic, Producer holds the schema itself, which a dirty message loses.
func essence(t *testing.T, topic string, messages []testbed.Received) (kept []testbed.Received) {
	t.Helper()
	schemas := map[int64]string{}
	for _, m := range messages {
		schema := ""
		if m.SchemaVersion != nil && !bytes.Equal(m.Payload, dirtyPayload) {
			if schemas[*m.SchemaVersion] == "" {
				schemas[*m.SchemaVersion] = fetchSchema(t, topic, *m.SchemaVersion)
			}
			schema = schemas[*m.SchemaVersion]
		}
		kept = append(kept, testbed.Received{
			Payload: m.Payload, Key: m.Key, KeyBytes: m.KeyBytes, OrderingKey: m.OrderingKey,
			Properties: m.Properties, EventTime: m.EventTime, Producer: schema,
		})
	}
	return kept
}

func fetchSchema(t *testing.T, topic string, version int64) string {
	t.Helper()
	answer, err := broker.Admin(http.MethodGet, fmt.Sprint("schemas/", topic, "/schema/", version), nil)
	testbed.Check(t, err)
	var schema struct {
		Type, Data string
		Properties map[string]string
	}
	testbed.Check(t, json.Unmarshal(answer, &schema))
	return fmt.Sprint(schema)
}
