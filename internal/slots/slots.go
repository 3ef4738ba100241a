// Package slots bounds work that alternates between the processor and a store.
package slots

import (
	"context"
	"sync"
)

// Pool lets some jobs compute at once, and some more wait for storage.
type Pool struct {
	computing chan struct{}
	// running bounds memory, which a job holds while it waits too.
	running chan struct{}
}

// New returns a pool in which that many jobs compute at once, while others may wait.
func New(threads, waiting int) *Pool {
	return &Pool{computing: make(chan struct{}, threads), running: make(chan struct{}, threads+waiting)}
}

// Run calls job once the pool has room for it, unless ctx ends first.
func (p *Pool) Run(ctx context.Context, job func(*Slot) error) error {
	select {
	case p.running <- struct{}{}:
		defer func() { <-p.running }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return p.RunAside(job)
}

// RunAside is Run for a long job that its caller bounds. It takes no other job's room.
func (p *Pool) RunAside(job func(*Slot) error) error {
	p.computing <- struct{}{}
	defer func() { <-p.computing }()
	return job(&Slot{pool: p})
}

// Running is how many jobs are computing or waiting for storage.
func (p *Pool) Running() int64 { return int64(len(p.running)) }

// Slot is a job's right to compute.
type Slot struct {
	pool    *Pool
	mu      sync.Mutex
	waiting int
}

// Await lends the slot to another job while io runs. Calls may overlap, but all
// must return before the job does.
func (s *Slot) Await(io func() error) error {
	s.mu.Lock()
	if s.waiting++; s.waiting == 1 {
		<-s.pool.computing
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.waiting--; s.waiting == 0 {
			s.pool.computing <- struct{}{}
		}
	}()
	return io()
}

// Yield goes to the back of the queue, if other jobs are waiting to compute.
func (s *Slot) Yield() { _ = s.Await(func() error { return nil }) }
