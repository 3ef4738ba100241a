package delta

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/offloader/offloader/internal/column"
	"github.com/offloader/offloader/internal/table"
)

// planner returns what to commit on top of a state, or nil for nothing.
type planner func(*state) (*change, error)

func (h *handle) Evolve(ctx context.Context, grow func(column.Schema) (column.Schema, error)) error {
	return h.commit(ctx, func(s *state) (*change, error) { return planEvolve(s, grow) })
}

func (h *handle) Append(ctx context.Context, files []table.NewFile, moves []table.Move) error {
	return h.commit(ctx, func(s *state) (*change, error) { return planAppend(s, files, moves, h.log.Now()) })
}

func (h *handle) commit(ctx context.Context, plan planner) error {
	return h.exclusively(ctx, func() error { return h.race(ctx, plan) })
}

// race tries one version after another until it wins or the plan fails.
func (h *handle) race(ctx context.Context, plan planner) error {
	if err := sleep(ctx, h.pace.courtesy(time.Now())); err != nil {
		return err
	}
	for losses := 0; ; losses++ {
		c, err := h.prepare(ctx, plan)
		if c == nil {
			return err
		}
		wanted, began := h.state.version+1, time.Now()
		won, err := h.attempt(ctx, c)
		if err != nil {
			h.distrust()
			return err
		}
		h.pace.record(began, time.Now(), won)
		if won {
			h.publish()
			return nil
		}
		h.log.Logger.Debug("Lost a race to commit", "table", h.log.url, "version", wanted)
		if err := sleep(ctx, h.pace.backOff(losses)); err != nil {
			return err
		}
		if err := h.refresh(ctx); err != nil {
			return err
		}
		if h.state.version < wanted && h.state.unwritable() == nil {
			h.distrust()
			return fmt.Errorf("%s is taken but cannot be read", commitName(wanted))
		}
	}
}

// prepare plans on a state that is safe to extend.
func (h *handle) prepare(ctx context.Context, plan planner) (*change, error) {
	if h.pausedSince(h.confirmed, longPause) {
		if err := h.refresh(ctx); err != nil {
			return nil, err
		}
	}
	if h.pausedSince(h.confirmed, shortPause) {
		if err := h.confirm(ctx); err != nil {
			return nil, err
		}
	}
	tryPlan := func() (*change, error) {
		if err := h.state.unwritable(); err != nil {
			return nil, err
		}
		return plan(h.state)
	}
	c, refused := tryPlan()
	if refused == nil {
		return c, nil
	}
	// The caller may know of commits that this handle has not seen.
	planned := h.state.head
	if err := h.refresh(ctx); err != nil {
		return nil, err
	}
	if h.state.head == planned {
		return nil, refused
	}
	return tryPlan()
}

// attempt tries for the next version.
func (h *handle) attempt(ctx context.Context, c *change) (won bool, err error) {
	parent, parentHead, began := h.state.version, h.state.head, h.log.wallClock()
	if won, err = h.log.extend(ctx, h.state, c); !won {
		return false, err
	}
	if h.pausedSince(began, shortPause) {
		// The write itself stalled, perhaps for long enough that the version was
		// taken and freed again.
		held, err := h.log.holds(ctx, parent, parentHead)
		if err == nil && !held {
			err = fmt.Errorf("the log was cleaned up while commit %d was under way, so it may not count", parent+1)
		}
		if err != nil {
			h.state.doubtful = true
			return false, err
		}
	}
	h.confirmed = began
	return true, nil
}

const (
	// A writer that has committed without a break this often takes one.
	courtesyAfter = 16
	// courtesyLength, in commits, is enough for a rival to read and then write.
	courtesyLength = 4
	maxWait        = time.Second
)

// pace keeps writers from starving each other. The winner of a race needs one
// request for its next commit and a loser needs several, so a winner that never
// rested would never lose. Waits are measured in the store's own latency.
type pace struct {
	latency time.Duration
	ended   time.Time
	streak  int
}

func (p *pace) record(began, ended time.Time, won bool) {
	p.latency, p.ended = ended.Sub(began), ended
	if p.streak++; !won {
		p.streak = 0
	}
}

// courtesy is how long to wait before a commit.
func (p *pace) courtesy(now time.Time) time.Duration {
	remaining := min(courtesyLength*p.latency, maxWait) - now.Sub(p.ended)
	if remaining > 0 && p.streak < courtesyAfter {
		return 0
	}
	p.streak = 0
	return remaining
}

// backOff is how long to wait after a lost race. The first loss only shows that
// the handle was behind. The wait does not grow, which would favour newcomers.
func (p *pace) backOff(earlierLosses int) time.Duration {
	if earlierLosses == 0 {
		return 0
	}
	return rand.N(min(2*p.latency, maxWait) + 1)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
