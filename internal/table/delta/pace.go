package delta

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// A writer that has won this many commits without a break takes one.
	longStreak = 16
	// shortStreak applies instead until longStreak wins have followed a lost race.
	shortStreak = 4
	// breakLength, in commits, is enough for a rival to read and then write.
	breakLength = 4
	maxWait     = time.Second
)

// pace keeps writers from starving each other. The winner of a race needs one
// request for its next commit and a loser needs several, so a winner that never
// rested would never lose. Waits are measured in the store's own latency.
type pace struct {
	latency time.Duration
	ended   time.Time
	// streak counts the wins since a break, and wary the short streaks' wins to come.
	streak, wary int
}

func (p *pace) record(began, ended time.Time, won bool) {
	p.latency, p.ended = ended.Sub(began), ended
	if won {
		p.streak, p.wary = p.streak+1, max(p.wary-1, 0)
	} else {
		p.streak, p.wary = 0, longStreak
	}
}

// courtesy is how long to wait before a commit.
func (p *pace) courtesy(now time.Time) time.Duration {
	limit := longStreak
	if p.wary > 0 {
		limit = shortStreak
	}
	remaining := min(breakLength*p.latency, maxWait) - now.Sub(p.ended)
	if remaining > 0 && p.streak < limit {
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
