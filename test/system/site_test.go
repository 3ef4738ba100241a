//go:build e2e

package system

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

// site is one test's namespace, storage and daemon.
type site struct {
	*cluster
	t         *testing.T
	namespace string
	// topic is the one topic that most tests need.
	topic       string
	settings    testbed.Settings
	readAddress string
	daemon      *testbed.Daemon

	mu     sync.Mutex
	calls  []call
	ambush *ambush
}

// newSite starts no daemon yet. Unless the settings say otherwise, that will commit
// only when a seal asks it to.
func (c *cluster) newSite(t *testing.T) *site {
	t.Helper()
	namespace, err := c.NewNamespace()
	testbed.Check(t, err)
	port, err := testbed.FreePort()
	testbed.Check(t, err)
	s := &site{cluster: c, t: t, namespace: namespace, topic: namespace + "/orders", readAddress: "127.0.0.1:" + strconv.Itoa(port)}
	s.settings = c.Settings(t.TempDir(), namespace+"/*").With(testbed.Settings{
		"readServicePort": strconv.Itoa(port), "readServiceTokenFile": c.tokenFile(), "allowLocalSeal": "true",
		"maxContainerSwitchTime": "1h", "initialDelayTime": "1s",
	})
	c.sites.Store(namespace, s)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the broker's log:", c.LogTail())
		}
	})
	return s
}

// parallelSite is a site on the shared cluster, for a test that runs beside others.
func parallelSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return sharedCluster(t).newSite(t)
}

// start kills the daemon, if one runs, and starts one with these changes to the
// site's settings.
func (s *site) start(changes testbed.Settings) {
	s.t.Helper()
	if s.daemon != nil {
		s.daemon.Kill()
	}
	s.daemon = testbed.NewDaemon(s.t, s.settings.With(changes))
	testbed.Check(s.t, s.daemon.WaitReady(func() error { _, err := s.daemon.Metrics(); return err }))
}

// awaitMetric waits until one of the daemon's metrics is above zero.
func (s *site) awaitMetric(name string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		metrics, err := s.daemon.Metrics()
		if err == nil && metrics.Sum(name) == 0 {
			return fmt.Errorf("%s is 0", name)
		}
		return err
	})
}

// stored returns a path under a local storagePath.
func (s *site) stored(elem ...string) string {
	return filepath.Join(s.settings["storagePath"], filepath.Join(elem...))
}

// publish sends orders, one in each entry.
func (s *site) publish(first, count int) {
	s.t.Helper()
	orders := workload.Orders()
	var messages []testbed.Message
	for i := range count {
		key, payload := orders.Message(first + i)
		messages = append(messages, testbed.Message{Key: &key, Payload: payload})
	}
	s.produce(s.t, testbed.Producer{Topic: s.topic, Schema: testbed.Schema{Type: "AVRO", Definition: orders.Schema}, Compression: "LZ4"}, messages...)
}

// offloadOrders starts the daemon and leaves orders that only storage has. It
// returns them as a consumer got them from BookKeeper.
func (s *site) offloadOrders(count int) []testbed.Received {
	s.t.Helper()
	s.publish(0, count)
	before := s.consume(s.t, testbed.Consumer{Topic: s.topic}, count)
	s.start(nil)
	testbed.Check(s.t, s.Offload(s.topic))
	return before
}

func (s *site) startOffload() []int64 {
	s.t.Helper()
	ledgers, err := s.StartOffload(s.topic)
	testbed.Check(s.t, err)
	return ledgers
}

func (c *cluster) produce(t *testing.T, producer testbed.Producer, messages ...testbed.Message) {
	t.Helper()
	_, err := c.ProduceJava(producer, messages...)
	testbed.Check(t, err)
}

// consume returns exactly count messages from the Java client.
func (c *cluster) consume(t *testing.T, consumer testbed.Consumer, count int) []testbed.Received {
	t.Helper()
	received, err := c.ConsumeJava(consumer, count)
	if testbed.Check(t, err); len(received) != count {
		t.Fatalf("received %d messages, want %d", len(received), count)
	}
	return received
}

// expect fails the test unless the consumer gets exactly these messages.
func (c *cluster) expect(t *testing.T, consumer testbed.Consumer, want []testbed.Received) {
	t.Helper()
	same(t, c.consume(t, consumer, len(want)), want)
}

// consumeLater starts a durable consumer. The function that it returns waits for the
// consumer to have got at least that many messages.
func (s *site) consumeLater(count int) (wait func() []testbed.Received) {
	var got []testbed.Received
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		got, err = s.ConsumeJava(testbed.Consumer{Topic: s.topic, Subscription: "patient"}, count)
	}()
	return func() []testbed.Received {
		s.t.Helper()
		<-done
		testbed.Check(s.t, err)
		return got
	}
}

// expectKept fails the test unless the broker still goes by BookKeeper for the ledgers.
func (s *site) expectKept(ledgers []int64) {
	s.t.Helper()
	for _, id := range ledgers {
		if has, err := s.BookieHas(id); !has {
			s.t.Fatalf("the bookie has lost ledger %d (%v)", id, err)
		}
	}
	if got := s.called(sealed); len(got) > 0 {
		s.t.Fatalf("the daemon has sealed %d ledgers", len(got))
	}
}

func (s *site) expectRows(t *testing.T, topic string, want int) {
	t.Helper()
	if got, err := testbed.CountRows(testbed.Library, s.stored(topic)); got != want || err != nil {
		t.Fatalf("the table has %d rows (%v), want %d", got, err, want)
	}
}

func same[M any](t *testing.T, got, want []M) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("message %d is\n%s\nwant\n%s", i, show(got[i]), show(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d messages, want %d", len(got), len(want))
	}
}

func show(message any) string {
	text, _ := json.Marshal(message)
	return fmt.Sprintf("%.1000s", text)
}

func await(t *testing.T, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(testbed.Patience):
		t.Fatalf("still waiting after %s", testbed.Patience)
	}
}
