//go:build soak

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

var length = flag.Duration("length", 20*time.Minute, "how long to publish")

const rate = 200

// soak has one topic for each table format.
type soak struct {
	*testing.T
	broker   *testbed.Broker
	store    *storebed.Proxy
	settings testbed.Settings
	daemon   *testbed.Daemon
	orders   workload.Workload
	sent     map[string]*atomic.Int64
	// samples has each gauge's values since the last process was replaced.
	samples map[string][]float64
}

func TestSoak(t *testing.T) {
	s := start(t)
	ctx, stop := context.WithTimeout(t.Context(), *length)
	defer stop()
	var clients sync.WaitGroup
	defer clients.Wait()
	for topic, sent := range s.sent {
		clients.Go(func() { s.produce(ctx, topic, sent) })
		clients.Go(func() { s.consume(ctx, topic, sent) })
	}
	// A process that is replaced cannot show a leak, so none is in the last three fifths.
	began, round := time.Now(), 0
	for ; time.Since(began) < *length*2/5; round++ {
		s.disturb([]func(){s.killDaemon, s.cutStore, s.killDaemon, s.pauseDaemon, s.restartBroker}[round%5])
	}
	for ; ctx.Err() == nil; round++ {
		s.disturb([]func(){s.pauseDaemon, s.cutStore}[round%2])
		s.sample()
	}
	clients.Wait()
	t.Logf("%d faults", round)
	s.checkFlat()
	for topic, sent := range s.sent {
		s.checkEnd(topic, int(sent.Load()))
	}
}

func start(t *testing.T) *soak {
	options, sidecar, err := testbed.WithPlugin(testbed.BrokerOptions{Config: map[string]string{
		"brokerDeduplicationEnabled": "true", "managedLedgerOffloadAutoTriggerSizeThresholdBytes": "0",
		"dispatcherReadFailureBackoffInitialTimeInMs": "500", "dispatcherReadFailureBackoffMaxTimeInMs": "2000",
	}})
	testbed.Check(t, err)
	s := &soak{
		T: t, broker: testbed.NewBroker(t, options), store: storebed.New(t, storebed.StartMinIO).NewProxy(t),
		orders: workload.Orders().Repeating(5003), samples: map[string][]float64{},
		sent: map[string]*atomic.Int64{"public/default/delta": {}, "public/default/iceberg": {}},
	}
	s.store.Setenv(t)
	s.settings = s.broker.Settings(s.store.Path, "public/default/delta,public/default/iceberg").With(s.store.Conf).With(sidecar).With(testbed.Settings{
		"offloadProvider": "delta", "variant.i.topics": "public/default/iceberg", "variant.i.offloadProvider": "iceberg",
		"maxCommitInterval": "2", "initialDelayTime": "1s", "maxReadCacheSize": "16MiB", "readContainerBatchSize": "1MiB",
	})
	s.daemon = testbed.NewDaemon(t, s.settings)
	return s
}

func (s *soak) produce(ctx context.Context, topic string, sent *atomic.Int64) {
	err := s.orders.Publish(s.Context(), workload.Publication{
		ServiceURL: s.broker.ServiceURL, Topic: topic, Count: math.MaxInt32, Rate: rate, Until: ctx.Done(),
		Sent: func(int, pulsar.MessageID) { sent.Add(1) },
	})
	if err != nil {
		s.Error(err)
	}
}

func (s *soak) consume(ctx context.Context, topic string, sent *atomic.Int64) {
	for ; ctx.Err() == nil; time.Sleep(30 * time.Second) {
		if err := catchUp(ctx, s.broker.ServiceURL, topic, s.orders, int(sent.Load())); err != nil && ctx.Err() == nil {
			s.Error(err)
			return
		}
	}
}

func (s *soak) disturb(fault func()) {
	time.Sleep(rand.N(10 * time.Second))
	fault()
	time.Sleep(20 * time.Second)
}

func (s *soak) killDaemon() {
	s.daemon.Kill()
	s.daemon = testbed.NewDaemon(s, s.settings)
}

func (s *soak) pauseDaemon() {
	testbed.Check(s, s.daemon.Pause())
	time.Sleep(rand.N(20 * time.Second))
	testbed.Check(s, s.daemon.Resume())
}

func (s *soak) cutStore() {
	s.store.SetOutage(true)
	time.Sleep(rand.N(20 * time.Second))
	s.store.SetOutage(false)
}

func (s *soak) restartBroker() { testbed.Check(s, s.broker.Restart()) }

// gauges must stay flat, give or take this much and a quarter.
var gauges = map[string]float64{
	"process_resident_memory_bytes": 32 << 20, "go_goroutines": 10, "process_open_fds": 10, brokersGauge: 16 << 20,
}

const brokersGauge = "jvm_memory_direct_bytes_used"

func (s *soak) sample() {
	ofDaemon, daemonErr := s.daemon.Metrics()
	ofBroker, brokerErr := s.broker.Metrics()
	testbed.Check(s, errors.Join(daemonErr, brokerErr))
	for name := range gauges {
		value := ofDaemon.Sum(name)
		if name == brokersGauge {
			value = ofBroker.Sum(name)
		}
		s.samples[name] = append(s.samples[name], value)
	}
}

func (s *soak) checkFlat() {
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for name, slack := range gauges {
		values := s.samples[name]
		third := max(len(values)/3, 1)
		early, late := median(values[:third]), median(values[len(values)-third:])
		if s.Logf("%s: %.0f, and then %.0f", name, early, late); early == 0 || late > early*1.25+slack {
			s.Errorf("%s is not flat: %.0f", name, values)
		}
	}
}

// checkEnd leaves the only copy in the table, and has both a consumer and DuckDB find every message once.
func (s *soak) checkEnd(topic string, count int) {
	testbed.Check(s, s.broker.Offload(topic))
	testbed.Check(s, catchUp(s.Context(), s.broker.ServiceURL, topic, s.orders, count))
	s.Setenv("TEST_PROVIDER", path.Base(topic))
	row := testbed.MustQuery(s, testbed.DuckDB, s.store.Path+"/"+topic,
		"SELECT count(*) AS total, count(DISTINCT __sequenceId) AS ids FROM t", testbed.TableOptions{Storage: s.store.Deltalake})[0]
	if s.Logf("%s: %d messages", topic, count); fmt.Sprint(row["total"]) != fmt.Sprint(count) || row["ids"] != row["total"] {
		s.Errorf("the table of %s has %v", topic, row)
	}
}
