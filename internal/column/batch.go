package column

import "slices"

// Buffer holds one leaf's share of some rows. Each slot has a definition
// level, and a repetition level if the leaf is inside a list or map. Only the
// slots at MaxDef have a value.
type Buffer struct {
	Def, Rep []uint8
	Words    []int64
	Bytes    []byte
	Ends     []uint32 // value i is Bytes[Ends[i-1]:Ends[i]]
	Leaf
}

// AppendNull adds a slot without a value, defined up to def.
func (b *Buffer) AppendNull(def, rep uint8) {
	b.Def = append(b.Def, def)
	if b.MaxRep > 0 {
		b.Rep = append(b.Rep, rep)
	}
}

// AppendWord adds a fixed-width value.
func (b *Buffer) AppendWord(value int64, rep uint8) {
	b.AppendNull(b.MaxDef, rep)
	b.Words = append(b.Words, value)
}

// AppendBytes adds a copy of a variable-width value.
func (b *Buffer) AppendBytes(value []byte, rep uint8) {
	b.AppendNull(b.MaxDef, rep)
	b.Bytes = append(b.Bytes, value...)
	b.Ends = append(b.Ends, uint32(len(b.Bytes)))
}

// Value returns variable-width value i, which aliases the buffer.
func (b *Buffer) Value(i int) []byte {
	if i == 0 {
		return b.Bytes[:b.Ends[0]]
	}
	return b.Bytes[b.Ends[i-1]:b.Ends[i]]
}

// Truncate keeps the first rows rows, and drops any part of a later one.
func (b *Buffer) Truncate(rows int) {
	slots := min(rows, len(b.Def))
	if b.MaxRep > 0 {
		slots = 0
		for started := 0; slots < len(b.Rep); slots++ {
			if b.Rep[slots] == 0 {
				if started++; started > rows {
					break
				}
			}
		}
		b.Rep = b.Rep[:slots]
	}
	dropped := 0
	for _, def := range b.Def[slots:] {
		if def == b.MaxDef {
			dropped++
		}
	}
	b.Def = b.Def[:slots]
	if b.Kind.InWords() {
		b.Words = b.Words[:len(b.Words)-dropped]
		return
	}
	b.Ends = b.Ends[:len(b.Ends)-dropped]
	b.Bytes = b.Bytes[:0]
	if n := len(b.Ends); n > 0 {
		b.Bytes = b.Bytes[:b.Ends[n-1]]
	}
}

// Batch is some rows of a schema. Whoever appends a row gives every buffer at
// least one slot, and then counts the row in Rows.
type Batch struct {
	Schema  Schema
	Buffers []Buffer // in the order of Schema.Leaves
	Rows    int
}

// NewBatch returns an empty batch.
func NewBatch(schema Schema) *Batch { return new(Batch).Reshape(schema) }

// Reshape empties the batch and gives it another schema. It keeps its memory.
func (b *Batch) Reshape(schema Schema) *Batch {
	leaves := schema.Leaves()
	b.Schema, b.Buffers = schema, slices.Grow(b.Buffers[:0], len(leaves))[:len(leaves)]
	for i, leaf := range leaves {
		b.Buffers[i].Leaf = leaf
	}
	b.Reset()
	return b
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	for i := range b.Buffers {
		buf := &b.Buffers[i]
		buf.Def, buf.Rep, buf.Words = buf.Def[:0], buf.Rep[:0], buf.Words[:0]
		buf.Bytes, buf.Ends = buf.Bytes[:0], buf.Ends[:0]
	}
	b.Rows = 0
}

// Truncate keeps the first rows rows. It also drops a row that was only partly
// appended, so Truncate(b.Rows) undoes a failed append.
func (b *Batch) Truncate(rows int) {
	for i := range b.Buffers {
		b.Buffers[i].Truncate(rows)
	}
	b.Rows = rows
}

// Size is the number of bytes that the rows take in the buffers.
func (b *Batch) Size() int {
	size := 0
	for i := range b.Buffers {
		buf := &b.Buffers[i]
		size += len(buf.Def) + len(buf.Rep) + 8*len(buf.Words) + len(buf.Bytes) + 4*len(buf.Ends)
	}
	return size
}
