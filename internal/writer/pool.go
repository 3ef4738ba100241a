package writer

import "github.com/offloader/offloader/internal/slots"

// Pool bounds the work of all writers in a process.
type Pool struct{ slots *slots.Pool }

// NewPool returns a pool that encodes that many containers at once.
func NewPool(threads int) *Pool { return &Pool{slots: slots.New(threads, threads)} }
