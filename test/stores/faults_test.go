//go:build e2e

package stores

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

var faults = []storebed.Fault{storebed.Reset, storebed.Throttle, storebed.LoseReply, storebed.CutReply}

// faultyProxy delays every request, gives every fifth the next of the faults, and
// loses the reply to every other write of a commit.
type faultyProxy struct {
	*storebed.Proxy

	mu              sync.Mutex
	others, commits int
}

const faultEvery = 5

// newFaultyProxy also returns the location by which the daemon meets the faults
// and deltalake does not.
func newFaultyProxy(t *testing.T, server *storebed.Server) (*faultyProxy, storebed.Location) {
	p := &faultyProxy{Proxy: server.NewProxy(t)}
	p.SetLatency(10 * time.Millisecond)
	p.SetPlan(p.choose)
	l := p.Location
	l.Deltalake = server.Deltalake
	return p, l
}

func (p *faultyProxy) choose(r *http.Request) storebed.Fault {
	commit := isCommit(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	if commit {
		if p.commits++; p.commits%2 == 1 {
			return storebed.LoseReply
		}
	} else if p.others++; p.others%faultEvery == 0 {
		return faults[p.others/faultEvery%len(faults)]
	}
	return storebed.None
}

// isCommit looks for the log's name in the URL, where S3 has it, and at the start
// of the body, where GCS has.
func isCommit(r *http.Request) bool {
	if r.Method != http.MethodPut && r.Method != http.MethodPost {
		return false
	}
	body := bufio.NewReader(r.Body)
	r.Body = io.NopCloser(body)
	start, _ := body.Peek(512) // a short body is an error too
	return strings.Contains(r.RequestURI+string(start), "_delta_log") || strings.Contains(r.RequestURI+string(start), ".metadata.json")
}

func (p *faultyProxy) wantEveryFault(t *testing.T) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.commits < 3 || p.others < faultEvery*len(faults) {
		t.Errorf("%d commits and %d other requests are too few to meet every fault", p.commits, p.others)
	}
}

func TestAnOutageLosesNothingAndHoldsLittle(t *testing.T) {
	testOutage(t, storebed.New(t, storebed.StartFakeS3), 3*time.Second)
}

// testOutage takes a faulty store away while a backlog many times the pool arrives.
func testOutage(t *testing.T, server *storebed.Server, length time.Duration) {
	const (
		messageSize, warmUp, backlog = 64 << 10, 256, 2048
		allowance                    = backlog * messageSize / 2
	)
	proxy, l := newFaultyProxy(t, server)
	s := newSite(t, l)
	s.publish(workload.Opaque(), 0, warmUp)
	daemon := s.start(testbed.Settings{"containerSizeInBytes": "4MiB", "sharedMessageContainerPoolMemory": "8MiB"})
	// peak returns the most that a metric shows until done.
	peak := func(name string, done func(testbed.Metrics) error) (most float64) {
		testbed.Eventually(t, func() error {
			metrics := scrape(t, daemon)
			most = max(most, metrics.Sum(name))
			return done(metrics)
		})
		return most
	}
	committed := func(count float64) func(testbed.Metrics) error {
		return func(metrics testbed.Metrics) error {
			if rows := metrics.Sum("offloader_rows_total"); rows < count {
				return fmt.Errorf("%.0f of %.0f rows are committed", rows, count)
			}
			return nil
		}
	}
	atWork := peak("process_resident_memory_bytes", committed(warmUp))

	proxy.SetOutage(true)
	requests := proxy.Requests()
	s.publish(workload.Opaque(), warmUp, backlog)
	end := time.Now().Add(length)
	inOutage := peak("process_resident_memory_bytes", func(testbed.Metrics) error {
		if refused := proxy.Requests() - requests; refused < 3 || time.Now().Before(end) {
			return fmt.Errorf("the outage has refused %d requests", refused)
		}
		return nil
	})
	proxy.SetOutage(false)
	// The race detector's shadow grows with all the heap that was ever used, so a
	// busy daemon is judged by its heap.
	heap := peak("go_memstats_heap_alloc_bytes", committed(warmUp+backlog))

	t.Logf("resident: %.0f MiB at work, %.0f MiB in the outage; heap while catching up: %.0f MiB", atWork/(1<<20), inOutage/(1<<20), heap/(1<<20))
	if atWork == 0 || heap == 0 || inOutage-atWork > allowance || heap > 2*allowance {
		t.Errorf("memory follows the backlog of %d MiB", backlog*messageSize>>20)
	}
	s.wantEachOnce(`"__sequenceId" || '/' || "__producerName"`, warmUp+backlog)
	proxy.wantEveryFault(t)
}
