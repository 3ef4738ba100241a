// Package pace spaces out the commits of writers that share a table.
package pace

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
	// retryWindow, in commits, is wide enough that a dozen losers seldom meet again.
	retryWindow = 8
	maxWait     = time.Second
)

// Pace keeps writers from starving each other. The winner of a race needs one
// request for its next commit and a loser needs several, so a winner that never
// rested would never lose. Waits are measured in the store's own latency.
type Pace struct {
	latency time.Duration
	ended   time.Time
	// streak counts the wins since a break, and wary the short streaks' wins to come.
	streak, wary int
}

// Record notes an attempt that has just ended.
func (p *Pace) Record(began time.Time, won bool) {
	ended := time.Now()
	p.latency, p.ended = ended.Sub(began), ended
	if won {
		p.streak, p.wary = p.streak+1, max(p.wary-1, 0)
	} else {
		p.streak, p.wary = 0, longStreak
	}
}

// Courtesy waits before a commit, if a break is due.
func (p *Pace) Courtesy(ctx context.Context) error {
	limit := longStreak
	if p.wary > 0 {
		limit = shortStreak
	}
	remaining := min(breakLength*p.latency, maxWait) - time.Since(p.ended)
	if remaining > 0 && p.streak < limit {
		return ctx.Err()
	}
	p.streak = 0
	return sleep(ctx, remaining)
}

// BackOff waits after a lost race. The first loss only shows that
// the handle was behind. The wait does not grow, which would favour newcomers.
func (p *Pace) BackOff(ctx context.Context, earlierLosses int) error {
	if earlierLosses == 0 {
		return ctx.Err()
	}
	return sleep(ctx, rand.N(min(retryWindow*p.latency, maxWait)+1))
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
