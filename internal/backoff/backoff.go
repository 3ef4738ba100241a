// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff is a delay that doubles up to a limit.
type Backoff struct {
	first, limit, next time.Duration
}

// New returns a back-off at its first delay.
func New(first, limit time.Duration) *Backoff {
	return &Backoff{first: first, limit: limit, next: first}
}

// Next returns the delay, with up to a tenth added so that things which failed
// together do not retry together, and doubles it.
func (b *Backoff) Next() time.Duration {
	delay := b.next
	b.next = min(2*b.next, b.limit)
	return delay + rand.N(delay/10+1)
}

// Reset goes back to the first delay.
func (b *Backoff) Reset() { b.next = b.first }

// Sleep waits for the next delay. It fails only if ctx ends.
func (b *Backoff) Sleep(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sleep waits for a delay. It fails only if ctx ends.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
