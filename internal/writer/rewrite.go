package writer

import (
	"context"
	"fmt"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/column"
	"github.com/offloader/offloader/internal/column/parquet"
	"github.com/offloader/offloader/internal/slots"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// Rewrite copies the rows of some files of one partition, in their order, into one
// new file, less those of the dropped ledgers. It returns no file if no row is left.
//
// The rows may exist nowhere else, so the copy is read back and compared. After each
// page it waits behind any container that is ready to be written. After an error a
// file may be left that no commit will name.
func (w *Writer) Rewrite(ctx context.Context, files []table.File, dropped archive.Ledgers) (added []table.NewFile, err error) {
	defer recoverDefect(&err)
	err = w.pool.slots.RunAside(func(slot *slots.Slot) error {
		r := newRewrite(fileMaker{ctx: ctx, slot: slot, writer: w}, files[0].Partition, dropped)
		defer r.output.abort()
		for _, f := range files {
			if err := r.read(f.Path, f.Size, f.Rows, r.take); err != nil {
				return err
			}
		}
		if err := r.flush(); err != nil {
			return err
		}
		if added, err = r.output.close(); err != nil || len(added) == 0 {
			return err
		}
		return r.check(added[0])
	})
	return added, err
}

// rewrite is one call of Rewrite.
type rewrite struct {
	fileMaker
	dropped archive.Ledgers
	output  *dataFile
	// page gathers rows, since small files would make small pages.
	page    *column.Batch
	leaves  []int
	kept    []int32
	written column.Digest
}

func newRewrite(m fileMaker, partition map[string]string, dropped archive.Ledgers) *rewrite {
	a, d := m.writer.config.Archive, m.writer.table.Snapshot().Definition()
	r := &rewrite{fileMaker: m, dropped: dropped, output: m.in(partition)}
	if a.Plain == nil {
		r.page = column.NewBatch(archive.RowSchema(d.Schema))
	} else {
		r.page = column.NewBatch(d.Schema.Without(d.PartitionColumns...))
	}
	for leaf := range r.page.Buffers {
		r.leaves = append(r.leaves, leaf)
	}
	return r
}

// read visits all of a file, which must have that many rows unless that is negative.
func (r *rewrite) read(name string, size, rows int64, visit func(*column.Batch) error) error {
	from := storedFile{r.writer.config.Archive.Store, name, r.slot}
	file, err := parquet.Open(r.ctx, from, size)
	if err == nil && rows >= 0 && file.Rows() != rows {
		err = fmt.Errorf("%w: it has %d rows, and the table says %d", parquet.ErrDamaged, file.Rows(), rows)
	}
	if err == nil && file.Rows() > 0 {
		err = file.Read(r.ctx, r.page.Schema, []parquet.Span{{End: file.Rows()}}, func(batch *column.Batch) error {
			r.slot.Yield()
			return visit(batch)
		})
	}
	if err != nil {
		return fmt.Errorf("copy %s: %w", from.store.URL(name), err)
	}
	return nil
}

func (r *rewrite) take(batch *column.Batch) error {
	r.kept = r.kept[:0]
	if r.dropped != (archive.Ledgers{}) {
		row := int32(0)
		for at := range archive.Positions(batch) {
			if !r.dropped.Holds(at.Ledger) {
				r.kept = append(r.kept, row)
			}
			row++
		}
		batch.Index().Gather(r.page, r.leaves, r.kept)
	} else {
		r.page.Append(batch)
	}
	if fillsPages(r.page, r.page.Size()) {
		return r.flush()
	}
	return nil
}

func (r *rewrite) flush() error {
	if r.page.Rows == 0 {
		return nil
	}
	defer r.page.Reset()
	r.written.Add(r.page)
	return r.output.write(r.page)
}

func (r *rewrite) check(copied table.NewFile) error {
	var stored column.Digest
	err := r.read(copied.Path, copied.Size, copied.Rows, func(batch *column.Batch) error { stored.Add(batch); return nil })
	if err == nil && !stored.Equal(&r.written) {
		err = fmt.Errorf("%s does not read back as it was written, so it is not used; check the store and this machine's memory",
			r.writer.config.Archive.Store.URL(copied.Path))
	}
	return err
}

// storedFile reads a data file, and lends its slot out meanwhile.
type storedFile struct {
	store store.Store
	name  string
	slot  *slots.Slot
}

func (s storedFile) ReadAt(ctx context.Context, p []byte, offset int64) error {
	return s.slot.Await(func() error { return store.ReadAt(ctx, s.store, s.name, p, offset) })
}
