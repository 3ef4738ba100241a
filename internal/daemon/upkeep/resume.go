package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/table"
)

// ErrNoUndo means that the broker cannot make good an overwritten commit.
var ErrNoUndo = errors.New("what the overwritten commit held cannot be ingested again")

// Edit returns what another engine has done that stops the table, or nil.
func (p *Pass) Edit() *table.Edit {
	edit, _ := errors.AsType[*table.Edit](p.table().Snapshot().Unwritable())
	return edit
}

// Undo takes the table back to before an overwritten commit, so that all since is
// ingested again. It returns ErrNoUndo unless the broker still has its own copy of that.
func (p *Pass) Undo(ctx context.Context, edit *table.Edit) error {
	if edit.Undo == nil {
		return fmt.Errorf("%w: files have been rewritten since", ErrNoUndo)
	}
	snapshot := p.table().Snapshot()
	cluster, err := p.Admin.Cluster(ctx)
	if err == nil {
		err = p.archive().CheckCluster(snapshot.Definition(), cluster)
	}
	if err != nil {
		return err
	}
	for index, back := range rewound(snapshot, edit.Undo) {
		history, err := p.Admin.History(ctx, pulsar.Partition{Topic: p.archive().Topic, Index: index})
		if err != nil {
			return err
		}
		offloaded := func(l pulsar.Ledger) bool {
			return l.Offloaded && back.Before(pulsar.Position{Ledger: l.ID, Entry: l.Entries - 1})
		}
		if history.Ledgers[0].ID > back.Ledger || slices.ContainsFunc(history.Ledgers, offloaded) {
			return fmt.Errorf("%w: the broker no longer has all of partition %d after %s", ErrNoUndo, index, back)
		}
	}
	r := table.Replacement{Removed: edit.Undo.Files, DropsRows: true, Settles: edit}
	for _, name := range slices.Sorted(maps.Keys(edit.Undo.Marks)) {
		if now := snapshot.Marks()[name]; now != edit.Undo.Marks[name] {
			r.Moves = append(r.Moves, table.Move{Name: name, From: &now, To: edit.Undo.Marks[name]})
		}
	}
	return p.table().Replace(ctx, r)
}

// Accept makes the table writable as the edit left it. What an overwritten commit may
// have held is recorded as a gap.
func (p *Pass) Accept(ctx context.Context, edit *table.Edit) error {
	if snapshot := p.table().Snapshot(); edit.Overwritten {
		for index, back := range rewound(snapshot, edit.Undo) {
			err := p.archive().PutGap(ctx, archive.Gap{
				Partition: index, After: back, Before: archive.ProgressIn(snapshot, index).Position.Next(), Found: time.Now(),
				Reason: fmt.Sprintf("another engine overwrote commit %d, which may have held part of this range", edit.Version),
			})
			if err != nil {
				return err
			}
		}
	}
	return p.table().Replace(ctx, table.Replacement{Settles: edit})
}

// rewound returns where an undo puts each partition that has moved since. One that
// had no position then, or any if there is no undo, goes back to before every ledger.
func rewound(now table.Snapshot, undo *table.Undo) map[int32]pulsar.Position {
	positions := map[int32]pulsar.Position{}
	for _, index := range archive.Partitions(now) {
		back := pulsar.Position{Entry: -1}
		if undo != nil {
			if then := archive.ProgressIn(marksOf{now, undo.Marks}, index); then != nil {
				back = then.Position
			}
		}
		if back != archive.ProgressIn(now, index).Position {
			positions[index] = back
		}
	}
	return positions
}

// marksOf is a snapshot with other marks.
type marksOf struct {
	table.Snapshot
	marks map[string]table.Mark
}

func (m marksOf) Marks() map[string]table.Mark { return m.marks }
