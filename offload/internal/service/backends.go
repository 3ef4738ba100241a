package service

import (
	"context"
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/admin"
	"github.com/offloader/offloader/internal/pulsar/wire"
	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/store/connect"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/internal/table/delta"
	"github.com/offloader/offloader/internal/version"
	"github.com/offloader/offloader/reader"
)

// Backends are the systems that a service stands between.
type Backends struct {
	// Broker and Admin are nil if the settings name no broker.
	Broker pulsar.Broker
	Admin  pulsar.Admin
	Store  store.Store
	// LocalStore says that the store is this machine's own disk.
	LocalStore bool

	closers []func() error
}

// Connect prepares the backends that the settings name. It contacts none of them.
func Connect(ctx context.Context, s *settings.Settings, logger *slog.Logger, registerer prometheus.Registerer) (*Backends, error) {
	storage, err := connect.Open(ctx, connect.Options{
		Path: s.Storage.Path, HadoopFile: s.Storage.HadoopFile, HadoopFileRequired: s.Storage.HadoopFileRequired,
		Hadoop: s.Storage.Hadoop, GoogleProject: s.Storage.GoogleProjectID, GoogleKeyFile: s.Storage.GoogleKeyFile,
		Logger: logger, Registerer: registerer,
	})
	if err != nil {
		return nil, err
	}
	b := &Backends{Store: storage.Store, LocalStore: storage.Local, closers: []func() error{storage.Close}}
	if s.Pulsar.ServiceURL == "" || s.Pulsar.WebServiceURL == "" {
		return b, nil
	}
	broker, err := wire.NewClient(wire.Options{ServiceURL: s.Pulsar.ServiceURL, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	rest, err := admin.New(admin.Options{URL: s.Pulsar.WebServiceURL})
	if err != nil {
		broker.Close()
		return nil, errors.Join(err, b.Close())
	}
	b.Broker, b.Admin = broker, rest
	b.closers = append(b.closers, func() error { broker.Close(); rest.Close(); return nil })
	return b, nil
}

// Close drops every connection.
func (b *Backends) Close() (err error) {
	for _, closer := range b.closers {
		err = errors.Join(err, closer())
	}
	return err
}

func (b *Backends) format(logger *slog.Logger) table.Format {
	return delta.New(b.Store, delta.Options{Logger: logger, Indexed: archive.IndexedColumns, Engine: "offloader/" + version.String()})
}

// NewReader returns a reader of the store, which the caller must close.
func (b *Backends) NewReader(s *settings.Settings, logger *slog.Logger) *reader.Reader {
	return reader.New(reader.Config{
		Store: b.Store, Format: b.format(logger),
		CacheSize: s.Memory.ReadCache, BatchSize: s.Reader.BatchSize, Threads: s.Threads.Reader,
		OpenFiles: s.Reader.OpenFiles, IndexedLedgers: s.Reader.IndexedLedgers,
	})
}
