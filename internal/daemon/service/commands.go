package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/offloader/offloader/internal/daemon/replay"
	"github.com/offloader/offloader/internal/daemon/seal"
	"github.com/offloader/offloader/internal/daemon/upkeep"
	"github.com/offloader/offloader/internal/daemon/verify"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/wire"
	"github.com/offloader/offloader/internal/reader"
)

// Verify rebuilds all that is stored of a topic and checks it, also against
// whatever the broker still has, if the settings name one. It goes on past a
// partition with faults, and fails only if it cannot look.
func (c Config) Verify(ctx context.Context, topic pulsar.Topic) ([]verify.Result, error) {
	r := c.Targets.NewReader()
	defer r.Close()
	return verify.Verifier{Store: c.Targets.For(topic).Store, Reader: r, Broker: c.Backends.Broker, Admin: c.Backends.Admin}.Topic(ctx, topic)
}

// Adopt seals the ledgers that another driver offloaded, and reports on each.
func (c Config) Adopt(ctx context.Context, topic pulsar.Topic, report func(seal.Adoption)) error {
	r := c.Targets.NewReader()
	defer r.Close()
	return c.NewSealer(r).Adopt(ctx, topic, report)
}

// Replay publishes messages from a topic's table to another topic, which must
// exist. It calls progress with the count after each. The result holds after an error too.
func (c Config) Replay(ctx context.Context, topic, into pulsar.Topic, which reader.Range, progress func(published int64)) (replay.Result, error) {
	publisher, ok := c.Backends.Broker.(wire.Publisher)
	if !ok {
		return replay.Result{}, ErrNoBroker
	}
	r := c.Targets.NewReader()
	defer r.Close()
	return replay.Job{
		Source: r, Lister: c.Backends.Admin, Publisher: publisher,
		From: topic, Into: into, Range: which, Progress: progress,
	}.Run(ctx)
}

// Resume makes a table writable again after another engine's edit, and says how.
// Unless a loss is accepted, it refuses a table that lacks what a consumer could ask for.
func (c Config) Resume(ctx context.Context, topic pulsar.Topic, acceptLoss bool) (outcome string, err error) {
	const advice = "restore the table's earlier version, or go on as it is with --accept-loss"
	p, err := c.OpenPass(ctx, topic)
	if err != nil {
		return "", err
	}
	edit := p.Edit()
	if edit == nil {
		return "no other engine has stopped it", p.Writer.Table().Snapshot().Unwritable()
	}
	if edit.Overwritten {
		switch err := p.Undo(ctx, edit); {
		case !errors.Is(err, upkeep.ErrNoUndo):
			return "it will be ingested again from the overwritten commit on", err
		case !acceptLoss:
			return "", fmt.Errorf("%w; go on without it with --accept-loss", err)
		}
	}
	if !acceptLoss && p.Writer.Archive().Plain == nil {
		results, err := c.Verify(ctx, topic)
		if err != nil {
			return "", err
		}
		for _, result := range results {
			if len(result.Faults) > 0 {
				return "", fmt.Errorf("%w\n%s", errors.Join(result.Faults...), advice)
			}
		}
	}
	return "it goes on at its next try", p.Accept(ctx, edit)
}
