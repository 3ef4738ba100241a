// Package stat counts what the daemon does, and serves that over HTTP.
package stat

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const namespace = "offloader"

// Metrics are the series of one service.
type Metrics struct {
	// DiscoveryErrors counts failed searches for topics.
	DiscoveryErrors prometheus.Counter
	// CommitSeconds observes how long each commit takes.
	CommitSeconds prometheus.Observer

	factory                                   promauto.Factory
	rows, bytes, commits, dirty, gaps, errors *prometheus.CounterVec
	stopped                                   *prometheus.GaugeVec
}

// NewMetrics registers the series.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	byTopic := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, []string{"topic"})
	}
	return &Metrics{
		factory: factory,
		DiscoveryErrors: factory.NewCounter(prometheus.CounterOpts{
			Namespace: namespace, Name: "discovery_errors_total", Help: "Searches for topics that failed.",
		}),
		CommitSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Namespace: namespace, Name: "commit_duration_seconds", Help: "Time taken by a table commit.",
		}),
		rows:    byTopic("rows_total", "Rows committed."),
		bytes:   byTopic("entry_bytes_total", "Bytes of entries committed, as the broker holds them."),
		commits: byTopic("commits_total", "Commits that moved a position."),
		dirty:   byTopic("dirty_messages_total", "Messages committed without being decoded."),
		gaps:    byTopic("gaps_total", "Ranges that the broker dropped, or may have, before they were offloaded."),
		errors:  byTopic("errors_total", "Faults of the broker, the store or the data."),
		stopped: factory.NewGaugeVec(prometheus.GaugeOpts{
			Namespace: namespace, Name: "topic_stopped", Help: "1 from when a topic fails until it makes progress again.",
		}, []string{"topic"}),
	}
}

// Gauge registers a series whose value is asked for at each scrape.
func (m *Metrics) Gauge(name, help string, value func() int64) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help},
		func() float64 { return float64(value()) })
}

// Requests registers the count of requests to the read service, by route and outcome.
func (m *Metrics) Requests() *prometheus.CounterVec {
	return m.factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: namespace, Name: "read_service_requests_total", Help: "Requests to the read service.",
	}, []string{"route", "outcome"})
}

// TopicMetrics are the series of one topic.
type TopicMetrics struct {
	Rows, Bytes, Commits, Dirty, Gaps, Errors prometheus.Counter
	Stopped                                   prometheus.Gauge
}

// Topic returns a topic's series, which exist until [Metrics.Forget].
func (m *Metrics) Topic(name string) TopicMetrics {
	return TopicMetrics{
		Rows: m.rows.WithLabelValues(name), Bytes: m.bytes.WithLabelValues(name),
		Commits: m.commits.WithLabelValues(name), Dirty: m.dirty.WithLabelValues(name),
		Gaps: m.gaps.WithLabelValues(name), Errors: m.errors.WithLabelValues(name),
		Stopped: m.stopped.WithLabelValues(name),
	}
}

// Forget removes the series of a topic that is no longer offloaded.
func (m *Metrics) Forget(name string) {
	for _, counters := range []*prometheus.CounterVec{m.rows, m.bytes, m.commits, m.dirty, m.gaps, m.errors} {
		counters.DeleteLabelValues(name)
	}
	m.stopped.DeleteLabelValues(name)
}
