package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/backoff"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/table"
)

// deletionLooks are the pauses before each look at what a delete call meant. The broker
// makes the call first, and forgets the topic a little later.
var deletionLooks = []time.Duration{2 * time.Second, 5 * time.Second, 25 * time.Second}

// AwaitDeletion reports whether the broker's call to delete a ledger came from the
// deletion of its partition. It also makes that call after a failed offload and after a
// trim. The evidence must be unbroken: a broker that goes away may come back rebuilt.
func AwaitDeletion(ctx context.Context, admin pulsar.Admin, a archive.Archive, index int32, ledger int64) bool {
	partition := pulsar.Partition{Topic: a.Topic, Index: index}
	for _, pause := range deletionLooks {
		if backoff.Sleep(ctx, pause) != nil {
			return false
		}
		existing, err := admin.Partitions(ctx, a.Topic.Tenant+"/"+a.Topic.Namespace)
		if err != nil || !slices.Contains(existing, partition) {
			return err == nil
		}
		history, err := admin.History(ctx, partition)
		if err != nil {
			continue // it may be fenced, on its way out
		}
		if history.Ledgers[0].ID <= ledger {
			return false
		}
		if breaks, _ := a.Breaks(ctx, index); len(breaks) > 0 && breaks[len(breaks)-1] >= ledger {
			return true // a client has already created it again
		}
	}
	return false
}

// NoteDeletion records in the table that the broker has deleted the partition which held
// a ledger. Only that lets [Pass.Retain] remove the history of a topic that is missing.
func (p *Pass) NoteDeletion(ctx context.Context, index int32, ledger int64) error {
	if err := p.checkCluster(ctx); err != nil {
		return err
	}
	snapshot := p.table().Snapshot()
	progress := archive.ProgressIn(snapshot, index)
	if progress == nil {
		return nil
	}
	// The position comes first: once a new topic has moved it, there is a break.
	breaks, err := p.archive().Breaks(ctx, index)
	if err != nil {
		return err
	}
	reached := progress.Position.Ledger
	if next, _ := slices.BinarySearch(breaks, ledger); next < len(breaks) {
		reached = breaks[next]
	}
	if err := p.archive().PutUnattended(ctx); err != nil {
		return err
	}
	if noted, ok := archive.DeletedIn(snapshot, index); ok && noted >= reached {
		return nil
	}
	err = p.table().Append(ctx, nil, []table.Move{archive.Delete(snapshot, index, reached)})
	if errors.Is(err, table.ErrMarkMoved) {
		return nil
	}
	return err
}
