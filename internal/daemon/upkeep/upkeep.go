// Package upkeep keeps a table healthy: it merges small files, removes the ledgers
// that Pulsar has dropped, and deletes what nothing refers to.
//
// Every change is one commit, whose files are written first and whose leavings are
// deleted last. So a pass may stop anywhere, and rivals can only waste each other's time.
package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/internal/writer"
)

// Pass is upkeep of one open table.
type Pass struct {
	Writer   *writer.Writer
	Settings settings.Upkeep
	// Broker and Admin are for retention alone.
	Broker pulsar.Broker
	Admin  pulsar.Admin
	Logger *slog.Logger
	// Partitions, if not nil, are this process's share of the table.
	Partitions []int32
	// DryRun only counts.
	DryRun bool
	// Progress, if set, is told of the bytes that have been merged, and of their total.
	Progress func(done, total int64)

	// Done adds up what the pass has done, also before an error.
	Done Summary
}

// Summary counts a pass's work.
type Summary struct {
	// Merged files became Written ones, of WrittenBytes together.
	Merged, Written int
	WrittenBytes    int64
	RemovedRows     int64
	table.Tidied
}

func (p *Pass) table() table.Table       { return p.Writer.Table() }
func (p *Pass) archive() archive.Archive { return p.Writer.Archive() }

func (p *Pass) has(partition int32) bool {
	return p.Partitions == nil || slices.Contains(p.Partitions, partition)
}

// leads reports whether the work that belongs to no one partition falls to this process.
func (p *Pass) leads() bool { return p.has(0) || p.has(pulsar.Unpartitioned) }

// Tidy deletes expired history, replaced files and abandoned uploads.
func (p *Pass) Tidy(ctx context.Context) error {
	if !p.leads() {
		return nil
	}
	tidied, err := p.table().Tidy(ctx, table.Tidying{Ours: p.archive().IsDataFile, DryRun: p.DryRun})
	p.Done.LogFiles += tidied.LogFiles
	p.Done.DataFiles += tidied.DataFiles
	p.Done.Bytes += tidied.Bytes
	return err
}

// replace commits, and reports whether it did. A rival that got there first is no error.
func (p *Pass) replace(ctx context.Context, r table.Replacement) (bool, error) {
	err := p.table().Replace(ctx, r)
	if !errors.Is(err, table.ErrFileGone) && !errors.Is(err, table.ErrMarkMoved) {
		return err == nil, err
	}
	// Our files are left for Tidy: a commit that seems lost may be one whose answer was.
	p.Logger.Debug("another writer has done this upkeep first", "cause", err)
	return false, nil
}
