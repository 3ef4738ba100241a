package offload

import (
	"context"
	"iter"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/reader"
	"github.com/offloader/offloader/offload/internal/verify"
)

// Read yields messages from a topic's table, each partition's in order. It needs
// no broker. An error ends the sequence.
func (s *Service) Read(ctx context.Context, topic pulsar.Topic, which reader.Range) iter.Seq2[*reader.Message, error] {
	return func(yield func(*reader.Message, error) bool) {
		r := s.config.Targets.NewReader()
		defer r.Close()
		r.Messages(ctx, topic, which)(yield)
	}
}

// DeadLetters is Read for the messages that a plain table has no rows for.
func (s *Service) DeadLetters(ctx context.Context, topic pulsar.Topic, which reader.Range) iter.Seq2[*reader.Message, error] {
	return func(yield func(*reader.Message, error) bool) {
		r := s.config.Targets.NewReader()
		defer r.Close()
		r.DeadLetters(ctx, topic, which)(yield)
	}
}

// Verified is what [Service.Verify] found in one partition.
type Verified = verify.Result

// Verify rebuilds all that is stored of a topic and checks it, also against
// whatever the broker still has, if the settings name one. It goes on past a
// partition with faults, and fails only if it cannot look.
func (s *Service) Verify(ctx context.Context, topic pulsar.Topic) ([]Verified, error) {
	r, b := s.config.Targets.NewReader(), s.config.Backends
	defer r.Close()
	return verify.Verifier{Store: s.config.Targets.For(topic).Store, Reader: r, Broker: b.Broker, Admin: b.Admin}.Topic(ctx, topic)
}
