package writer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/slots"
	"github.com/offloader/offloader/internal/table"
)

// Step takes a partition from one progress to the next.
type Step struct {
	Partition int32
	From      *archive.Progress // nil if the table has none
	To        archive.Progress
	Written
	// Due is the latest time at which to commit the step.
	Due time.Time
}

// Committer gathers the steps of a table's partitions into commits. Its methods
// may be called concurrently.
//
// Once a commit has failed, every later one fails in the same way: nobody knows
// what the table holds until it is opened anew.
type Committer struct {
	table     table.Table
	maxBytes  int64
	committed func([]Step, time.Duration)
	added     chan struct{}

	mu      sync.Mutex
	pending []Step

	committing slots.Lock
	err        error
}

// NewCommitter returns a committer that commits when a step is due, or when the
// steps come to maxBytes if that is positive. After each commit it calls
// committed with the steps and the time that it took.
func (w *Writer) NewCommitter(maxBytes int64, committed func([]Step, time.Duration)) *Committer {
	return &Committer{table: w.table, maxBytes: maxBytes, committed: committed, committing: slots.NewLock(), added: make(chan struct{}, 1)}
}

// Add queues a step, which must begin where the partition's last one ended.
func (c *Committer) Add(step Step) {
	c.mu.Lock()
	c.pending = append(c.pending, step)
	c.mu.Unlock()
	select {
	case c.added <- struct{}{}:
	default:
	}
}

// Run commits whenever that is due, until a commit fails or ctx ends.
func (c *Committer) Run(ctx context.Context) error {
	for {
		var due <-chan time.Time
		if wait, pending := c.untilDue(); pending {
			due = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.added:
		case <-due:
			if err := c.Flush(ctx); err != nil {
				return err
			}
		}
	}
}

func (c *Committer) untilDue() (wait time.Duration, pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) == 0 {
		return 0, false
	}
	due, bytes := c.pending[0].Due, int64(0)
	for _, step := range c.pending {
		if bytes += step.Bytes; step.Due.Before(due) {
			due = step.Due
		}
	}
	if c.maxBytes > 0 && bytes >= c.maxBytes {
		return 0, true
	}
	return time.Until(due), true
}

// Flush returns once every step added before the call is committed.
func (c *Committer) Flush(ctx context.Context) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	steps := c.pending
	c.pending = nil
	c.mu.Unlock()
	if c.err != nil || len(steps) == 0 {
		return c.err
	}

	var files []table.NewFile
	var moves []table.Move
	for _, step := range steps {
		files = append(files, step.Files...)
		move := archive.Move(step.Partition, step.From, step.To)
		if i := slices.IndexFunc(moves, func(m table.Move) bool { return m.Name == move.Name }); i >= 0 {
			moves[i].To = move.To
		} else {
			moves = append(moves, move)
		}
	}
	start := time.Now()
	if c.err = c.table.Append(ctx, files, moves); c.err == nil {
		c.committed(steps, time.Since(start))
	}
	return c.err
}
