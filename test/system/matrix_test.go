//go:build e2e

package system

import (
	"bytes"
	"compress/zlib"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

func TestClientsReadEveryKindOfMessageAsBefore(t *testing.T) { testMatrix(t, sharedCluster(t)) }

// trial is one kind of message, on a topic of its own.
type trial struct {
	*site
	t     *testing.T
	topic string
	// before is what the Java client read from BookKeeper.
	before []testbed.Received
}

// testMatrix needs a broker that hides its entry metadata, and leaves one that exposes
// it. That takes a restart, which is dear enough to serve as the crash as well.
func testMatrix(t *testing.T, c *cluster) {
	s := c.newSite(t)
	s.start(testbed.Settings{"skipDirtyData": "true"})
	var hidden *trial
	run := func(t *testing.T, name string, try func(*trial)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			try(&trial{site: s, t: t, topic: s.namespace + "/" + name})
		})
	}
	t.Run("hidden", func(t *testing.T) {
		run(t, "codecs", func(tr *trial) { tr.codecs(); hidden = tr })
		run(t, "schemas", (*trial).schemas)
		run(t, "chunks", (*trial).chunks)
		run(t, "encryption", (*trial).encryption)
		run(t, "delays", (*trial).delays)
		run(t, "transactions", (*trial).transactions)
		run(t, "size-limit", (*trial).sizeLimit)
	})
	if t.Failed() || hidden == nil {
		return
	}

	c.config[exposeKey] = "true"
	if !t.Run("broker killed during a seal and a read loses nothing", c.crashDuringSealAndRead) {
		return
	}
	t.Run("exposed", func(t *testing.T) {
		run(t, "sealed-while-hidden", func(tr *trial) { tr.revealedMetadata(hidden) })
		run(t, "metadata", (*trial).exposedMetadata)
	})
}

func (tr *trial) send(producer testbed.Producer, messages ...testbed.Message) {
	tr.t.Helper()
	producer.Topic = tr.topic
	tr.produce(tr.t, producer, messages...)
}

// roundTrip reads the topic's messages with both clients, has BookKeeper drop them,
// and expects the same again. The Go client cannot decrypt, and gets entries whole.
func (tr *trial) roundTrip(messages, goMessages int) {
	t, reader := tr.t, testbed.Consumer{Topic: tr.topic, Decrypt: true}
	t.Helper()
	tr.before = tr.consume(t, reader, messages)
	goBefore := tr.readGo(goMessages)
	if has, err := tr.BookieHas(tr.before[0].ID.Ledger); !has {
		t.Fatalf("the bookie lacks the ledger before it is offloaded (%v)", err)
	}
	testbed.Check(t, tr.Offload(tr.topic))

	tr.expect(t, reader, tr.before)
	same(t, tr.readGo(goMessages), goBefore)
	if !tr.saw("entries") {
		t.Fatal("the daemon served no entries")
	}
	tr.expectRows(t, tr.topic, messages)
}

func (tr *trial) saw(route string) bool {
	return slices.ContainsFunc(tr.called(answered(route, "ok")), func(c call) bool { return c.topic == tr.topic })
}

// readGo returns every field that the Go client shows of each message.
func (tr *trial) readGo(count int) (messages [][]any) {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: tr.ServiceURL, Logger: log.DefaultNopLogger(), OperationTimeout: testbed.Patience})
	testbed.Check(tr.t, err)
	defer client.Close()
	reader, err := client.CreateReader(pulsar.ReaderOptions{
		Topic: tr.topic, StartMessageID: pulsar.EarliestMessageID(),
		Decryption: &pulsar.MessageDecryptionInfo{ConsumerCryptoFailureAction: crypto.ConsumerCryptoFailureActionConsume},
	})
	testbed.Check(tr.t, err)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(tr.t.Context(), testbed.Patience)
	defer cancel()
	for range count {
		m, err := reader.Next(ctx)
		if err != nil {
			tr.t.Fatalf("the Go client got %d of %d messages: %v", len(messages), count, err)
		}
		messages = append(messages, []any{
			m.ID().LedgerID(), m.ID().EntryID(), m.ID().BatchIdx(), m.Key(), m.OrderingKey(), m.Properties(), m.PublishTime(), m.EventTime(),
			m.ProducerName(), m.SchemaVersion(), m.Index(), m.BrokerPublishTime(), m.GetEncryptionContext(), bytes.Clone(m.Payload()),
		})
	}
	return messages
}

