package encoding

import "encoding/binary"

// minRun is the shortest run that is worth interrupting packed values for.
const minRun = 24

// AppendRun appends count copies of a value in the hybrid encoding.
func AppendRun(out []byte, value uint32, count, width int) []byte {
	out = binary.AppendUvarint(out, uint64(count)<<1)
	for ; width > 0; width -= 8 {
		out, value = append(out, byte(value)), value>>8
	}
	return out
}

// AppendHybrid appends values of width bits in the hybrid encoding.
func AppendHybrid[T uint8 | uint32](out []byte, values []T, width int) []byte {
	// Packed values come in groups of eight, so a run can start only there.
	for at := 0; at+minRun <= len(values); {
		first, end := values[at], at+1
		if first^values[at+7]|(first^values[at+15])|(first^values[at+minRun-1]) == 0 {
			for end < len(values) && values[end] == first {
				end++
			}
		}
		if end-at < minRun {
			at += 8
			continue
		}
		out = AppendRun(appendGroups(out, values[:at], width), uint32(first), end-at, width)
		values, at = values[end:], 0
	}
	return appendGroups(out, values, width)
}

func appendGroups[T uint8 | uint32](out []byte, values []T, width int) []byte {
	if len(values) == 0 {
		return out
	}
	out = binary.AppendUvarint(out, uint64(len(values)+7)/8<<1|1)
	return AppendPacked(out, values, width)
}
