// Package writer turns containers into Parquet files, and commits those to a
// topic's table together with the position that they reach.
package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/offloader/offloader/container"
	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/backoff"
	"github.com/offloader/offloader/internal/column/parquet"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/slots"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/schema"
)

// Config says where and how one topic is written.
type Config struct {
	Archive archive.Archive
	Format  table.Format
	// Cluster is the broker's own name for its cluster.
	Cluster       string
	Compression   parquet.Codec
	RowGroupSize  int
	SkipDirtyData bool
	// Retries is how often a container is written again after a passing fault.
	Retries int
	Logger  *slog.Logger
}

// Writer writes the data and side files of one topic. Different partitions may
// be written concurrently.
type Writer struct {
	config Config
	pool   *Pool
	table  table.Table
	codecs codecs
}

// Open opens a topic's table, or creates it, and refuses one that we cannot
// safely write.
func (p *Pool) Open(ctx context.Context, config Config) (*Writer, error) {
	root := config.Archive.TableRoot()
	t, err := config.Format.Open(ctx, root)
	if errors.Is(err, table.ErrNoTable) {
		t, err = config.Format.Create(ctx, root, config.Archive.NewDefinition(config.Cluster))
	}
	if err != nil {
		return nil, err
	}
	if err := config.Archive.CheckWritable(t.Snapshot(), config.Cluster); err != nil {
		return nil, err
	}
	return &Writer{config: config, pool: p, table: t, codecs: codecs{archive: config.Archive, table: t}}, nil
}

// Table is the table that the writer's files are for.
func (w *Writer) Table() table.Table { return w.table }

// Job is a container to write.
type Job struct {
	Partition int32
	Entries   *container.Container
	// Through is the last position to write. Later entries are left out.
	Through pulsar.Position
	// Schemas says what each schema version in the container means: nil if the
	// broker knows no such schema. A message with no version is decoded with the
	// schema of entry.NoSchemaVersion, or else kept raw.
	Schemas map[int64]*schema.Info
}

// Written is what a job has stored, ready to be committed.
type Written struct {
	Files []table.NewFile
	// Last is the last entry in them, and nil if there is none.
	Last          *archive.Witness
	LastPublished time.Time
	Rows, Dirty   int64
	// Bytes is the size of the entries as the broker holds them.
	Bytes int64
}

// Write stores a job's rows and side files. If the error is a [*MessageError],
// the result holds every entry before that message. After any other it holds
// nothing, and files may be left that no commit will name.
func (w *Writer) Write(ctx context.Context, job Job) (Written, error) {
	delay := backoff.New(200*time.Millisecond, 5*time.Second)
	for try := 0; ; try++ {
		written, err := w.write(ctx, job)
		if err == nil || try == w.config.Retries || !mayPass(err) {
			return written, err
		}
		w.config.Logger.Warn("writing failed; trying again", "partition", job.Partition, "error", err)
		if err := delay.Sleep(ctx); err != nil {
			return Written{}, err
		}
	}
}

func (w *Writer) write(ctx context.Context, job Job) (written Written, err error) {
	// A defect that one topic's data brings out must not end the other topics.
	defer func() {
		if cause := recover(); cause != nil {
			written, err = Written{}, fmt.Errorf("%w: %v; please report it\n%s", errDefect, cause, debug.Stack())
		}
	}()
	codecs, err := w.codecs.prepare(ctx, job.Schemas)
	if err != nil {
		return Written{}, err
	}
	err = w.pool.slots.Run(ctx, func(slot *slots.Slot) error {
		written, err = newEncoder(ctx, w, slot, job, codecs).run()
		return err
	})
	return written, err
}

var errDefect = errors.New("defect in the writer")

func mayPass(err error) bool {
	var message *MessageError
	return !errors.As(err, &message) && !errors.Is(err, table.ErrUnsafe) && !errors.Is(err, errDefect) &&
		!errors.Is(err, context.Canceled) && !store.IsPermanent(err)
}

// MessageError names a message that cannot become a row.
type MessageError struct {
	Partition  pulsar.Partition
	At         pulsar.Position
	BatchIndex int64
	Cause      error
}

func (e *MessageError) Error() string {
	id := e.At.String()
	if e.BatchIndex >= 0 {
		id += fmt.Sprintf(":%d", e.BatchIndex)
	}
	return fmt.Sprintf("message %s of %s cannot be decoded: %v; set skipDirtyData=true to keep it in __raw and go on",
		id, e.Partition, e.Cause)
}

func (e *MessageError) Unwrap() error { return e.Cause }
