package entry

import "google.golang.org/protobuf/encoding/protowire"

// maxFields bounds the memory that scanning one metadata message takes. Only
// properties repeat, and no real message has this many.
const maxFields = 1 << 20

// field locates one protobuf field. It holds offsets, not slices, so that
// filling it costs the garbage collector nothing.
type field struct {
	value            uint64 // of a varint
	start, body, end int32
	number           protowire.Number
	wire             protowire.Type
	minimal          bool // its varints have no padding
}

func (f *field) raw(message []byte) []byte   { return message[f.start:f.end] }
func (f *field) bytes(message []byte) []byte { return message[f.body:f.end] }

// scanFields appends the fields of a protobuf message, or reports false.
func scanFields(fields []field, message []byte) ([]field, bool) {
	for at := 0; at < len(message); {
		if len(fields) == maxFields {
			return fields, false
		}
		fields = append(fields, field{})
		f := &fields[len(fields)-1]
		if !f.scan(message, at) {
			return fields, false
		}
		at = int(f.end)
	}
	return fields, true
}

func (f *field) scan(message []byte, at int) bool {
	f.start = int32(at)
	tag, at, minimalTag := varint(message, at)
	f.number, f.wire = protowire.DecodeTag(tag)
	if at < 0 || f.number < 1 {
		return false
	}
	size := 0
	switch f.wire {
	case protowire.VarintType:
		f.value, at, f.minimal = varint(message, at)
	case protowire.BytesType:
		var length uint64
		length, at, f.minimal = varint(message, at)
		size = int(min(length, uint64(len(message))))
	default:
		size = protowire.ConsumeFieldValue(f.number, f.wire, message[at:])
	}
	f.minimal = f.minimal && minimalTag
	f.body, f.end = int32(at), int32(at+size)
	return at >= 0 && size >= 0 && at+size <= len(message)
}

// varint reads the varint at data[at:]. next is negative if there is none.
func varint(data []byte, at int) (value uint64, next int, minimal bool) {
	if at < len(data) && data[at] < 0x80 {
		return uint64(data[at]), at + 1, true
	}
	value, n := protowire.ConsumeVarint(data[at:])
	if n < 0 {
		return 0, -1, false
	}
	return value, at + n, data[at+n-1] != 0
}