// assorted returns messages that between them have and lack every field.
func assorted(label string) []testbed.Message {
	text := func(repeats int) []byte { return bytes.Repeat([]byte(label+" "), repeats) }
	return []testbed.Message{
		{Payload: text(200), Key: new("ключ"), OrderingKey: []byte{0, 0xff}, EventTime: 1_700_000_000_123,
			Properties: map[string]string{"b": "2", "a": "", "": "no name"}},
		{Payload: text(1)},
		{Null: true, Key: new("tombstone")},
		// The Go client discards an empty message that has no property.
		{Payload: []byte{}, Key: new(""), Properties: map[string]string{"empty": "yes"}, Flush: true},
		{Payload: []byte{0xff, 0, 0xfe}, KeyBytes: []byte{0xc3, 0x28}, SequenceID: new(int64(1 << 40))},
		{Payload: text(3), SequenceID: new(int64(1<<40 + 7)), Properties: map[string]string{"last": label}},
	}
}

func (tr *trial) codecs() {
	count, seekIndex, seekTime := 0, 0, int64(0)
	for _, codec := range []string{"", "LZ4", "ZLIB", "ZSTD", "SNAPPY"} {
		if codec == "ZSTD" {
			time.Sleep(2 * time.Millisecond)
			seekIndex, seekTime = count, time.Now().UnixMilli()
			time.Sleep(2 * time.Millisecond)
		}
		for _, batching := range []bool{false, true} {
			messages := assorted(fmt.Sprint(codec, batching))
			tr.send(testbed.Producer{Compression: codec, Batching: batching}, messages...)
			count += len(messages)
		}
	}
	tr.roundTrip(count, count)

	inBatch := slices.IndexFunc(tr.before, func(m testbed.Received) bool { return m.ID.BatchIndex == 2 })
	tr.expect(tr.t, testbed.Consumer{Topic: tr.topic, SeekID: &tr.before[inBatch].ID}, tr.before[inBatch:])
	tr.expect(tr.t, testbed.Consumer{Topic: tr.topic, SeekTime: seekTime}, tr.before[seekIndex:])
	tr.expect(tr.t, testbed.Consumer{Topic: tr.topic, Subscription: "keys", Type: "Key_Shared"}, tr.before)
}

// schemas mixes two versions, batches from the Go client and a value that is cut short.
func (tr *trial) schemas() {
	const orders = 1000
	w := workload.Orders()
	testbed.Check(tr.t, w.Publish(tr.t.Context(), workload.Publication{ServiceURL: tr.ServiceURL, Topic: tr.topic, Count: orders}))
	fieldsEnd := strings.LastIndex(w.Schema, "]")
	wider := w.Schema[:fieldsEnd] + `, {"name": "gift", "type": "boolean", "default": false}` + w.Schema[fieldsEnd:]
	_, order := w.Message(0)
	tr.send(testbed.Producer{Schema: testbed.Schema{Type: "AVRO", Definition: wider}, Batching: true},
		testbed.Message{Payload: slices.Concat(order, []byte{1})}, testbed.Message{Payload: order[:9]}, testbed.Message{Null: true})
	tr.roundTrip(orders+3, orders+3)
	if first, last := tr.before[0].SchemaVersion, tr.before[orders].SchemaVersion; first == nil || last == nil || *first == *last {
		tr.t.Fatal("the messages do not have two schema versions")
	}
}

// prose returns text that a thorough compressor packs clearly better than a quick one.
func prose(size int) []byte {
	r := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("the broker keeps its copy of a ledger until every entry has been rebuilt from storage and checked")
	var text []byte
	for len(text) < size {
		text = append(append(text, words[r.IntN(len(words))]...), ' ')
	}
	return text[:size]
}

func (tr *trial) chunks() {
	messages := []testbed.Message{{Payload: prose(20_000), Key: new("large")}, {Payload: prose(10)}, {Payload: prose(30_000), EventTime: 5}}
	tr.send(testbed.Producer{ChunkSize: 2000}, messages...)
	tr.send(testbed.Producer{ChunkSize: 2000, Compression: "ZSTD"}, messages...)
	tr.roundTrip(2*len(messages), 2*len(messages))
	if last := tr.before[len(tr.before)-1].ID; last.Entry < 30 {
		tr.t.Fatalf("the messages end at entry %d, so they were not chunked", last.Entry)
	}
}

func (tr *trial) encryption() {
	messages := assorted("secret")
	tr.send(testbed.Producer{Encrypt: true}, messages...)
	tr.send(testbed.Producer{Encrypt: true, Compression: "LZ4", Batching: true}, messages...)
	tr.send(testbed.Producer{Encrypt: true, Compression: "ZLIB", ChunkSize: 2000}, testbed.Message{Payload: prose(30_000)})
	const batches = 2
	tr.roundTrip(2*len(messages)+1, len(messages)+batches)
}

func (tr *trial) delays() {
	tr.send(testbed.Producer{},
		testbed.Message{Payload: []byte("now")},
		testbed.Message{Payload: []byte("tomorrow"), DeliverAfter: 24 * time.Hour},
		testbed.Message{Payload: []byte("due by now"), DeliverAfter: time.Millisecond})
	tr.roundTrip(3, 3)
	tr.expect(tr.t, testbed.Consumer{Topic: tr.topic, Subscription: "shared", Type: "Shared"}, []testbed.Received{tr.before[0], tr.before[2]})
}

