// Package encoding implements Parquet's integer encodings: bit packing, the
// hybrid of run lengths and bit packing, and DELTA_BINARY_PACKED.
package encoding

import (
	"encoding/binary"
	"slices"
)

// AppendPacked appends values of width bits each, lowest bit first, and pads
// them with zeros to a multiple of eight values. The width is at most 56.
func AppendPacked[T uint8 | uint32 | int64](out []byte, values []T, width int) []byte {
	start, size := len(out), (len(values)+7)/8*width
	out = slices.Grow(out, size+8)
	room := out[start : start+size+8]
	var word uint64
	at, used := 0, uint(0)
	for _, v := range values {
		word |= uint64(v) << (used & 63)
		if used += uint(width); used >= 64 {
			binary.LittleEndian.PutUint64(room[at:], word)
			at, used = at+8, used-64
			word = uint64(v) >> ((uint(width) - used) & 63)
		}
	}
	clear(room[at:])
	binary.LittleEndian.PutUint64(room[at:], word)
	return out[:start+size]
}
