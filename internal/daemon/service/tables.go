package service

import (
	"context"
	"errors"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/table"
)

// Table is a table that exists, where the settings say that its topic's is.
type Table struct {
	Topic  pulsar.Topic
	Target *Target
	// Root is its folder in the target's store.
	Root string
	// positions has each partition's.
	positions map[int32]pulsar.Position
}

// Tables opens every table in every store. It passes over folders that hold anything else.
func (t *Targets) Tables(ctx context.Context) ([]Table, error) {
	p := t.current.Load()
	return p.tables(ctx, p.targets)
}

// tables returns those of some of the plan's targets.
func (p *plan) tables(ctx context.Context, targets []*Target) (tables []Table, err error) {
	for _, target := range targets {
		roots, err := archive.Roots(ctx, target.Store)
		if err != nil {
			return nil, err
		}
		for _, root := range roots {
			opened, err := target.Format.Open(ctx, root)
			if errors.Is(err, table.ErrNoTable) || errors.Is(err, table.ErrUnsafe) {
				continue
			} else if err != nil {
				return nil, err
			}
			snapshot := opened.Snapshot()
			if topic, ours := archive.TopicOf(snapshot.Definition()); ours && p.target(topic) == target && (archive.Archive{Topic: topic}).TableRoot() == root {
				tables = append(tables, Table{Topic: topic, Target: target, Root: root, positions: positionsIn(snapshot)})
			}
		}
	}
	return tables, nil
}

func positionsIn(snapshot table.Snapshot) map[int32]pulsar.Position {
	positions := map[int32]pulsar.Position{}
	for _, index := range archive.Partitions(snapshot) {
		positions[index] = archive.ProgressIn(snapshot, index).Position
	}
	return positions
}
