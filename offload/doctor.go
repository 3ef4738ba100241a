package offload

import (
	"context"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/offload/internal/doctor"
)

// Finding is the outcome of one of [Service.Doctor]'s checks.
type Finding = doctor.Finding

// Doctor checks the broker, the stores, and the topics of some namespaces or else
// of all. The gravest findings come last. It fails only if it cannot finish.
func (s *Service) Doctor(ctx context.Context, namespaces ...string) ([]Finding, error) {
	if s.config.Backends.Broker == nil {
		return nil, errNoBroker
	}
	return s.config.Doctor().Examine(ctx, namespaces), context.Cause(ctx)
}

// Detach removes our subscription from a topic that the settings no longer select,
// and returns how many partitions had it. The table stays.
func (s *Service) Detach(ctx context.Context, topic pulsar.Topic) (int, error) {
	if s.config.Backends.Broker == nil {
		return 0, errNoBroker
	}
	return doctor.Detach(ctx, s.config.Backends.Admin, s.config.Targets.Settings(), topic)
}
