package pulsar

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Admin asks a cluster about itself. It is safe for concurrent use. A method that
// takes a Partition returns ErrNoTopic if that does not exist.
type Admin interface {
	// Cluster returns the name of the cluster that the broker belongs to.
	Cluster(ctx context.Context) (string, error)

	// Namespaces lists the namespaces of all tenants, each as "tenant/namespace".
	Namespaces(ctx context.Context) ([]string, error)

	// TenantNamespaces lists one tenant's namespaces. A missing tenant has none.
	TenantNamespaces(ctx context.Context, tenant string) ([]string, error)

	// Partitions lists every persistent partition that exists in "tenant/namespace",
	// loaded or not; see Topic.IsSystem. A missing namespace has none.
	Partitions(ctx context.Context, namespace string) ([]Partition, error)

	// History returns what the partition retains.
	History(ctx context.Context, p Partition) (History, error)

	// FirstSince returns the position of the first entry published at or after a
	// time, which lies past the end if there is none yet.
	FirstSince(ctx context.Context, p Partition, since time.Time) (Position, error)

	// Expired reports whether message expiry has run on the subscription, and so may
	// have moved it, since the broker loaded it. A missing subscription is an error,
	// so a non-durable one must still have its consumer.
	Expired(ctx context.Context, p Partition, subscription string) (bool, error)

	// Subscriptions lists the partition's durable subscriptions, without loading it.
	Subscriptions(ctx context.Context, p Partition) ([]string, error)

	// Attended reports whether the subscription exists and has a consumer.
	Attended(ctx context.Context, p Partition, subscription string) (bool, error)

	// Unsubscribe deletes a subscription, or returns ErrBusy if it has a consumer.
	Unsubscribe(ctx context.Context, p Partition, subscription string) error

	// Policies returns the policies in force: the topic's own, else the
	// namespace's, else the broker's.
	Policies(ctx context.Context, t Topic) (Policies, error)

	// Aborted reports whether a partition hides the messages of a transaction, whose id
	// has its high half first. It does not for one that is open, or that it has not seen.
	// A partition that is not loaded is an error.
	Aborted(ctx context.Context, p Partition, transaction [2]uint64) (bool, error)

	// Peek describes a retained entry, even one that no subscription is sent. The broker
	// never answers for a compressed chunk.
	Peek(ctx context.Context, p Partition, at Position) (Peeked, error)

	// Offload asks the broker to start offloading the closed ledgers that lie wholly
	// before a position, which must be a retained entry or entry 0 of the open ledger.
	// It does nothing if an earlier request is still running.
	Offload(ctx context.Context, p Partition, before Position) error

	// OffloadAttempts lists the ledgers that the broker has begun to offload. History
	// tells which of those it has finished.
	OffloadAttempts(ctx context.Context, p Partition) ([]int64, error)

	// OffloadStatus tells how the last Offload since the partition was loaded went.
	OffloadStatus(ctx context.Context, p Partition) (OffloadStatus, error)
}

// History is what a partition retains at one moment.
type History struct {
	// Ledgers are in order. The last is open, and any may be empty.
	Ledgers []Ledger
	// Last is the last entry written, whether or not it may be read yet.
	Last Position
	// Cursors are by subscription name.
	Cursors map[string]Cursor
}

// Ledger is one segment of a partition. It holds the entries 0 to Entries-1.
type Ledger struct {
	ID, Entries, Size int64
	Offloaded         bool
}

// Cursor is a subscription's stored state.
type Cursor struct {
	MarkDelete Position
	Properties map[string]int64
}

// Peeked is what the admin API tells of an entry. It never gives the stored bytes.
type Peeked struct {
	PublishTime int64 // in milliseconds
	Marker      bool
	MarkerType  int32
	// Transaction is its id, the high half first, or zero.
	Transaction [2]uint64
	Aborted     bool
	// BrokerMetadata is what the broker stored in front of the entry, if anything.
	BrokerMetadata []byte
}

// Withheld reports whether the broker hides the entry from every consumer.
func (p Peeked) Withheld() bool { return p.Marker || p.Aborted }

// Unlimited stands for a limit or threshold in Policies that is never reached.
const Unlimited = -1

// Policies are the settings that decide when the broker lets go of a topic's data.
type Policies struct {
	// TTL is the age at which unacknowledged messages expire, or 0 if they never do.
	TTL      time.Duration
	TTLScope Scope
	// SubscriptionExpiry is how long a subscription outlives its last consumer, or 0 for ever.
	SubscriptionExpiry      time.Duration
	SubscriptionExpiryScope Scope
	// TTLExempt lists the subscriptions that both of those leave alone.
	TTLExempt []string
	// RetentionTime and RetentionBytes bound the acknowledged data that is kept.
	// Either may be Unlimited; if either is 0, none is kept.
	RetentionTime  time.Duration
	RetentionBytes int64
	RetentionScope Scope
	// Quotas are the backlog quotas that have a limit.
	Quotas []Quota
	// OffloadBytes and OffloadAge are the thresholds past which the broker offloads
	// by itself. 0 means every closed ledger; either may be Unlimited.
	OffloadBytes int64
	OffloadAge   time.Duration
	// OffloadDriver is empty if the topic has none.
	OffloadDriver string
	// MaxMessageSize is the size above which a consumer discards an entry.
	MaxMessageSize int
}

// Scope is where a policy is set. A later one prevails.
type Scope int

// The scopes. A topic's global policy holds in every cluster that it is replicated to.
const (
	BrokerScope Scope = iota
	NamespaceScope
	GlobalTopicScope
	TopicScope
)

// Quota limits the backlog of the slowest subscription, by its size or else by its age.
type Quota struct {
	Bytes int64
	Age   time.Duration
	// Evicts is set if the subscription is skipped forward. Otherwise producers are stopped.
	Evicts bool
	Scope  Scope
}

// BacklogEvicts reports whether a backlog quota skips a lagging subscription forward.
func (p Policies) BacklogEvicts() bool {
	return slices.ContainsFunc(p.Quotas, func(q Quota) bool { return q.Evicts })
}

// TTLMoves reports whether the TTL applies to a subscription.
func (p Policies) TTLMoves(subscription string) bool {
	return p.TTL > 0 && !slices.Contains(p.TTLExempt, subscription)
}

// UsesOurDriver reports whether the broker offloads the topic through our plugin.
func (p Policies) UsesOurDriver() bool {
	return strings.EqualFold(p.OffloadDriver, "delta") || strings.EqualFold(p.OffloadDriver, "iceberg")
}

// OffloadsByItself reports whether either offload threshold is set.
func (p Policies) OffloadsByItself() bool {
	return p.OffloadBytes != Unlimited || p.OffloadAge != Unlimited
}

// OffloadStatus is the state of a requested offload. It is zero if none was
// requested or the last one succeeded; History tells which ledgers went.
type OffloadStatus struct {
	Running bool
	// Failure is the broker's reason, if the last one failed.
	Failure string
}
