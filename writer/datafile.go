package writer

import (
	"context"
	"strconv"

	"github.com/google/uuid"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/column"
	"github.com/offloader/offloader/internal/column/parquet"
	"github.com/offloader/offloader/internal/slots"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// dataFile streams batches into a Parquet file, which it starts with the first row.
type dataFile struct {
	ctx       context.Context
	writer    *Writer
	slot      *slots.Slot
	partition int32

	name    string
	parquet *parquet.Writer
	upload  store.Upload
}

func (f *dataFile) write(batch *column.Batch) (err error) {
	if batch.Rows == 0 {
		return nil
	}
	if f.parquet == nil {
		config := f.writer.config
		f.name = config.Archive.DataFolder(f.partition) + "/" + uuid.Must(uuid.NewV7()).String() + ".parquet"
		f.parquet, err = parquet.NewWriter(f, batch.Schema, parquet.Options{
			Codec: config.Compression, RowGroupSize: config.RowGroupSize, Bounds: worthBounds,
		})
		if err != nil {
			return err
		}
	}
	return f.parquet.Write(batch)
}

// worthBounds leaves strings out. Rows lie in the order that they were
// published, so a string's bounds seldom exclude a file, and they are dear to find.
func worthBounds(leaf column.Leaf) bool { return leaf.Kind == column.Decimal }

// Write is the Parquet writer's sink.
func (f *dataFile) Write(data []byte) (n int, err error) {
	err = f.slot.Await(func() (err error) {
		if f.upload == nil {
			if f.upload, err = f.writer.config.Archive.Store.Write(f.ctx, f.name); err != nil {
				return err
			}
		}
		n, err = f.upload.Write(data)
		return err
	})
	return n, err
}

// close makes the file durable and returns it, unless it has no rows.
func (f *dataFile) close() ([]table.NewFile, error) {
	if f.parquet == nil {
		return nil, nil
	}
	summary, err := f.parquet.Close()
	if err == nil {
		err = f.slot.Await(f.upload.Commit)
	}
	if err != nil {
		return nil, err
	}
	return []table.NewFile{{
		Path:      f.name,
		Partition: map[string]string{archive.PartitionColumn: strconv.Itoa(int(f.partition))},
		Size:      summary.Size, Rows: summary.Rows, Stats: summary.Stats,
	}}, nil
}

func (f *dataFile) abort() {
	if f.upload != nil {
		_ = f.slot.Await(func() error { f.upload.Abort(); return nil })
	}
}
