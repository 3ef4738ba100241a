//go:build e2e && slow

package testbed

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type produceFunc func(Producer, ...Message) ([]Sent, error)

func TestClients(t *testing.T) {
	b := NewBroker(t, BrokerOptions{Transactions: true, Config: map[string]string{
		"brokerEntryMetadataInterceptors": "org.apache.pulsar.common.intercept.AppendIndexMetadataInterceptor," +
			"org.apache.pulsar.common.intercept.AppendBrokerTimestampMetadataInterceptor",
		"exposingBrokerEntryMetadataToClientEnabled": "true",
	}})
	for name, produce := range map[string]produceFunc{"Java": b.ProduceJava, "Python": b.ProducePython} {
		t.Run(name+" sends metadata", func(t *testing.T) { sendsMetadata(t, b, produce) })
		t.Run(name+" reports ids on partitions", func(t *testing.T) { reportsIDs(t, b, produce) })
	}
	t.Run("clients encode values", func(t *testing.T) { encodeValues(t, b) })
	t.Run("chunks and encryption", func(t *testing.T) { chunksAndEncryption(t, b) })
	t.Run("transactions", func(t *testing.T) { transactions(t, b) })
	t.Run("seeks", func(t *testing.T) { seeks(t, b) })
}

func newTopic(t *testing.T, b *Broker, partitions int) string {
	t.Helper()
	namespace, err := b.NewNamespace()
	Check(t, err)
	Check(t, b.CreateTopic(namespace+"/t", partitions))
	return namespace + "/t"
}

// wantReceived checks that a consumer gets what was sent, in each partition's order.
func wantReceived(t *testing.T, b *Broker, consumer Consumer, sent []Sent) []Received {
	t.Helper()
	received, err := b.ConsumeJava(consumer, len(sent))
	Check(t, err)
	var got []Sent
	for _, r := range received {
		got = append(got, Sent{r.ID, r.Payload})
	}
	byPartition := func(a, b Sent) int { return cmp.Compare(a.ID.Partition, b.ID.Partition) }
	got, sent = slices.SortedStableFunc(slices.Values(got), byPartition), slices.SortedStableFunc(slices.Values(sent), byPartition)
	if !reflect.DeepEqual(got, sent) {
		t.Fatalf("%+v received\n%.2000s, want\n%.2000s", consumer, fmt.Sprint(got), fmt.Sprint(sent))
	}
	return received
}

func numbered(count int) []Message {
	messages := make([]Message, count)
	for i := range messages {
		messages[i] = Message{Payload: fmt.Appendf(nil, "message %d", i), Key: new(fmt.Sprint(i)), Flush: i%5 == 4}
	}
	return messages
}

func sendsMetadata(t *testing.T, b *Broker, produce produceFunc) {
	topic := newTopic(t, b, 0)
	full := Message{
		Value: "é", Key: new("k"), OrderingKey: []byte("o"), Properties: map[string]string{"a": "b"},
		EventTime: 5, SequenceID: new(int64(70)),
	}
	sent, err := produce(Producer{Topic: topic, Name: "p", Schema: Schema{Type: "STRING"}}, full, Message{Null: true}, Message{})
	Check(t, err)
	got := wantReceived(t, b, Consumer{Topic: topic}, sent)
	want := Received{
		ID: sent[0].ID, Payload: []byte("é"), Key: full.Key, OrderingKey: full.OrderingKey, Properties: full.Properties,
		PublishTime: got[0].PublishTime, EventTime: 5, Producer: "p", SequenceID: 70, SchemaVersion: new(int64(0)),
		Index: new(int64(0)), BrokerPublishTime: got[0].BrokerPublishTime,
	}
	if !reflect.DeepEqual(got[0], want) || want.PublishTime == 0 || want.BrokerPublishTime == nil {
		t.Errorf("got %+v, want %+v with times", got[0], want)
	}
	if got[1].Payload != nil || got[2].Payload == nil {
		t.Errorf("null and empty arrived as %#v and %#v", got[1].Payload, got[2].Payload)
	}
}

func reportsIDs(t *testing.T, b *Broker, produce produceFunc) {
	topic := newTopic(t, b, 2)
	var all []Sent
	for _, codec := range []string{"", "LZ4", "ZLIB", "ZSTD", "SNAPPY"} {
		for _, batching := range []bool{false, true} {
			sent, err := produce(Producer{Topic: topic, Batching: batching, Compression: codec}, numbered(12)...)
			Check(t, err)
			if batched := slices.ContainsFunc(sent, func(s Sent) bool { return s.ID.BatchIndex > 0 }); batched != batching {
				t.Errorf("batching %v gave %v", batching, sent)
			}
			id := sent[0].ID
			response, err := http.Get(fmt.Sprintf("%s/admin/v2/%s-partition-%d/ledger/%d/entry/%d",
				b.WebURL, TopicPath(topic), id.Partition, id.Ledger, id.Entry))
			Check(t, err)
			Check(t, response.Body.Close())
			if stored := response.Header.Get("X-Pulsar-compression"); cmp.Or(stored, "NONE") != cmp.Or(codec, "NONE") {
				t.Errorf("codec %q, batching %v: stored as %q", codec, batching, stored)
			}
			all = append(all, sent...)
		}
	}
	wantReceived(t, b, Consumer{Topic: topic}, all)
}

