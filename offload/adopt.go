package offload

import (
	"context"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/offload/internal/seal"
)

// Adoption is what [Service.Adopt] made of one ledger.
type Adoption = seal.Adoption

// Adopt seals the ledgers that another driver offloaded, and reports on each.
func (s *Service) Adopt(ctx context.Context, topic pulsar.Topic, report func(Adoption)) error {
	if s.config.Backends.Broker == nil {
		return errNoBroker
	}
	r := s.config.Targets.NewReader()
	defer r.Close()
	return s.config.NewSealer(r).Adopt(ctx, topic, report)
}