func (c *cluster) begin(t *testing.T) testbed.Transaction {
	t.Helper()
	transaction, err := c.Begin()
	testbed.Check(t, err)
	return transaction
}

// transactions leaves a ledger that ends in a commit marker, one with nothing to
// deliver, and one that ends in aborted messages and their marker.
func (tr *trial) transactions() {
	t, visible := tr.t, 0
	send := func(producer testbed.Producer, label string) {
		messages := assorted(label)
		if tr.send(producer, messages...); label != "aborted" {
			visible += len(messages)
		}
	}
	committed, aborted := tr.begin(t), tr.begin(t)
	send(testbed.Producer{}, "plain")
	send(testbed.Producer{Transaction: aborted}, "aborted")
	send(testbed.Producer{Transaction: committed, Batching: true, Compression: "LZ4"}, "committed")
	testbed.Check(t, aborted.Abort())
	testbed.Check(t, committed.Commit())
	tr.consume(t, testbed.Consumer{Topic: tr.topic}, visible) // so both markers are written
	testbed.Check(t, tr.Unload(tr.topic))

	// The admin API cannot show these entries, so the seal must not need that.
	for _, producer := range []testbed.Producer{{Compression: "ZSTD", Encrypt: true}, {Compression: "LZ4", ChunkSize: 2000}} {
		producer.Transaction = tr.begin(t)
		tr.send(producer, testbed.Message{Payload: prose(20_000)})
		testbed.Check(t, producer.Transaction.Abort())
	}
	testbed.Check(t, tr.Unload(tr.topic))

	aborted = tr.begin(t)
	send(testbed.Producer{Batching: true}, "plain")
	send(testbed.Producer{Transaction: aborted, Batching: true}, "aborted")
	testbed.Check(t, aborted.Abort())
	tr.roundTrip(visible, visible)

	if i := slices.IndexFunc(tr.before, func(m testbed.Received) bool { return bytes.Contains(m.Payload, []byte("aborted")) }); i >= 0 {
		t.Fatalf("message %d is an aborted one", i)
	}
	durable := testbed.Consumer{Topic: tr.topic, Subscription: "durable"}
	tr.expect(t, durable, tr.before)
	testbed.Eventually(t, func() error {
		stats, err := tr.InternalStats(tr.topic)
		if err != nil {
			return err
		}
		at, open := stats.Cursors["durable"].MarkDeletePosition, stats.Ledgers[len(stats.Ledgers)-1]
		if at != stats.LastConfirmedEntry && at != fmt.Sprintf("%d:-1", open.LedgerID) {
			tr.expect(t, durable, nil) // the broker passes markers only for a connected consumer
			return fmt.Errorf("the cursor is at %s, and the topic ends at %s", at, stats.LastConfirmedEntry)
		}
		return nil
	})
}

// sizeLimit sends entries that fit the broker's limit only when compressed: one
// with room to spare, and one that only the producer's compressor gets within it.
func (tr *trial) sizeLimit() {
	text := prose(8 * maxMessageSize)
	const step = 32 << 10
	tight := step * sort.Search(len(text)/step, func(steps int) bool {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		_, _ = w.Write(text[:steps*step])
		_ = w.Close()
		return packed.Len() > maxMessageSize*96/100
	})
	tr.send(testbed.Producer{Compression: "ZLIB"}, testbed.Message{Payload: text[:2*maxMessageSize]}, testbed.Message{Payload: text[:tight]})
	tr.roundTrip(2, 2)
	if !tr.saw("residue") {
		tr.t.Fatal("the tight entry was not kept as the producer compressed it")
	}
}

// revealedMetadata finds the broker's metadata on messages that were offloaded
// while no subscription could see it.
func (tr *trial) revealedMetadata(hidden *trial) {
	got := tr.consume(tr.t, testbed.Consumer{Topic: hidden.topic}, len(hidden.before))
	for i, m := range got {
		if m.Index == nil || *m.Index != int64(i) || m.BrokerPublishTime == nil || *m.BrokerPublishTime < m.PublishTime {
			tr.t.Fatalf("message %d lacks the broker's index or time: %s", i, show(m))
		}
	}
	same(tr.t, withoutBrokerMetadata(got), hidden.before)
}

func withoutBrokerMetadata(messages []testbed.Received) []testbed.Received {
	for i := range messages {
		messages[i].Index, messages[i].BrokerPublishTime = nil, nil
	}
	return messages
}

func (tr *trial) exposedMetadata() {
	messages := assorted("exposed")
	tr.send(testbed.Producer{}, messages...)
	tr.send(testbed.Producer{Batching: true, Compression: "SNAPPY"}, messages...)
	tr.roundTrip(2*len(messages), 2*len(messages))
	if tr.before[0].Index == nil {
		tr.t.Fatal("the broker does not expose its metadata")
	}
}
