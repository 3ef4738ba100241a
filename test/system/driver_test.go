//go:build e2e

package system

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/offloader/offloader/offload"
	"github.com/offloader/offloader/offload/offloadtest"
	"github.com/offloader/offloader/test/testbed"
)

// stage is what the scenarios need of offloadtest's driver, or of a real broker.
type stage interface {
	SetSchema(topic string, s offload.Schema)
	Publish(topic string, messages ...offloadtest.Message) []offload.MessageID
	Unload(topic string)
	Offload(topic string) error
	DeleteTopic(topic string)
	Start()
	Crash()
	// await lets time pass until check returns nil.
	await(check func() error)
	rows(topic string) []testbed.Row
	payloads(topic string, count int) []string
}

func record(fields string) offload.Schema {
	return offload.Schema{Type: "AVRO", Definition: `{"type":"record","name":"R","fields":[{"name":"n","type":"int"}` + fields + `]}`}
}

func numbers(values ...byte) (messages []offloadtest.Message) {
	for _, n := range values {
		messages = append(messages, offloadtest.Message{Payload: []byte{2 * n}})
	}
	return messages
}

// awaitColumn waits for a column to hold these values, in any order.
func awaitColumn(s stage, topic, column string, want ...string) {
	s.await(func() error {
		var got []string
		for _, row := range s.rows(topic) {
			got = append(got, fmt.Sprint(row[column]))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("%s is %q, want %q", column, got, want)
		}
		return nil
	})
}

var scenarios = map[string]func(t *testing.T, s stage, topic string){
	"CrashesAndUnloads": func(_ *testing.T, s stage, topic string) {
		s.Publish(topic, numbers(1, 2)...)
		awaitColumn(s, topic, "__batchIndex", "0", "1")
		s.Publish(topic, numbers(3)...)
		s.Crash()
		s.Unload(topic)
		s.Publish(topic, numbers(4)...)
		s.Start()
		awaitColumn(s, topic, "n", "1", "2", "3", "4")
		awaitColumn(s, topic, "__entryId", "0", "0", "0", "1")
	},
	"ASchemaGrows": func(_ *testing.T, s stage, topic string) {
		s.Publish(topic, numbers(1)...)
		s.SetSchema(topic, record(`,{"name":"s","type":"string","default":""}`))
		s.Publish(topic, offloadtest.Message{Payload: []byte("\x04\x02a"), Key: "k"})
		awaitColumn(s, topic, "s", "<nil>", "a")
		awaitColumn(s, topic, "__key", "<nil>", "k")
		awaitColumn(s, topic, "__schemaVersion", "0", "1")
	},
	"ReadBackAndDeletion": func(t *testing.T, s stage, topic string) {
		s.Publish(topic, numbers(1, 2)...)
		s.Publish(topic, numbers(3)...)
		testbed.Check(t, s.Offload(topic))
		s.Crash()
		s.Start()
		if got := s.payloads(topic, 3); !slices.Equal(got, []string{"\x02", "\x04", "\x06"}) {
			t.Errorf("a consumer gets %q", got)
		}
		s.DeleteTopic(topic)
		awaitColumn(s, topic, "n")
	},
}

var scenarioSettings = testbed.Settings{"maxContainerSwitchTime": "200ms", "deleteGracePeriod": "1s"}

func TestTheDriverAndARealBrokerAgree(t *testing.T) {
	t.Parallel()
	for name, scenario := range scenarios {
		play := func(t *testing.T, s stage, topic string) {
			s.SetSchema(topic, record(""))
			scenario(t, s, topic)
		}
		t.Run(name+"/Driver", func(t *testing.T) {
			config := offload.Config{Provider: testbed.Provider(), Settings: scenarioSettings, Logger: slog.New(slog.DiscardHandler)}
			offloadtest.Run(t, config, func(t *testing.T, d *offloadtest.Driver) { play(t, inMemory{d, t}, "orders") })
		})
		t.Run(name+"/Broker", func(t *testing.T) {
			s := &onBroker{site: parallelSite(t)}
			s.Start()
			play(t, s, s.topic)
		})
	}
}

type inMemory struct {
	*offloadtest.Driver
	t *testing.T
}

func (m inMemory) await(check func() error) {
	m.t.Helper()
	for tries := 0; tries < 60 && check() != nil; tries++ {
		m.Advance(time.Second)
	}
	testbed.Check(m.t, check())
}

func (m inMemory) rows(topic string) (rows []testbed.Row) {
	for _, row := range m.Rows(topic) {
		rows = append(rows, row)
	}
	return rows
}

func (m inMemory) payloads(topic string, _ int) (payloads []string) {
	for _, e := range m.Entries(topic) {
		for _, message := range e.Messages {
			payloads = append(payloads, string(message.Payload))
		}
	}
	return payloads
}

type onBroker struct {
	*site
	schema testbed.Schema
}

func (b *onBroker) SetSchema(_ string, s offload.Schema) {
	b.schema = testbed.Schema{Type: s.Type, Definition: s.Definition}
}

func (b *onBroker) Publish(topic string, messages ...offloadtest.Message) []offload.MessageID {
	sent := make([]testbed.Message, len(messages))
	for i, m := range messages {
		if sent[i].Payload = m.Payload; m.Key != "" {
			sent[i].Key = &m.Key
		}
	}
	b.produce(b.t, testbed.Producer{Topic: topic, Schema: b.schema, Batching: len(sent) > 1}, sent...)
	return nil
}

func (b *onBroker) Unload(topic string) { testbed.Check(b.t, b.site.Unload(topic)) }
func (b *onBroker) Start()              { b.start(scenarioSettings) }
func (b *onBroker) Crash()              { b.daemon.Kill() }

func (b *onBroker) DeleteTopic(topic string) {
	b.admin(http.MethodDelete, testbed.TopicPath(topic)+"?force=true", nil)
}

func (b *onBroker) await(check func() error) { b.t.Helper(); testbed.Eventually(b.t, check) }

func (b *onBroker) rows(topic string) []testbed.Row {
	rows, err := testbed.ReadTable(testbed.DuckDB, b.stored(topic))
	if err != nil {
		return []testbed.Row{{}} // there is no table yet, which no scenario waits for
	}
	return rows
}

func (b *onBroker) payloads(topic string, count int) (payloads []string) {
	for _, m := range b.consume(b.t, testbed.Consumer{Topic: topic}, count) {
		payloads = append(payloads, string(m.Payload))
	}
	return payloads
}

func TestTwoServicesLiveInOneProcess(t *testing.T) {
	first := parallelSite(t)
	second, registry := first.newSite(t), prometheus.NewRegistry()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for i, s := range []*site{first, second} {
		s.publish(0, i+1)
		service := must(offload.New(ctx, offload.Config{
			Settings: s.settings.With(scenarioSettings).With(testbed.Settings{"cluster": s.namespace, "embeddedStatServiceEnabled": "false"}),
			Logger:   slog.New(slog.DiscardHandler), Registerer: registry,
		}))
		running.Go(func() {
			if err := errors.Join(service.Run(ctx), service.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	first.awaitOrders(0, 1)
	second.awaitOrders(0, 2)
	for _, family := range must(registry.Gather()) {
		if family.GetName() == "offloader_rows_total" && len(family.GetMetric()) == 2 {
			return
		}
	}
	t.Error("the registry lacks the rows of one service")
}
