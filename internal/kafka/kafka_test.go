package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func records(values ...string) (encoded []byte) {
	for _, value := range values {
		body := (&kmsg.Record{Value: []byte(value), Headers: []kmsg.Header{{Key: "h"}}}).AppendTo(nil)[1:]
		encoded = append(binary.AppendVarint(encoded, int64(len(body))), body...)
	}
	return encoded
}

func batch(attributes int16, count int32, records []byte) []byte {
	encoded := (&kmsg.RecordBatch{Magic: 2, Attributes: attributes, NumRecords: count, Records: records, Length: int32(49 + len(records))}).AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[checksumEnd-4:], crc32.Checksum(encoded[checksumEnd:], castagnoli))
	return encoded
}

func compress(codec int16, plain []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case codecGzip:
		w = gzip.NewWriter(&out)
	case codecLZ4:
		w = lz4.NewWriter(&out)
	case codecZstd:
		w, _ = zstd.NewWriter(&out)
	case codecSnappy:
		return snappy.Encode(nil, plain)
	default:
		return plain
	}
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func (r *Reader) values(payload []byte) (values []string, err error) {
	for b, err := range r.Batches(payload) {
		if err == nil {
			r.Ending(b)
			err = r.Records(b, func(record *kmsg.Record) { values = append(values, string(record.Value)) })
		}
		if err != nil {
			return values, err
		}
	}
	return values, nil
}

func TestBatchesOfEachCodecAreReadInTurn(t *testing.T) {
	var payload []byte
	var want []string
	for codec := range int16(codecZstd + 1) {
		payload, want = append(payload, batch(codec, 2, compress(codec, records("a", "bb")))...), append(want, "a", "bb")
	}
	if got, err := new(Reader).values(payload); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestMalformedBatchesAreRefused(t *testing.T) {
	good := batch(codecNone, 1, records("a"))
	changed := func(at int) []byte { c := slices.Clone(good); c[at] ^= 3; return c }
	for name, payload := range map[string][]byte{
		"cut short":                    good[:len(good)-1],
		"an older format":              changed(magicAt),
		"a changed byte":               changed(len(good) - 1),
		"fewer records than it says":   batch(codecNone, 2, records("a")),
		"an unknown codec":             batch(5, 1, records("a")),
		"a snappy block of a gigabyte": batch(codecSnappy, 1, binary.AppendUvarint(nil, 1<<30)),
	} {
		if _, err := new(Reader).values(payload); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func FuzzBatches(f *testing.F) {
	for codec := range int16(codecZstd + 1) {
		f.Add(codec, int32(2), compress(codec, records("a", "bb")))
	}
	f.Add(int16(control), int32(1), batch(codecNone, 1, records("a")))
	var r Reader
	f.Fuzz(func(t *testing.T, attributes int16, count int32, data []byte) {
		// No mutation would get past the checksum, so the data is also put in a sound batch.
		for _, payload := range [][]byte{data, batch(attributes, count, data)} {
			if _, err := r.values(payload); err != nil && !errors.Is(err, ErrMalformed) {
				t.Fatal(err)
			}
		}
	})
}
