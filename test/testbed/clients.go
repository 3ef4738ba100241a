package testbed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"
)

var (
	pythonClient = pythonWorker("produce")
	javaClient   = &worker{name: "java", command: func() (*exec.Cmd, error) {
		classpath, err := CompileJava(Root("test", "clients", "java"))
		return exec.Command("java", append(QuickJVM(), "-Xmx1g", "-cp", classpath, "Main")...), err
	}}
)

// MessageID is a message's id, with -1 for no batch and for no partition. A
// chunked message has the id of its last chunk.
type MessageID struct {
	Ledger     int64 `json:"ledger"`
	Entry      int64 `json:"entry"`
	BatchIndex int   `json:"batchIndex"`
	Partition  int   `json:"partition"`
}

// Schema is a Pulsar schema. The zero value is none.
type Schema struct {
	// Type is a name from Java's SchemaType, such as AVRO, STRING or LOCAL_DATE.
	Type string
	// Definition may be empty for AVRO from Java, which then derives one from
	// the class in test/clients/java/Pojo.java.
	Definition string
	Properties map[string]string
}

// MarshalJSON sends the definition as bytes, since KEY_VALUE's is not text.
func (s Schema) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{
		"type": cmp.Or(s.Type, "BYTES"), "definition": []byte(s.Definition), "properties": s.Properties,
	})
}

// Message is a message to send.
type Message struct {
	// Payload is sent as it is, valid under the schema or not.
	Payload []byte `json:"payload,omitempty"`
	// Value, if not nil, is encoded by the client's own schema class in place of
	// Payload. Java takes Avro's JSON encoding for a definition, plain JSON for
	// its Pojo, milliseconds for DATE, TIME and TIMESTAMP, and ISO 8601 for the
	// other times. Python takes plain JSON, for every schema.
	Value any `json:"value,omitempty"`
	// Null sends a null value.
	Null bool `json:"null,omitempty"`

	Key         *string           `json:"key,omitempty"`
	KeyBytes    []byte            `json:"keyBytes,omitzero"` // Java only
	OrderingKey []byte            `json:"orderingKey,omitzero"`
	Properties  map[string]string `json:"properties,omitempty"`
	// EventTime is in milliseconds since 1970.
	EventTime    int64         `json:"eventTime,omitempty"`
	SequenceID   *int64        `json:"sequenceId,omitempty"`
	DeliverAfter time.Duration `json:"deliverAfterNanos,omitempty"`
	// Flush ends the batch after this message.
	Flush bool `json:"flush,omitempty"`
}

// Producer describes a producer that lasts for one call.
type Producer struct {
	Topic  string `json:"topic"`
	Name   string `json:"name,omitempty"`
	Schema Schema `json:"schema"`
	// Batching ends a batch only at Message.Flush, at the end of the call, or
	// at the client's limits of 1,000 messages and 128 KiB.
	Batching bool `json:"batching"`
	// Compression is LZ4, ZLIB, ZSTD, SNAPPY or empty. Java compresses even
	// the small messages that it would by default leave alone.
	Compression string `json:"compression,omitempty"`

	// The rest is for Java only.

	// ChunkSize, if set, splits larger messages. It excludes Batching.
	ChunkSize int `json:"chunkSize,omitempty"`
	// Encrypt uses a key that the JVM generates, and that Consumer.Decrypt shares.
	Encrypt     bool        `json:"encrypt,omitempty"`
	Transaction Transaction `json:"transaction,omitempty"`
}

// Sent is what a client sent for one Message. Payload is nil for a null value.
type Sent struct {
	ID      MessageID
	Payload []byte
}

// ProduceJava sends messages with Pulsar's Java client, and returns once the
// broker has stored them all.
func (b *Broker) ProduceJava(producer Producer, messages ...Message) ([]Sent, error) {
	return b.produce(javaClient, producer, messages)
}

// ProducePython is ProduceJava with Pulsar's Python client, whose schemas here
// are none, STRING, AVRO, and JSON of the class Reading in produce.py.
func (b *Broker) ProducePython(producer Producer, messages ...Message) ([]Sent, error) {
	return b.produce(pythonClient, producer, messages)
}

func (b *Broker) produce(client *worker, producer Producer, messages []Message) (sent []Sent, err error) {
	arguments := map[string]any{"url": b.ServiceURL, "producer": producer, "messages": append([]Message{}, messages...)}
	err = client.call("produce", arguments, &sent)
	return sent, err
}

// Transaction is a transaction of the Java client. It stays open until Commit
// or Abort, for up to an hour.
type Transaction string

// Begin opens a transaction. It needs BrokerOptions.Transactions.
func (b *Broker) Begin() (t Transaction, err error) {
	err = javaClient.call("begin", map[string]any{"url": b.ServiceURL}, &t)
	return t, err
}

// ID returns the broker's id of the transaction, high half first.
func (t Transaction) ID() (id [2]uint64) {
	_, _ = fmt.Sscanf(string(t), "%d:%d", &id[0], &id[1]) // as Transactions.java names it
	return id
}

// Commit makes the transaction's messages visible.
func (t Transaction) Commit() error {
	return javaClient.call("commit", map[string]any{"transaction": t}, nil)
}

// Abort hides the transaction's messages for good.
func (t Transaction) Abort() error {
	return javaClient.call("abort", map[string]any{"transaction": t}, nil)
}

// Consumer describes a reader or consumer that lasts for one call, and starts
// at the earliest message.
type Consumer struct {
	Topic string `json:"topic"`
	// Subscription names a durable subscription, on which every message received
	// is acknowledged. Without one, a Reader reads.
	Subscription string `json:"subscription,omitempty"`
	// Type is Exclusive (the default), Failover, Shared or Key_Shared.
	Type string `json:"type,omitempty"`
	// SeekID is inclusive, and needs Topic to name one partition.
	SeekID *MessageID `json:"seekId,omitempty"`
	// SeekTime is in milliseconds since 1970.
	SeekTime int64 `json:"seekTime,omitempty"`
	Decrypt  bool  `json:"decrypt,omitempty"`
	// Stop ends the call with the last message expected, on a topic that does not fall silent.
	Stop bool `json:"stop,omitempty"`
	// Timeout bounds the wait for the messages expected; the default is Patience.
	Timeout time.Duration `json:"timeoutNanos"`
}

// Received is a message as the Java client gave it. Times are in milliseconds
// since 1970, and nil stands for what the message lacks.
type Received struct {
	ID MessageID
	// Payload is nil for a null value, and empty but not nil for an empty one.
	Payload []byte
	// Key is in base64 if it was sent as bytes, which KeyBytes then holds.
	Key                      *string
	KeyBytes, OrderingKey    []byte
	Properties               map[string]string
	PublishTime, EventTime   int64
	Producer                 string
	SequenceID               int64
	SchemaVersion            *int64
	Index, BrokerPublishTime *int64
}

// ConsumeJava receives messages with Pulsar's Java client. It fails if fewer
// than expected arrive, and goes on until the topic falls briefly silent, so
// that the caller sees any surplus.
func (b *Broker) ConsumeJava(consumer Consumer, expected int) (received []Received, err error) {
	consumer.Timeout = cmp.Or(consumer.Timeout, Patience)
	err = javaClient.call("consume", map[string]any{"url": b.ServiceURL, "consumer": consumer, "expected": expected}, &received)
	return received, err
}
