package service

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/offloader/offloader/internal/daemon/seal"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/reader"
	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/internal/stat"
	"github.com/offloader/offloader/internal/store"
)

type backendsKey struct{}

// WithBackends returns a context under which [Open] calls connect in place of
// [Connect]. So a test can replace the servers, and the public API needs no field for it.
func WithBackends(ctx context.Context, connect func(*settings.Settings) *Backends) context.Context {
	return context.WithValue(ctx, backendsKey{}, connect)
}

// Open prepares all that the settings name, and contacts none of it. wrap, if set, stands
// between the service's metrics and its registry. The caller must close the result.
func Open(ctx context.Context, s *settings.Settings, logger *slog.Logger, wrap func(prometheus.Registerer) prometheus.Registerer) (c Config, err error) {
	labels, registry := prometheus.Labels{"cluster": s.Cluster}, prometheus.NewRegistry()
	c = Config{Settings: s, Logger: logger, Registerer: registry, Gatherer: registry}
	prometheus.WrapRegistererWith(labels, registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if wrap != nil {
		c.Registerer = wrap(registry)
	}
	c.Registerer = prometheus.WrapRegistererWith(labels, c.Registerer)
	stat.RegisterBuild(c.Registerer)

	if connect, ok := ctx.Value(backendsKey{}).(func(*settings.Settings) *Backends); ok {
		c.Backends = connect(s)
	} else if c.Backends, err = Connect(s, logger, c.Registerer); err != nil {
		return Config{}, err
	}
	if c.Targets, err = OpenTargets(ctx, s, c.Backends, logger); err != nil {
		c.Backends.Close()
		return Config{}, err
	}
	return c, nil
}

// Close drops every connection.
func (c Config) Close() error {
	c.Backends.Close()
	return c.Targets.Close()
}

// NewSealer returns a sealer that knows of no running topic yet.
func (c Config) NewSealer(r *reader.Reader) *seal.Sealer {
	return &seal.Sealer{
		Store:   func(topic pulsar.Topic) store.Store { return c.Targets.For(topic).Store },
		Refusal: func(topic pulsar.Topic) string { return c.Targets.For(topic).sealRefusal() },
		Reader:  r, Broker: c.Backends.Broker, Admin: c.Backends.Admin,
		Timeout: c.Settings.ReadService.SealTimeout, Workers: make(chan struct{}, c.Settings.Threads.HighPriority),
	}
}
