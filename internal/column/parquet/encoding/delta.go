package encoding

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// The block shape that parquet-java writes, and so every reader is tested on.
const (
	deltaBlock      = 128
	deltaMiniblocks = 4
	deltaMiniblock  = deltaBlock / deltaMiniblocks
)

// AppendDelta appends values as DELTA_BINARY_PACKED. There must be at least
// one, and the greatest less the least must fit in 55 bits.
func AppendDelta(out []byte, values []int64) []byte {
	out = binary.AppendUvarint(out, deltaBlock)
	out = binary.AppendUvarint(out, deltaMiniblocks)
	out = binary.AppendUvarint(out, uint64(len(values)))
	out = binary.AppendVarint(out, values[0])
	var deltas [deltaBlock]int64
	for len(values) > 1 {
		count := min(len(values)-1, deltaBlock)
		previous, least, greatest := values[0], int64(math.MaxInt64), int64(math.MinInt64)
		for i, v := range values[1 : count+1] {
			delta := v - previous
			deltas[i&(deltaBlock-1)], previous = delta, v
			least, greatest = min(least, delta), max(greatest, delta)
		}
		values = values[count:]
		out = append(binary.AppendVarint(out, least), 0, 0, 0, 0)
		if least != greatest {
			out = appendMiniblocks(out, &deltas, count, least)
		}
	}
	return out
}

// appendMiniblocks packs count deltas, and fills in the widths that end out.
func appendMiniblocks(out []byte, deltas *[deltaBlock]int64, count int, least int64) []byte {
	for i := count; i < deltaBlock; i++ {
		deltas[i] = least
	}
	widths := len(out) - deltaMiniblocks
	for m := range deltaMiniblocks {
		miniblock := deltas[m*deltaMiniblock:][:deltaMiniblock]
		var union int64
		for i := range miniblock {
			miniblock[i] -= least
			union |= miniblock[i]
		}
		if width := bits.Len64(uint64(union)); width > 0 {
			out[widths+m] = byte(width)
			out = AppendPacked(out, miniblock, width)
		}
	}
	return out
}
