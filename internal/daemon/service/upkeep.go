package service

import (
	"context"
	"errors"
	"log/slog"

	"github.com/offloader/offloader/internal/daemon/upkeep"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/internal/writer"
)

// OpenPass opens a topic's table, which must exist, for upkeep outside the daemon's loop.
func (c Config) OpenPass(ctx context.Context, topic pulsar.Topic) (*upkeep.Pass, error) {
	return c.Targets.For(topic).openPass(ctx, writer.NewPool(c.Settings.Threads.Writer), c.Backends, topic, c.Logger)
}

func (t *Target) openPass(ctx context.Context, pool *writer.Pool, b *Backends, topic pulsar.Topic, log *slog.Logger) (*upkeep.Pass, error) {
	config := t.writing
	config.Archive.Topic, config.Logger = topic, log
	w, err := pool.OpenExisting(ctx, config)
	if err != nil {
		return nil, err
	}
	return t.newPass(w, b, log), nil
}

func (t *Target) newPass(w *writer.Writer, b *Backends, log *slog.Logger) *upkeep.Pass {
	return &upkeep.Pass{
		Writer: w, Settings: t.Settings.Upkeep, Broker: b.Broker, Admin: b.Admin,
		Logger: log.With("topic", w.Archive().Topic.String()),
	}
}

func (t *topics) newKeeper(name pulsar.Topic) *upkeep.Keeper {
	k := upkeep.NewKeeper()
	k.Workers, k.Metrics, k.Logger, k.Looked = t.keepers, t.shared.Metrics, t.log.With("topic", name.String()), func() {}
	return k
}

// keep has a keeper share the table that a topic is writing to, so that the two never race.
func (t *topics) keep(ctx context.Context, k *upkeep.Keeper, running *topic) {
	k.Record, k.Looked = running.Record(), running.Recheck
	k.Begin = func(context.Context) (*upkeep.Pass, error) {
		w := running.Writer()
		if w == nil {
			return nil, nil
		}
		p := running.target.newPass(w, t.targets.backends, t.log)
		p.Partitions = append([]int32{}, running.Partitions()...)
		return p, nil
	}
	k.Run(ctx, running.target.Settings.Upkeep.DeleteGracePeriod)
}

// mend undoes an overwritten commit that has stopped a topic, if the broker can make it good.
func (t *topics) mend(ctx context.Context, name pulsar.Topic, target *Target, failure error) bool {
	if edit, _ := errors.AsType[*table.Edit](failure); edit == nil || !edit.Overwritten {
		return false
	}
	p, err := target.openPass(ctx, t.shared.Writers, t.targets.backends, name, t.log)
	if err != nil || p.Edit() == nil || !p.Edit().Overwritten {
		return false
	}
	if err := p.Undo(ctx, p.Edit()); err != nil {
		p.Logger.Warn("cannot undo an overwritten commit", "error", err)
		return false
	}
	p.Logger.Warn("ingesting again from an overwritten commit on; make the other engine commit safely", "cause", failure)
	return true
}
