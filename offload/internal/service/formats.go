package service

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/column/parquet"
	"github.com/offloader/offloader/internal/confluent"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/offload/internal/ingest"
	"github.com/offloader/offloader/schema"
	"github.com/offloader/offloader/writer"
)

// writerConfig says how the settings want messages read and tables written.
func writerConfig(config Config) (w writer.Config, err error) {
	s, messages := config.Settings, config.Settings.Messages
	w = writer.Config{
		Archive: archive.Archive{Store: config.Backends.Store}, Format: config.Backends.format(config.Logger),
		RowGroupSize: int(s.Table.RowGroupSize), SkipDirtyData: messages.SkipDirtyData, Retries: s.Retry.WriteRetries,
	}
	if !messages.MetaColumns {
		w.Archive.Plain = &archive.Plain{PartitionKeys: messages.PartitionKey}
	}
	if messages.Registry == settings.RegistryKoP {
		w.Registry = registry(messages.RegistryAccess)
	}
	switch messages.Format {
	case settings.FormatJSON:
		w.Interpret = schema.AsJSON
	case settings.FormatCSV:
		w.Interpret = func(info schema.Info) schema.Info { return schema.AsCSV(info, schema.CSVOptions(messages.CSV)) }
	case settings.FormatKoP:
		w.Kafka = func(ctx context.Context, p pulsar.Partition, from pulsar.Position, visit func(pulsar.Position, []byte) bool) error {
			return ingest.Reread(ctx, config.Backends.Broker, p, from, visit)
		}
	}
	w.Compression, err = parquet.ParseCodec(string(s.Table.Compression))
	return w, err
}

func registry(r confluent.Registry) writer.Registry {
	return func(ctx context.Context, id int32) (*schema.Info, error) {
		found, err := r.Schema(ctx, id)
		if errors.Is(err, confluent.ErrNoSchema) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		var info schema.Info // a registry holds Protobuf as source text, so that stays bytes
		switch found.Type {
		case "AVRO":
			info = schema.Info{Type: schema.Avro, Definition: []byte(found.Definition)}
		case "JSON":
			info = schema.AsJSON(info)
		}
		return new(schema.WithPrefix(info, binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))), nil
	}
}
