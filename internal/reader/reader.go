// Package reader turns a topic's table back into the entries and messages that
// it was made from. It needs the store alone, and no broker.
//
// It finds rows by their position columns and the statistics on them, so other
// engines may merge, split and reorder the files. Nothing is returned before it
// has matched its stored checksum.
package reader

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/cache"
	"github.com/offloader/offloader/internal/column/parquet"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/slots"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// The ways in which stored data can fail a reader. Any other error is the
// store's, and may pass.
var (
	ErrNotSealed   = errors.New("the ledger is not sealed")
	ErrNoEntry     = errors.New("the ledger has no such entry")
	ErrFileMissing = errors.New("a file is missing")
	ErrFileDamaged = errors.New("a file is damaged")
	ErrRowsChanged = errors.New("the table's rows are not the ones that were written")
	// ErrMismatch means that the rows are intact, but of other entries than the broker's.
	ErrMismatch = errors.New("the table does not match the broker's ledger")
)

// Config says where the tables are and what reading them may cost.
type Config struct {
	// Locate returns the store that holds a topic, and the format of its table.
	Locate func(pulsar.Topic) (store.Store, table.Format)
	// CacheSize is the one budget for tables, seals, file footers and entries.
	CacheSize int64
	// BatchSize is how many bytes of entries are rebuilt at a time.
	BatchSize int64
	// Threads is how many batches are rebuilt at once.
	Threads int
	// OpenFiles caps the footers in the cache, and IndexedLedgers each table's seals.
	OpenFiles, IndexedLedgers int
}

// Reader reads any topic, whatever its store. Its methods may be called concurrently.
type Reader struct {
	config Config
	cache  *cache.Cache
	slots  *slots.Pool
}

// New returns a reader, which the caller must close.
func New(config Config) *Reader {
	return &Reader{config: config, cache: cache.New(config.CacheSize), slots: slots.New(config.Threads, max(config.Threads, readAhead))}
}

// Close ends any reading ahead.
func (r *Reader) Close() { r.cache.Close() }

// CachedBytes is how much of the cache's budget is in use.
func (r *Reader) CachedBytes() int64 { return r.cache.Size() }

// CachedItems is how many tables, seals, footers and batches the cache holds.
func (r *Reader) CachedItems() int64 { return r.cache.Len() }

// Rebuilding is how many batches are being loaded or rebuilt.
func (r *Reader) Rebuilding() int64 { return r.slots.Running() }

// Ledger names one ledger of a partition.
type Ledger struct {
	Partition pulsar.Partition
	ID        int64
}

func (l Ledger) String() string { return fmt.Sprintf("ledger %d of %s", l.ID, l.Partition) }

func (r *Reader) archive(topic pulsar.Topic) archive.Archive {
	s, _ := r.config.Locate(topic)
	return archive.Archive{Store: s, Topic: topic}
}

// classify names what an error from reading a file means for the data.
func classify(err error) error {
	switch {
	case errors.Is(err, ErrFileMissing), errors.Is(err, ErrFileDamaged):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w; restore it from a backup", ErrFileMissing, err)
	case errors.Is(err, archive.ErrDamaged), errors.Is(err, parquet.ErrDamaged):
		return fmt.Errorf("%w: %w", ErrFileDamaged, err)
	default:
		return err
	}
}
