package writer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/column"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/entry"
	"github.com/offloader/offloader/schema"
)

const (
	// A batch becomes one page of each column. It should stay in the processor's
	// cache, yet give each of a wide table's columns a page worth its header.
	smallestBatch, batchPerLeaf, largestBatch = 2 << 20, 16 << 10, 16 << 20

	// slotSize is the most that a level and a fixed-width value take in a buffer.
	slotSize = 9
	// maxEntryRows bounds the buffer memory of one entry, which is never split.
	maxEntryRows = 1 << 30
)

var (
	noteEncrypted = []byte("the payload is encrypted")
	noteNoVersion = []byte("the message has no schema version")
	errHugeEntry  = fmt.Errorf("%w: its rows would take more than %d bytes", entry.ErrCorrupt, maxEntryRows)
)

// rows appends messages to a batch.
type rows struct {
	batch     *column.Batch
	codecs    map[int64]*codec
	plans     map[int64]*plan
	skipDirty bool
	size      int // an estimate, which is cheaper than asking every buffer

	// These describe the entry being appended.
	at                 pulsar.Position
	encrypted          bool
	firstRow, sizeThen int
	dirtyInEntry       int64
	plan               *plan
}

// plan is a codec bound to the batch's columns.
type plan struct {
	*schema.Plan // nil if there is no codec, or it has an error
	version      int64
	hash         []byte
	err          error
}

func newRows(columns column.Schema, codecs map[int64]*codec, skipDirty bool) *rows {
	return &rows{batch: column.NewBatch(columns), codecs: codecs, plans: map[int64]*plan{}, skipDirty: skipDirty}
}

func (r *rows) full() bool {
	return r.size >= min(max(smallestBatch, batchPerLeaf*len(r.batch.Buffers)), largestBatch)
}

func (r *rows) reset() {
	r.batch.Reset()
	r.size = 0
}

func (r *rows) startEntry(at pulsar.Position) {
	r.at, r.firstRow, r.sizeThen, r.dirtyInEntry = at, r.batch.Rows, r.size, 0
}

func (r *rows) finishEntry(sums archive.Checksums) { archive.SetChecksums(r.batch.Buffers, sums) }

func (r *rows) dropEntry() {
	r.batch.Truncate(r.firstRow)
	r.size, r.dirtyInEntry = r.sizeThen, 0
}

// add appends one message of the current entry.
func (r *rows) add(m *entry.Message) error {
	notes, err := r.shred(m)
	if err != nil {
		return r.addDirty(m, err)
	}
	return r.appendMeta(m, &notes)
}

// shred fills the payload columns, unless it fails or leaves SchemaHash nil.
func (r *rows) shred(m *entry.Message) (archive.Annotations, error) {
	p := r.planFor(m.SchemaVersion)
	switch {
	case r.encrypted:
		return archive.Annotations{Raw: m.StartsEntry(), Error: noteEncrypted}, nil
	case m.Null:
		return archive.Annotations{Raw: len(m.Payload) > 0}, nil
	case p.err != nil:
		return archive.Annotations{}, p.err
	case p.Plan == nil:
		return archive.Annotations{Raw: true, Error: noteNoVersion}, nil
	}
	exact, err := p.Shred(r.batch.Buffers[archive.MetaLeaves:], m.Key, m.Payload)
	if err == nil {
		return archive.Annotations{SchemaHash: p.hash, Raw: !exact}, nil
	}
	r.batch.Truncate(r.batch.Rows)
	if len(m.Payload) == 0 {
		// This is how clients that have no null value delete a key.
		return archive.Annotations{}, nil
	}
	return archive.Annotations{}, err
}

func (r *rows) planFor(version int64) *plan {
	if r.plan != nil && r.plan.version == version {
		return r.plan
	}
	if r.plan = r.plans[version]; r.plan == nil {
		r.plan = &plan{version: version}
		if c := r.codecs[version]; c != nil {
			if r.plan.hash, r.plan.err = c.hash, c.err; c.err == nil {
				r.plan.Plan, r.plan.err = c.Bind(archive.PayloadColumns(r.batch.Schema), archive.ReservedNames)
			}
		}
		r.plans[version] = r.plan
	}
	return r.plan
}

// addCorrupt appends one row for an entry whose messages cannot be told apart.
func (r *rows) addCorrupt(sent []byte, cause error) (entry.Unpacked, error) {
	m, unpacked := entry.Unreadable(sent)
	return unpacked, r.addDirty(m, cause)
}

func (r *rows) addDirty(m *entry.Message, cause error) error {
	if !r.skipDirty {
		// The cause is flattened, so that it is not taken for a new fault.
		return &MessageError{At: r.at, BatchIndex: m.BatchIndex, Cause: errors.New(cause.Error())}
	}
	r.dirtyInEntry++
	note := strings.ToValidUTF8(cause.Error(), string(utf8.RuneError))
	return r.appendMeta(m, &archive.Annotations{Raw: true, Error: []byte(note)})
}

func (r *rows) appendMeta(m *entry.Message, notes *archive.Annotations) error {
	buffers := r.batch.Buffers
	if notes.SchemaHash == nil {
		for i := archive.MetaLeaves; i < len(buffers); i++ {
			buffers[i].AppendNull(0, 0)
		}
	}
	archive.AppendRow(buffers, r.at, m, notes)
	r.batch.Rows++
	r.size += len(m.Payload) + len(m.Key) + len(m.Leftover) + slotSize*len(buffers)
	for _, p := range m.Properties {
		r.size += len(p.Key) + len(p.Value) + 2*slotSize
	}
	if r.size-r.sizeThen > maxEntryRows {
		return errHugeEntry
	}
	return nil
}
