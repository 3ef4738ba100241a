//go:build e2e

package formats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/wire"
	"github.com/offloader/offloader/test/testbed"
)

// The Java samples go to these, from one JVM.
const samplesNamespace, kafkaTopic = "public/samples", "public/default/kafka"

var (
	broker *testbed.Broker
	// sidecar are the settings of the one daemon that the plugin calls, so tests that
	// seal take turns.
	sidecar testbed.Settings
)

func TestMain(m *testing.M) {
	options, settings, err := testbed.WithPlugin(testbed.BrokerOptions{Config: map[string]string{
		"schemaCompatibilityStrategy":                "ALWAYS_COMPATIBLE",
		"brokerEntryMetadataInterceptors":            "org.apache.pulsar.common.intercept.AppendIndexMetadataInterceptor",
		"exposingBrokerEntryMetadataToClientEnabled": "true",
	}})
	if err == nil {
		err = testbed.WithBroker(options, func(b *testbed.Broker) error {
			broker, sidecar = b, settings
			m.Run()
			return nil
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}

var publishJavaSamples = sync.OnceValue(func() error {
	classpath, err := testbed.CompileJava(testbed.Root("test", "formats", "samples"))
	if err = errors.Join(err, broker.CreateNamespace(samplesNamespace)); err != nil {
		return err
	}
	java := exec.Command("java", append(testbed.QuickJVM(), "-cp", classpath, "Samples", broker.ServiceURL, samplesNamespace, kafkaTopic)...)
	if output, err := java.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

// site is one test's storage and settings.
type site struct {
	t        *testing.T
	settings testbed.Settings
}

func newSite(t *testing.T, topics string, changes testbed.Settings) site {
	return site{t, broker.Settings(t.TempDir(), topics).With(changes)}
}

func newNamespace(t *testing.T) string {
	namespace, err := broker.NewNamespace()
	testbed.Check(t, err)
	return namespace
}

func send(t *testing.T, topic string, schema testbed.Schema, payloads ...string) {
	t.Helper()
	var messages []testbed.Message
	for _, payload := range payloads {
		messages = append(messages, testbed.Message{Payload: []byte(payload)})
	}
	_, err := broker.ProducePython(testbed.Producer{Topic: topic, Schema: schema}, messages...)
	testbed.Check(t, err)
}

// offloadAndReadBack leaves the topics' only copy in their tables, and requires the
// broker to serve each entry as it did from BookKeeper.
func (s site) offloadAndReadBack(topics ...string) {
	s.t.Helper()
	daemon := testbed.NewDaemon(s.t, s.settings.With(sidecar))
	defer daemon.Kill()
	testbed.Check(s.t, daemon.WaitReady(func() error { _, err := daemon.Metrics(); return err }))
	var all sync.WaitGroup
	for _, topic := range topics {
		all.Go(func() {
			before, err := entriesOf(topic)
			if err == nil {
				err = broker.Offload(topic)
			}
			var after []string
			if err == nil {
				after, err = entriesOf(topic)
			}
			if err != nil || !slices.Equal(before, after) {
				s.t.Errorf("%s: %v\nbefore %.300q\n after %.300q", topic, err, before, after)
			}
		})
	}
	all.Wait()
}

// entriesOf returns a topic's entries, as the broker sends them, behind their positions.
func entriesOf(topic string) (entries []string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	stats, err := broker.InternalStats(topic)
	if err != nil {
		return nil, err
	}
	name, err := pulsar.ParseTopic(topic)
	if err != nil {
		return nil, err
	}
	client, err := wire.NewClient(wire.Options{ServiceURL: broker.ServiceURL, Logger: slog.New(slog.DiscardHandler), Timeout: time.Minute})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	arrived := make(chan string, stats.NumberOfEntries)
	sub := pulsar.Subscription{Partition: pulsar.Partition{Topic: name, Index: pulsar.Unpartitioned}, Name: uuid.NewString()}
	consumer, err := client.Subscribe(ctx, sub, func(at pulsar.Position, stored []byte) { arrived <- at.String() + string(stored) })
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	for consumer.Flow(1 << 20); len(entries) < cap(arrived); {
		select {
		case e := <-arrived:
			entries = append(entries, e)
		case <-ctx.Done():
			return nil, fmt.Errorf("only %d of %d entries arrived", len(entries), cap(arrived))
		}
	}
	return entries, nil
}

const inOrder = ` ORDER BY "__ledgerId", "__entryId", "__batchIndex"`

// expect requires every engine to answer a query with these rows, each given as JSON
// without its top-level nulls.
func (s site) expect(topic, sql string, want ...string) {
	s.t.Helper()
	for _, engine := range testbed.Engines() {
		var got []string
		for _, row := range testbed.MustQuery(s.t, engine, filepath.Join(s.settings["storagePath"], topic), sql) {
			for name, value := range row {
				if value == nil || slices.Contains(metaColumns, name) {
					delete(row, name)
				}
			}
			text, err := json.Marshal(row)
			testbed.Check(s.t, err)
			got = append(got, string(text))
		}
		if !slices.Equal(got, want) {
			s.t.Errorf("%s in %s:\n got %s\nwant %s", topic, engine, got, want)
		}
	}
}

// metaColumns are left out of comparisons. __raw and __error are not, so a row that
// needed them shows it.
var metaColumns = []string{
	"__ledgerId", "__entryId", "__batchIndex", "__partition", "__publishTime", "__eventTime", "__key", "__producerName",
	"__sequenceId", "__schemaVersion", "__properties", "__schemaHash", "__metadata", "__checksums",
}

func (s site) expectRows(topic string, want ...string) {
	s.t.Helper()
	s.expect(topic, "SELECT * FROM t"+inOrder, want...)
}
