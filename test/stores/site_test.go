//go:build e2e

package stores

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"sync"
	"testing"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

const maxMessageSize = 512 << 10

// The broker calls one address, so the tests take turns at running a daemon.
var (
	broker      *testbed.Broker
	sidecar     testbed.Settings
	startBroker = sync.OnceValue(func() error {
		options, settings, err := testbed.WithPlugin(testbed.BrokerOptions{Config: map[string]string{
			"maxMessageSize": fmt.Sprint(maxMessageSize),
			"dispatcherReadFailureBackoffInitialTimeInMs": "200",
			"dispatcherReadFailureBackoffMaxTimeInMs":     "1000",
		}})
		if sidecar = settings; err == nil {
			broker, err = testbed.StartBroker(options)
		}
		return err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if broker != nil {
		if err := broker.Close(); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(code)
}

// site is one test's namespace and place in a store.
type site struct {
	t         *testing.T
	location  storebed.Location
	namespace string
	topic     string
	settings  testbed.Settings
}

func newSite(t *testing.T, l storebed.Location) *site {
	t.Helper()
	testbed.Check(t, startBroker())
	namespace, err := broker.NewNamespace()
	testbed.Check(t, err)
	l.Setenv(t)
	s := &site{t: t, location: l.Fresh(), namespace: namespace, topic: namespace + "/orders"}
	s.settings = broker.Settings(s.location.Path, s.topic).With(l.Conf).With(testbed.Settings{
		"readServicePort": sidecar["readServicePort"], "maxContainerSwitchTime": "1s", "initialDelayTime": "200ms",
	})
	return s
}

func (s *site) start(changes testbed.Settings) *testbed.Daemon {
	s.t.Helper()
	daemon := testbed.NewDaemon(s.t, s.settings.With(changes))
	testbed.Check(s.t, daemon.WaitReady(func() error { _, err := daemon.Metrics(); return err }))
	return daemon
}

func (s *site) run(args ...string) testbed.Outcome {
	s.t.Helper()
	outcome, err := testbed.Run(s.settings, args...)
	testbed.Check(s.t, err)
	return outcome
}

func (s *site) publish(w workload.Workload, first, count int) {
	s.t.Helper()
	testbed.Check(s.t, w.Publish(s.t.Context(), workload.Publication{ServiceURL: broker.ServiceURL, Topic: s.topic, First: first, Count: count}))
}

// consume returns exactly count messages from the Java client.
func consume(t *testing.T, topic string, count int) []testbed.Received {
	t.Helper()
	received, err := broker.ConsumeJava(testbed.Consumer{Topic: topic}, count)
	if testbed.Check(t, err); len(received) != count {
		t.Fatalf("%s has %d messages, want %d", topic, len(received), count)
	}
	return received
}

// wantEachOnce has deltalake read the table straight from the store, and find
// count rows that all differ in a column.
func (s *site) wantEachOnce(column string, count int) {
	s.t.Helper()
	rows := testbed.MustQuery(s.t, testbed.Library, s.location.Path+"/"+s.topic,
		"select count(*) as total, count(distinct "+column+") as different from t", testbed.TableOptions{Storage: s.location.Deltalake})
	if want := json.Number(fmt.Sprint(count)); rows[0]["total"] != want || rows[0]["different"] != want {
		s.t.Errorf("deltalake finds %v, want %d of each", rows[0], count)
	}
}

func scrape(t *testing.T, daemon *testbed.Daemon) testbed.Metrics {
	t.Helper()
	metrics, err := daemon.Metrics()
	testbed.Check(t, err)
	return metrics
}

func wantSame(t *testing.T, got, want []testbed.Received) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d messages, want %d", len(got), len(want))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			shown, _ := json.MarshalIndent([]testbed.Received{got[i], want[i]}, "", " ")
			t.Fatalf("message %d, as it is and as it should be: %.3000s", i, shown)
		}
	}
}
