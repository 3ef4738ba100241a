package offload

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// sharedMetrics registers each collector with the caller's registry as well as with
// the one that the stat service shows.
type sharedMetrics struct {
	prometheus.Registerer
	theirs prometheus.Registerer
	log    *slog.Logger

	mu     sync.Mutex
	shared []prometheus.Collector
	err    error
}

func (m *sharedMetrics) wrap(own prometheus.Registerer) prometheus.Registerer {
	if m.Registerer = own; m.theirs == nil {
		return own
	}
	return m
}

func (m *sharedMetrics) Register(c prometheus.Collector) error {
	if err := m.Registerer.Register(c); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.theirs.Register(c); err == nil {
		m.shared = append(m.shared, c)
	} else if m.err == nil {
		m.err = fmt.Errorf("register the metrics: %w; give each service its own Registerer, or its own cluster setting", err)
		m.log.Warn("some metrics are missing from the caller's registry", "error", err)
	}
	return nil
}

func (m *sharedMetrics) MustRegister(collectors ...prometheus.Collector) {
	for _, c := range collectors {
		if err := m.Register(c); err != nil {
			panic(err)
		}
	}
}

func (m *sharedMetrics) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *sharedMetrics) withdraw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.shared {
		m.theirs.Unregister(c)
	}
	m.shared = nil
}
