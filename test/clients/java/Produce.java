import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.TypedMessageBuilder;

/** Sends messages; see testbed.Producer and testbed.Message. */
final class Produce {
    record Sent(Id id, byte[] payload) {}

    static List<Sent> run(PulsarClient client, JsonNode options, JsonNode messages) throws Exception {
        var encoding = new Encoding(options.get("schema"));
        var transaction = options.has("transaction") ? Transactions.get(options.get("transaction").asText()) : null;
        try (Producer<byte[]> producer = create(client, encoding, options)) {
            var sent = new ArrayList<CompletableFuture<Sent>>();
            for (JsonNode message : messages) {
                byte[] payload = payload(encoding, message);
                var outgoing = transaction == null ? producer.newMessage() : producer.newMessage(transaction);
                describe(outgoing.value(payload), message);
                sent.add(outgoing.sendAsync().thenApply(id -> new Sent(Id.of(id), payload)));
                if (message.has("flush")) {
                    flush(producer, sent);
                }
            }
            flush(producer, sent);
            return sent.stream().map(CompletableFuture::join).toList();
        }
    }

    private static Producer<byte[]> create(PulsarClient client, Encoding encoding, JsonNode options)
            throws IOException {
        var builder = client.newProducer(encoding)
                .topic(options.get("topic").asText())
                .enableBatching(options.get("batching").asBoolean())
                .batchingMaxPublishDelay(1, TimeUnit.HOURS)
                .compressionType(CompressionType.valueOf(options.path("compression").asText("NONE")))
                .compressionMinMsgBodySize(0)
                .maxPendingMessages(0)
                .sendTimeout(0, TimeUnit.SECONDS);
        if (options.has("name")) {
            builder.producerName(options.get("name").asText());
        }
        if (options.has("chunkSize")) {
            builder.enableChunking(true).chunkMaxMessageSize(options.get("chunkSize").asInt());
        }
        if (options.has("encrypt")) {
            builder.addEncryptionKey("test").cryptoKeyReader(new Keys());
        }
        return builder.create();
    }

    /** In a transaction a message reaches its batch a moment after sendAsync, so one flush may miss it. */
    private static void flush(Producer<byte[]> producer, List<CompletableFuture<Sent>> sent) throws Exception {
        producer.flush();
        while (!sent.stream().allMatch(CompletableFuture::isDone)) {
            Thread.sleep(10);
            producer.flush();
        }
    }

    private static byte[] payload(Encoding encoding, JsonNode message) throws IOException {
        if (message.has("null")) {
            return null;
        }
        if (message.has("value")) {
            return encoding.encodeValue(message.get("value"));
        }
        return message.has("payload") ? message.get("payload").binaryValue() : new byte[0];
    }

    private static void describe(TypedMessageBuilder<byte[]> outgoing, JsonNode message) throws IOException {
        outgoing.properties(Main.strings(message.path("properties")));
        if (message.has("key")) {
            outgoing.key(message.get("key").asText());
        }
        if (message.has("keyBytes")) {
            outgoing.keyBytes(message.get("keyBytes").binaryValue());
        }
        if (message.has("orderingKey")) {
            outgoing.orderingKey(message.get("orderingKey").binaryValue());
        }
        if (message.has("eventTime")) {
            outgoing.eventTime(message.get("eventTime").asLong());
        }
        if (message.has("sequenceId")) {
            outgoing.sequenceId(message.get("sequenceId").asLong());
        }
        if (message.has("deliverAfterNanos")) {
            outgoing.deliverAfter(message.get("deliverAfterNanos").asLong(), TimeUnit.NANOSECONDS);
        }
    }
}
