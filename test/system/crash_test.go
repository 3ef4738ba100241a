//go:build e2e

package system

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

// manyOrders take the broker several reads, of at most 100 entries each.
const manyOrders = 600

// thirdRead matches a read that has others before and after it.
func thirdRead() func(call) bool {
	reads := 0
	return func(c call) bool {
		if answered("entries", "ok")(c) {
			reads++
		}
		return reads == 3
	}
}

// withoutRedeliveries drops exact repeats. A broker that is killed forgets the last
// acknowledgements, wherever it reads from.
func withoutRedeliveries(messages []testbed.Received) []testbed.Received {
	first := map[testbed.MessageID]testbed.Received{}
	return slices.DeleteFunc(messages, func(m testbed.Received) bool {
		repeat := reflect.DeepEqual(first[m.ID], m)
		first[m.ID] = m
		return repeat
	})
}

func (c *cluster) crashDuringSealAndRead(t *testing.T) {
	sealing, reading := c.newSite(t), c.newSite(t)
	read := reading.offloadOrders(manyOrders)
	sealing.publish(0, 10)
	unsealed := c.consume(t, testbed.Consumer{Topic: sealing.topic}, 10)
	sealing.start(nil)

	duringSeal, duringRead := sealing.catch(sealed), reading.catch(thirdRead())
	ledgers := sealing.startOffload()
	consumed := reading.consumeLater(len(read))
	duringSeal(func() { duringRead(c.Kill) })
	testbed.Check(t, c.Restart())

	got := withoutRedeliveries(withoutBrokerMetadata(consumed()))
	for len(got) < len(read) {
		got = withoutRedeliveries(append(got, withoutBrokerMetadata(reading.consumeLater(1)())...))
	}
	same(t, got, read)
	sealing.awaitSecondSeal() // which only the daemon has asked for
	testbed.Check(t, c.AwaitDropped(sealing.topic, ledgers))
	same(t, withoutBrokerMetadata(c.consume(t, testbed.Consumer{Topic: sealing.topic}, len(unsealed))), unsealed)
}

// awaitSecondSeal also does what an operator must: after a crash, Pulsar 3.0 can fail
// to recover a topic's transaction buffer, and tries again only when it is unloaded.
func (s *site) awaitSecondSeal() {
	s.t.Helper()
	seen := 0
	testbed.Eventually(s.t, func() error {
		if len(s.called(sealed)) >= 2 {
			return nil
		}
		waiting := errors.New("the ledger has been sealed only once")
		if failures := strings.Count(s.daemon.Log(), "Failed to recover Transaction Buffer"); failures > seen {
			seen = failures
			return errors.Join(waiting, s.Unload(s.topic))
		}
		return waiting
	})
}

func TestDaemonKilledAtEachStepOfASealRetriesItAndLosesNothing(t *testing.T) {
	s := parallelSite(t)
	s.start(nil)
	transaction, messages := s.begin(t), assorted("kept")
	s.produce(t, testbed.Producer{Topic: s.topic}, messages...)
	s.produce(t, testbed.Producer{Topic: s.topic, Transaction: transaction}, messages...)
	aborted := s.begin(t)
	s.produce(t, testbed.Producer{Topic: s.topic, Transaction: aborted}, messages...)
	testbed.Check(t, aborted.Abort())
	ledgers := s.startOffload()

	// The seal hurries a commit of what comes before the open transaction, and waits.
	s.awaitMetric("offloader_rows_total")
	s.daemon.Kill()
	s.expectKept(ledgers)
	testbed.Check(t, transaction.Commit())
	before := s.consume(t, testbed.Consumer{Topic: s.topic}, 2*len(messages))

	for _, step := range []func(call) bool{answered("residue", "ok"), sealed} {
		during := s.catch(step)
		s.start(nil)
		during(s.daemon.Kill)
	}
	s.start(nil)
	testbed.Check(t, s.AwaitDropped(s.topic, ledgers))
	s.expect(t, testbed.Consumer{Topic: s.topic}, before)
	s.expectRows(t, s.topic, len(before))
	// Each new attempt began with a delete of the last, and the very last followed a seal.
	if len(s.called(answered("delete", "ok"))) == 0 {
		t.Fatal("the broker deleted no earlier attempt")
	}
}

func TestConsumerCarriesOnAfterTheDaemonIsKilledDuringARead(t *testing.T) {
	s := parallelSite(t)
	before := s.offloadOrders(manyOrders)
	during := s.catch(thirdRead())
	consumed := s.consumeLater(len(before))
	during(s.daemon.Kill)
	s.start(nil)
	same(t, consumed(), before)
}

func TestExcludedTopicStillReadsBack(t *testing.T) {
	s := parallelSite(t)
	before := s.offloadOrders(10)
	s.start(testbed.Settings{"excludeTopics": s.topic})
	s.expect(t, testbed.Consumer{Topic: s.topic}, before)

	s.forgetCalls()
	s.publish(10, 1)
	ledgers := s.startOffload()
	s.awaitFailure(t, "refused", "does not offload")
	s.expectKept(ledgers[len(ledgers)-1:])
}
