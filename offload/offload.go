// Package offload runs the offloader: it turns Pulsar topics into tables, and
// serves their entries back to the broker.
package offload

import (
	"context"
	"errors"
	"log/slog"

	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/offload/internal/service"
)

// Settings is everything that offload.conf can set.
type Settings = settings.Settings

// Service is the offloader on one cluster.
type Service struct {
	config service.Config
}

// New prepares a service, which the caller must close. It contacts neither the
// broker nor the store.
func New(ctx context.Context, s Settings, logger *slog.Logger) (*Service, error) {
	config, err := service.Open(ctx, &s, logger, nil)
	if err != nil {
		return nil, err
	}
	return &Service{config: config}, nil
}

// Close drops the service's connections.
func (s *Service) Close() error { return s.config.Close() }

var errNoBroker = errors.New("the settings name no broker; set pulsarServiceUrl and pulsarWebServiceUrl")

// Run offloads and serves until ctx ends, and then commits what it holds. It
// outlasts outages of the broker and the store. A service runs only once.
func (s *Service) Run(ctx context.Context) error {
	if s.config.Backends.Broker == nil {
		return errNoBroker
	}
	return service.Run(ctx, s.config)
}

// RunOnce offloads each topic up to its present end, in place of Run. It fails if
// any topic does, or if none is selected. It calls progress now and then with the
// bytes committed so far and an estimate of their total.
func (s *Service) RunOnce(ctx context.Context, progress func(committed, total int64)) error {
	if s.config.Backends.Broker == nil {
		return errNoBroker
	}
	return service.RunOnce(ctx, s.config, progress)
}
