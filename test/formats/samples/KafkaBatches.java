import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.CompressionType;
import org.apache.kafka.common.record.ControlRecordType;
import org.apache.kafka.common.record.EndTransactionMarker;
import org.apache.kafka.common.record.MemoryRecords;
import org.apache.kafka.common.record.SimpleRecord;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.impl.TypedMessageBuilderImpl;

/** Stores record batches, built by Kafka's own client, in entries as KoP does with entry.format=kafka. */
record KafkaBatches(Producer<byte[]> producer) {
    private static final long TIME = 1_700_000_000_000L;
    private static final short EPOCH = 0;

    static void send(PulsarClient client, String topic) throws Exception {
        try (var producer = client.newProducer().topic(topic).enableBatching(false).create()) {
            var batches = new KafkaBatches(producer);
            Header[] headers = {new RecordHeader("h", "é".getBytes(UTF_8))};
            for (CompressionType codec : CompressionType.values()) {
                byte[] key = codec.name.getBytes(UTF_8);
                batches.store(2, MemoryRecords.withRecords(Compression.of(codec).build(),
                        new SimpleRecord(TIME, key, registered(codec.name), headers),
                        new SimpleRecord(TIME + 1, key, (byte[]) null)));
            }
            batches.store(1, inTransaction(1, "aborted"));
            batches.store(1, inTransaction(2, "committed"));
            batches.store(1, ending(1, ControlRecordType.ABORT));
            batches.store(1, ending(2, ControlRecordType.COMMIT));
            batches.store(1, MemoryRecords.withRecords(Compression.NONE, new SimpleRecord(TIME, new byte[] {-1}, new byte[] {7})));
        }
    }

    /** Encodes a record of one string, under the registry's schema 7. */
    private static byte[] registered(String text) {
        return ByteBuffer.allocate(6 + text.length()).put((byte) 0).putInt(7)
                .put((byte) (2 * text.length())).put(text.getBytes(UTF_8)).array();
    }

    private static MemoryRecords inTransaction(long producerId, String text) {
        return MemoryRecords.withTransactionalRecords(Compression.NONE, producerId, EPOCH, 0, new SimpleRecord(TIME, registered(text)));
    }

    private static MemoryRecords ending(long producerId, ControlRecordType how) {
        return MemoryRecords.withEndTransactionMarker(producerId, EPOCH, new EndTransactionMarker(how, 0));
    }

    private void store(int count, MemoryRecords records) throws Exception {
        byte[] payload = new byte[records.sizeInBytes()];
        records.buffer().get(payload);
        var message = (TypedMessageBuilderImpl<byte[]>) producer.newMessage().property("entry.format", "kafka").value(payload);
        message.getMetadataBuilder().setNumMessagesInBatch(count);
        message.send();
    }
}
