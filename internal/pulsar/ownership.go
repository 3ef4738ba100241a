package pulsar

import (
	"context"
	"errors"
)

// ErrManyBrokers means that the admin URL does not always lead to the same broker.
var ErrManyBrokers = errors.New("several brokers answer at the admin URL")

// Ownership is what an [Admin] of a cluster with several brokers also offers.
type Ownership interface {
	// Owned returns a test of whether the broker at the admin URL owns a partition
	// now, or ErrManyBrokers.
	Owned(ctx context.Context) (func(Partition) bool, error)

	// Assign has the cluster choose an owner for each partition that has none, which
	// it otherwise does only when a client comes. It returns how many requests that
	// took, and goes on after an error.
	Assign(ctx context.Context, partitions []Partition) (requests int, err error)
}
