// Package metered counts what a store does.
package metered

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/offloader/offloader/internal/store"
)

// Meter holds the metrics of the stores of one kind. It is a [prometheus.Collector].
type Meter struct {
	requests, failures, bytes *prometheus.CounterVec
	latency                   *prometheus.HistogramVec
	overHTTP                  atomic.Bool
}

// New returns a meter whose metrics carry kind as their "store" label.
func New(kind string) *Meter {
	labels, byOperation := prometheus.Labels{"store": kind}, []string{"operation"}
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, byOperation)
	}
	m := &Meter{
		requests: counter("offloader_store_requests_total", "Requests to the store. On S3 and GCS each HTTP request counts, parts and retries included."),
		failures: counter("offloader_store_errors_total", "Operations that failed in spite of retries. A missing object or a taken name is no failure."),
		bytes:    counter("offloader_store_bytes_total", "Bytes read from or handed to the store."),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:        "offloader_store_latency_seconds",
			Help:        "Time that an operation kept its caller waiting: until the first byte of a read, and after the last of a commit.",
			ConstLabels: labels,
			Buckets:     prometheus.ExponentialBuckets(0.001, 2.5, 13),
		}, byOperation),
	}
	// A rate over a series that starts at 1 would miss the first failure.
	for _, op := range []store.Op{store.OpRead, store.OpWrite, store.OpCommit, store.OpCreate, store.OpList, store.OpDelete} {
		m.failures.WithLabelValues(string(op))
	}
	return m
}

// Describe implements [prometheus.Collector].
func (m *Meter) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.collectors() {
		c.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (m *Meter) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.collectors() {
		c.Collect(out)
	}
}

func (m *Meter) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.failures, m.bytes, m.latency}
}

// Transport makes the meter count the HTTP requests that pass through inner,
// in place of calls. Call it before [Meter.Store].
func (m *Meter) Transport(inner http.RoundTripper) http.RoundTripper {
	m.overHTTP.Store(true)
	return transport{inner, m}
}

type operationKey struct{}

type transport struct {
	inner http.RoundTripper
	meter *Meter
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if op, ok := request.Context().Value(operationKey{}).(store.Op); ok {
		t.meter.requests.WithLabelValues(string(op)).Inc()
	}
	return t.inner.RoundTrip(request)
}

// measure runs one operation.
func (m *Meter) measure(ctx context.Context, op store.Op, call func(context.Context) error) error {
	if !m.overHTTP.Load() {
		m.requests.WithLabelValues(string(op)).Inc()
	}
	start := time.Now()
	err := call(context.WithValue(ctx, operationKey{}, op))
	m.latency.WithLabelValues(string(op)).Observe(time.Since(start).Seconds())
	m.countFailure(op, err)
	return err
}

func (m *Meter) countFailure(op store.Op, err error) {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, context.Canceled) {
		m.failures.WithLabelValues(string(op)).Inc()
	}
}

// Store returns inner, measured.
func (m *Meter) Store(inner store.Store) store.Store { return &wrapper{inner, m} }

type wrapper struct {
	store.Store
	meter *Meter
}

func (w *wrapper) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	r := &reader{meter: w.meter, bytes: w.meter.bytes.WithLabelValues(string(store.OpRead))}
	err := w.meter.measure(ctx, store.OpRead, func(ctx context.Context) (err error) {
		r.ReadCloser, err = w.Store.Read(ctx, name, offset, length)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (w *wrapper) Write(ctx context.Context, name string) (store.Upload, error) {
	u := &upload{meter: w.meter, bytes: w.meter.bytes.WithLabelValues(string(store.OpWrite))}
	err := w.meter.measure(ctx, store.OpWrite, func(ctx context.Context) (err error) {
		u.Upload, err = w.Store.Write(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return u, nil
}

func (w *wrapper) Create(ctx context.Context, name string, data []byte) error {
	w.meter.bytes.WithLabelValues(string(store.OpCreate)).Add(float64(len(data)))
	return w.meter.measure(ctx, store.OpCreate, func(ctx context.Context) error { return w.Store.Create(ctx, name, data) })
}

func (w *wrapper) List(ctx context.Context, dir, after string) (entries []store.Entry, err error) {
	err = w.meter.measure(ctx, store.OpList, func(ctx context.Context) error {
		entries, err = w.Store.List(ctx, dir, after)
		return err
	})
	return entries, err
}

func (w *wrapper) Delete(ctx context.Context, name string) error {
	return w.meter.measure(ctx, store.OpDelete, func(ctx context.Context) error { return w.Store.Delete(ctx, name) })
}

type reader struct {
	io.ReadCloser
	meter *Meter
	bytes prometheus.Counter
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.bytes.Add(float64(n))
	r.meter.countFailure(store.OpRead, err)
	return n, err
}

type upload struct {
	store.Upload
	meter *Meter
	bytes prometheus.Counter
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.Upload.Write(p)
	u.bytes.Add(float64(n))
	u.meter.countFailure(store.OpWrite, err)
	return n, err
}

func (u *upload) Commit() error {
	return u.meter.measure(context.Background(), store.OpCommit, func(context.Context) error { return u.Upload.Commit() })
}
