package entry

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestTheOnePassOverUsualMetadataAgreesWithTheFullOne(t *testing.T) {
	values := []string{"", "\x00", "\x01", "\x02", "\x01k", "\x01\xff", "\x80\x00", "\xac\x02", "\x80\x80\x80\x80\x08", "\xff\xff\xff\xff\xff\xff\xff\xff\x7f"}
	random, usual := rand.New(rand.NewPCG(1, 2)), 0
	for range 200_000 {
		var metadata []byte
		for _, tag := range []byte{keyTag, payloadSizeTag, payloadSizeTag, singleCompactedOut << 3, eventTimeTag, keyIsBase64Tag, sequenceIDTag} {
			if random.IntN(2) == 0 {
				metadata = append(append(metadata, tag), values[random.IntN(len(values))]...)
			}
		}
		var got, want Message
		template, size := got.readUsual(nil, metadata)
		if size < 0 {
			continue
		}
		usual++
		fields, ok := scanFields(nil, metadata)
		frame := want.read(&singleRoles, metadata, fields)
		if !ok || frame != (framing{payloadSize: size}) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%x gives %+v with %d bytes, and in full %+v with %+v", metadata, got, size, want, frame)
		}
		want.Payload = make([]byte, size)
		if full := appendTemplate(nil, &want, &singleRoles, metadata, fields); !bytes.Equal(template, full) {
			t.Fatalf("%x gives the template %x, and in full %x", metadata, template, full)
		}
	}
	if usual < 1000 {
		t.Errorf("only %d were usual", usual)
	}
}