func encodeValues(t *testing.T, b *Broker) {
	record := Schema{Type: "AVRO", Definition: `{"type":"record","name":"R","fields":[{"name":"n","type":["null","long"]}]}`}
	pojo := json.RawMessage(`{"id":1,"amount":"1.25","at":"1970-01-01T00:00:01Z","day":"1970-01-03","tags":["x"]}`)
	for _, c := range []struct {
		produce produceFunc
		schema  Schema
		value   any
		hex     string
	}{
		{b.ProduceJava, Schema{Type: "BOOLEAN"}, false, "00"},
		{b.ProduceJava, Schema{Type: "INT8"}, -1, "ff"},
		{b.ProduceJava, Schema{Type: "INT16"}, 1, "0001"},
		{b.ProduceJava, Schema{Type: "INT32"}, 0, "00000000"},
		{b.ProduceJava, Schema{Type: "INT64"}, int64(1<<63 - 1), "7fffffffffffffff"},
		{b.ProduceJava, Schema{Type: "FLOAT"}, "NaN", "7fc00000"},
		{b.ProduceJava, Schema{Type: "DOUBLE"}, 1, "3ff0000000000000"},
		{b.ProduceJava, Schema{Type: "DATE"}, 1, "0000000000000001"},
		{b.ProduceJava, Schema{Type: "TIME"}, 2, "0000000000000002"},
		{b.ProduceJava, Schema{Type: "TIMESTAMP"}, 3, "0000000000000003"},
		{b.ProduceJava, Schema{Type: "INSTANT"}, "1970-01-01T00:00:01.000000002Z", "000000000000000100000002"},
		{b.ProduceJava, Schema{Type: "LOCAL_DATE"}, "1970-01-02", "0000000000000001"},
		{b.ProduceJava, Schema{Type: "LOCAL_TIME"}, "00:00:00.000000002", "0000000000000002"},
		{b.ProduceJava, Schema{Type: "LOCAL_DATE_TIME"}, "1970-01-02T00:00:00.000000002", "00000000000000010000000000000002"},
		{b.ProduceJava, Schema{Type: "STRING", Properties: map[string]string{"__charset": "UTF-16BE"}}, "a", "0061"},
		{b.ProduceJava, record, Row{"n": Row{"long": 2}}, "0204"},
		{b.ProduceJava, Schema{Type: "AVRO"}, pojo, "02027d02d00f000000020400020000000000000000020202780000"},
		{b.ProducePython, record, Row{"n": 2}, "0204"},
	} {
		topic := newTopic(t, b, 0)
		sent, err := c.produce(Producer{Topic: topic, Schema: c.schema}, Message{Value: c.value})
		Check(t, err)
		if got := hex.EncodeToString(sent[0].Payload); got != c.hex {
			t.Errorf("%s %v was sent as %s, want %s", c.schema.Type, c.value, got, c.hex)
		}
		stored, err := b.Admin(http.MethodGet, "schemas/"+topic+"/schema", nil)
		if err != nil || !strings.Contains(string(stored), `"type":"`+c.schema.Type+`"`) {
			t.Errorf("the schema of a %s topic is %s (%v)", c.schema.Type, stored, err)
		}
	}
}

func chunksAndEncryption(t *testing.T, b *Broker) {
	topic := newTopic(t, b, 0)
	secret := Message{Payload: bytes.Repeat([]byte("secret"), 1000), KeyBytes: []byte{0xff}}
	sent, err := b.ProduceJava(Producer{Topic: topic, ChunkSize: 2000, Encrypt: true}, secret)
	Check(t, err)
	if sent[0].ID.Entry < 2 {
		t.Errorf("the last chunk is %+v, want several entries", sent[0].ID)
	}
	stored, err := b.Admin(http.MethodGet, fmt.Sprintf("%s/ledger/%d/entry/0", TopicPath(topic), sent[0].ID.Ledger), nil)
	if err != nil || bytes.Contains(stored, []byte("secret")) {
		t.Errorf("stored in the clear (%v)", err)
	}
	if got := wantReceived(t, b, Consumer{Topic: topic, Decrypt: true}, sent); !bytes.Equal(got[0].KeyBytes, secret.KeyBytes) {
		t.Errorf("key bytes %x, want %x", got[0].KeyBytes, secret.KeyBytes)
	}
}

func transactions(t *testing.T, b *Broker) {
	topic := newTopic(t, b, 0)
	sent := map[Transaction][]Sent{}
	for range 2 {
		transaction, err := b.Begin()
		Check(t, err)
		sent[transaction], err = b.ProduceJava(Producer{Topic: topic, Batching: true, Transaction: transaction}, numbered(7)...)
		Check(t, err)
	}
	if _, err := b.ConsumeJava(Consumer{Topic: topic, Timeout: time.Second}, 1); err == nil {
		t.Error("received a message of an open transaction")
	}
	open := slices.Collect(maps.Keys(sent))
	Check(t, open[0].Abort())
	Check(t, open[1].Commit())
	wantReceived(t, b, Consumer{Topic: topic}, sent[open[1]])
}

func seeks(t *testing.T, b *Broker) {
	topic := newTopic(t, b, 0)
	early, err := b.ProduceJava(Producer{Topic: topic, Batching: true}, numbered(10)...)
	Check(t, err)
	between := time.Now().UnixMilli() + 1
	time.Sleep(5 * time.Millisecond)
	late, err := b.ProduceJava(Producer{Topic: topic}, numbered(3)...)
	Check(t, err)
	all := slices.Concat(early, late)
	for _, subscription := range []string{"", "s"} {
		wantReceived(t, b, Consumer{Topic: topic, Subscription: subscription, SeekID: &all[7].ID}, all[7:])
		wantReceived(t, b, Consumer{Topic: topic, Subscription: subscription, SeekID: &all[11].ID}, all[11:])
		wantReceived(t, b, Consumer{Topic: topic, Subscription: subscription, SeekTime: between}, late)
	}
	keyShared := Consumer{Topic: topic, Subscription: "shared", Type: "Key_Shared"}
	wantReceived(t, b, keyShared, all)
	wantReceived(t, b, keyShared, nil)
}
