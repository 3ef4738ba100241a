package workload

import (
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

//go:embed orders.txtpb
var ordersDescriptor []byte

// ProtobufOrders is Orders as proto3 messages, under a PROTOBUF_NATIVE schema.
func ProtobufOrders() Workload {
	schema := pulsar.NewProtoNativeSchemaWithMessage(dynamicpb.NewMessage(orderMessage()), nil)
	return ordersAs("protobuf-orders", pulsar.ProtoNative, schema.Schema, orderProtobuf)
}

func orderMessage() protoreflect.MessageDescriptor {
	var described descriptorpb.FileDescriptorProto
	var file protoreflect.FileDescriptor
	err := prototext.Unmarshal(ordersDescriptor, &described)
	if err == nil {
		file, err = protodesc.NewFile(&described, nil)
	}
	if err != nil {
		panic(fmt.Sprintf("orders.txtpb is invalid: %v", err))
	}
	return file.Messages().ByName("Order")
}

// orderProtobuf writes what generated code would, far faster than a dynamic message.
func orderProtobuf(o *Order) []byte {
	m := make(fields, 0, 320).
		varint(1, o.OrderID).varint(2, o.CustomerID).varint(3, o.Time.UnixMilli()).
		varint(4, int64(slices.Index(statuses, o.Status))).
		text(5, o.Country).text(6, o.SKU).varint(7, int64(o.Quantity))
	if o.Price != 0 {
		m = m.double(8, o.Price)
	}
	if o.Discount != nil {
		m = m.double(9, *o.Discount)
	}
	if o.Note != nil {
		m = m.text(10, *o.Note)
	}
	address := make(fields, 0, 64).text(1, o.Address.Street).text(2, o.Address.City).text(3, o.Address.Zip)
	m = m.text(11, o.TraceID).text(12, string(address))
	for _, tag := range o.Tags {
		m = m.text(13, tag)
	}
	return m
}

// fields is a Protobuf message being written.
type fields []byte

// varint leaves out a zero, as proto3 does.
func (f fields) varint(number protowire.Number, value int64) fields {
	if value == 0 {
		return f
	}
	return protowire.AppendVarint(protowire.AppendTag(f, number, protowire.VarintType), uint64(value))
}

func (f fields) double(number protowire.Number, value float64) fields {
	return protowire.AppendFixed64(protowire.AppendTag(f, number, protowire.Fixed64Type), math.Float64bits(value))
}

func (f fields) text(number protowire.Number, value string) fields {
	return protowire.AppendString(protowire.AppendTag(f, number, protowire.BytesType), value)
}
