package offload

import (
	"context"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/wire"
	"github.com/offloader/offloader/internal/reader"
	"github.com/offloader/offloader/offload/internal/replay"
)

// Replayed is how far [Service.Replay] got.
type Replayed = replay.Result

// Replay publishes messages from a topic's table to another topic, which must
// exist, with their schemas, keys, properties and event times. It calls progress
// with the count after each message. The result holds after an error too.
func (s *Service) Replay(ctx context.Context, topic, into pulsar.Topic, which reader.Range, progress func(published int64)) (Replayed, error) {
	publisher, ok := s.config.Backends.Broker.(wire.Publisher)
	if !ok {
		return Replayed{}, errNoBroker
	}
	r := s.config.Targets.NewReader()
	defer r.Close()
	return replay.Job{
		Source: r, Lister: s.config.Backends.Admin, Publisher: publisher,
		From: topic, Into: into, Range: which, Progress: progress,
	}.Run(ctx)
}
