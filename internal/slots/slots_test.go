package slots

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// startJobs runs ten jobs on a pool of two threads, and returns how many have begun
// once none can go on. They end with the test.
func startJobs(t *testing.T, job func(slot *Slot, block func() error) error) (*Pool, int64) {
	pool, release := New(2, 2), make(chan struct{})
	var begun atomic.Int64
	var jobs sync.WaitGroup
	for range 10 {
		jobs.Go(func() {
			err := pool.Run(context.Background(), func(slot *Slot) error {
				begun.Add(1)
				return job(slot, func() error { <-release; return nil })
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() {
		close(release)
		if jobs.Wait(); begun.Load() != 10 {
			t.Errorf("only %d jobs ran", begun.Load())
		}
	})
	synctest.Wait()
	return pool, begun.Load()
}

func computing(_ *Slot, block func() error) error { return block() }

func TestOnlyAsManyJobsComputeAsThereAreThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, begun := startJobs(t, computing); begun != 2 {
			t.Errorf("%d jobs compute", begun)
		}
	})
}

func TestJobsThatWaitForStorageLetAsManyAgainBegin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, begun := startJobs(t, (*Slot).Await); begun != 4 {
			t.Errorf("%d jobs have begun", begun)
		}
	})
}

func TestJobThatIsGivenUpWhileThePoolIsFullNeverRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, _ := startJobs(t, computing)
		cause := errors.New("the reader left")
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		if err := pool.Run(ctx, func(*Slot) error { return nil }); !errors.Is(err, cause) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOverlappingWaitsLendTheSlotOnceAndAFailureGivesItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, failure := New(1, 1), errors.New("503")
		expectComputing := func(want int) {
			t.Helper()
			if got := len(pool.computing); got != want {
				t.Errorf("%d jobs compute, want %d", got, want)
			}
		}
		err := pool.Run(t.Context(), func(slot *Slot) error {
			defer expectComputing(1)
			return slot.Await(func() error {
				defer expectComputing(0)
				return slot.Await(func() error { return failure })
			})
		})
		if expectComputing(0); !errors.Is(err, failure) || len(pool.running) != 0 {
			t.Errorf("got %v, and %d jobs still run", err, len(pool.running))
		}
	})
}
