package workload

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

func TestProtobufsLibraryMakesTheProtobufOrdersOfTheJSONOrders(t *testing.T) {
	asJSON, asProtobuf, descriptor := JSONOrders(), ProtobufOrders(), orderMessage()
	for i := range 2000 {
		_, text := asJSON.Message(i)
		message := dynamicpb.NewMessage(descriptor)
		if err := protojson.Unmarshal(text, message); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		want, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		if _, got := asProtobuf.Message(i); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s is %x, want %x (%v)", text, got, want, err)
		}
	}
}
