package writer

import (
	"context"
	"errors"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/entry"
	"github.com/offloader/offloader/internal/slots"
)

// encoder is one attempt at a job. It decides what each entry becomes: rows,
// residue or both.
type encoder struct {
	ctx     context.Context
	writer  *Writer
	slot    *slots.Slot
	job     Job
	rows    *rows
	file    dataFile
	residue *archive.ResidueWriter
	chunks  chunks

	entry    entry.Entry
	unpacker entry.Unpacker

	written       Written
	last          archive.Witness
	lastPublished int64
}

func newEncoder(ctx context.Context, w *Writer, slot *slots.Slot, job Job, codecs map[int64]*codec) *encoder {
	columns := archive.RowSchema(w.table.Snapshot().Definition().Schema)
	return &encoder{
		ctx: ctx, writer: w, slot: slot, job: job,
		rows:    newRows(columns, codecs, w.config.SkipDirtyData),
		file:    dataFile{ctx: ctx, writer: w, slot: slot, partition: job.Partition},
		residue: w.config.Archive.NewResidueWriter(job.Partition),
		chunks:  chunks{writer: w, slot: slot, partition: job.Partition},
	}
}

func (e *encoder) run() (Written, error) {
	defer e.file.abort()
	var bad *MessageError
	for stored := range e.job.Entries.All() {
		at := pulsar.Position{Ledger: stored.Ledger, Entry: stored.ID}
		if at.After(e.job.Through) {
			break
		}
		_, sent := entry.SplitBrokerMetadata(stored.Data)
		err := e.add(at, sent)
		if err == nil && e.rows.full() {
			err = e.writePage()
		}
		if err != nil {
			var ok bool
			if bad, ok = errors.AsType[*MessageError](err); ok {
				break
			}
			return Written{}, err
		}
	}
	if err := e.finish(); err != nil {
		return Written{}, err
	}
	if bad != nil {
		return e.written, bad
	}
	return e.written, nil
}

// add takes in all of an entry or, after a *MessageError, none of it.
func (e *encoder) add(at pulsar.Position, sent []byte) error {
	e.rows.startEntry(at)
	checksum, unpacked, err := e.unpack(at, sent)
	if errors.Is(err, entry.ErrCorrupt) {
		e.rows.dropEntry()
		unpacked, err = e.rows.addCorrupt(sent, err)
	}
	if err != nil {
		e.rows.dropEntry()
		if bad, ok := errors.AsType[*MessageError](err); ok {
			bad.Partition = pulsar.Partition{Topic: e.writer.config.Archive.Topic, Index: e.job.Partition}
		}
		return err
	}
	if unpacked.Messages > 0 {
		e.rows.finishEntry(archive.Checksums{Stored: checksum, Plain: unpacked.Checksum})
	}
	if !unpacked.Whole {
		err := e.slot.Await(func() error { return e.residue.Add(e.ctx, at, unpacked.Messages, sent) })
		if err != nil {
			return err
		}
	}
	e.written.Rows += int64(unpacked.Messages)
	e.written.Dirty += e.rows.dirtyInEntry
	e.written.Bytes += int64(len(sent))
	e.last, e.lastPublished = archive.Witness{At: at, Fingerprint: e.entry.Fingerprint()}, e.entry.PublishTime
	e.written.Last = &e.last
	return nil
}

// unpack appends the rows of an entry, and returns its checksum too.
func (e *encoder) unpack(at pulsar.Position, sent []byte) (uint32, entry.Unpacked, error) {
	parseErr := e.entry.Parse(sent)
	checksum, err := e.entry.Verify()
	if err == nil {
		err = parseErr
	}
	if err != nil || e.entry.Marker {
		return checksum, entry.Unpacked{}, err
	}
	e.rows.encrypted = e.entry.Encrypted
	if !e.entry.IsChunk() {
		unpacked, err := e.unpacker.Unpack(&e.entry, e.rows.add)
		return checksum, unpacked, err
	}

	joined, complete, err := e.chunks.add(e.ctx, at, &e.entry)
	if err != nil || !complete {
		return checksum, entry.Unpacked{}, err
	}
	e.entry.Payload = joined
	unpacked, err := e.unpacker.Unpack(&e.entry, e.rows.add)
	unpacked.Whole = false // the row is the message, not its last piece
	return checksum, unpacked, err
}

func (e *encoder) writePage() error {
	if err := context.Cause(e.ctx); err != nil {
		return err
	}
	defer e.rows.reset()
	return e.file.write(e.rows.batch)
}

func (e *encoder) finish() (err error) {
	if err := e.writePage(); err != nil {
		return err
	}
	if e.written.Files, err = e.file.close(); err != nil {
		return err
	}
	if e.written.Last != nil {
		e.written.Last = new(e.last) // the caller must not keep the encoder alive
		e.written.LastPublished = time.UnixMilli(e.lastPublished)
	}
	return e.slot.Await(func() error { return e.residue.Flush(e.ctx) })
}
