package entry

import "encoding/binary"

// Packer turns plain bodies into stored entries. The zero value is ready, for
// one goroutine at a time.
type Packer struct {
	codecs codecs
	entry  Entry
	packed []byte
}

// Pack returns the entry that has the given plain body, compressed with the codec
// that its metadata names, under a checksum if it should have one. It is valid
// until the next call.
func (p *Packer) Pack(plainBody []byte, withChecksum bool) ([]byte, error) {
	e, dst := &p.entry, p.packed[:0]
	if err := e.Parse(plainBody); err != nil {
		return dst, err
	}
	if withChecksum {
		dst = append(binary.BigEndian.AppendUint16(dst, magicChecksum), 0, 0, 0, 0)
	}
	start := len(dst)
	if e.Encrypted || e.Compression == Uncompressed {
		dst = append(dst, plainBody...)
	} else {
		var err error
		dst = append(dst, plainBody[:4+len(e.Metadata)]...)
		if dst, err = p.codecs.appendCompressed(dst, e.Compression, e.Payload); err != nil {
			return dst, err
		}
	}
	if withChecksum {
		binary.BigEndian.PutUint32(dst[start-4:], Checksum(dst[start:]))
	}
	p.packed = dst
	return dst, nil
}
