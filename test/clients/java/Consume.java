import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;
import org.apache.pulsar.client.api.SubscriptionType;

/** Receives messages; see testbed.Consumer and testbed.Received. */
record Consume(JsonNode options, int expected, long deadline) {
    private static final int SILENCE_MILLIS = 250;

    record Received(Id id, byte[] payload, String key, byte[] keyBytes, byte[] orderingKey,
            Map<String, String> properties, long publishTime, long eventTime, String producer, long sequenceId,
            Long schemaVersion, Long index, Long brokerPublishTime) {

        static Received of(Message<byte[]> m) {
            byte[] version = m.getSchemaVersion();
            return new Received(Id.of(m.getMessageId()), m.getData(),
                    m.hasKey() ? m.getKey() : null,
                    m.hasKey() && m.hasBase64EncodedKey() ? m.getKeyBytes() : null,
                    m.hasOrderingKey() ? m.getOrderingKey() : null,
                    m.getProperties(), m.getPublishTime(), m.getEventTime(), m.getProducerName(), m.getSequenceId(),
                    version == null || version.length == 0 ? null : ByteBuffer.wrap(version).getLong(),
                    m.getIndex().orElse(null), m.getBrokerPublishTime().orElse(null));
        }
    }

    /** Gives the next message, or null after a short silence. */
    private interface Source {
        Message<byte[]> next() throws PulsarClientException;
    }

    static List<Received> run(PulsarClient client, JsonNode options, int expected) throws Exception {
        var job = new Consume(options, expected, System.nanoTime() + options.get("timeoutNanos").asLong());
        return options.has("subscription") ? job.subscribe(client) : job.read(client);
    }

    private List<Received> read(PulsarClient client) throws IOException, TimeoutException {
        var builder = client.newReader()
                .topic(options.get("topic").asText())
                .startMessageId(seeks() ? MessageId.latest : MessageId.earliest)
                .startMessageIdInclusive();
        if (options.has("decrypt")) {
            builder.cryptoKeyReader(new Keys());
        }
        try (var reader = builder.create()) {
            if (options.has("seekId")) {
                reader.seek(seekId());
            }
            if (options.has("seekTime")) {
                reader.seek(options.get("seekTime").asLong());
            }
            return drain(() -> reader.readNext(SILENCE_MILLIS, TimeUnit.MILLISECONDS));
        }
    }

    private List<Received> subscribe(PulsarClient client) throws IOException, TimeoutException {
        var builder = client.newConsumer()
                .topic(options.get("topic").asText())
                .subscriptionName(options.get("subscription").asText())
                .subscriptionType(SubscriptionType.valueOf(options.path("type").asText("Exclusive")))
                .subscriptionInitialPosition(seeks() ? SubscriptionInitialPosition.Latest : SubscriptionInitialPosition.Earliest)
                .startMessageIdInclusive();
        if (options.has("decrypt")) {
            builder.cryptoKeyReader(new Keys());
        }
        try (var consumer = builder.subscribe()) {
            if (options.has("seekId")) {
                consumer.seek(seekId());
            }
            if (options.has("seekTime")) {
                consumer.seek(options.get("seekTime").asLong());
            }
            return drain(() -> {
                Message<byte[]> message = consumer.receive(SILENCE_MILLIS, TimeUnit.MILLISECONDS);
                if (message != null) {
                    consumer.acknowledge(message);
                }
                return message;
            });
        }
    }

    private List<Received> drain(Source source) throws PulsarClientException, TimeoutException {
        var received = new ArrayList<Received>();
        while (received.size() < expected || !options.has("stop")) {
            Message<byte[]> message = source.next();
            if (message != null) {
                received.add(Received.of(message));
            } else if (received.size() >= expected) {
                return received;
            } else if (System.nanoTime() - deadline > 0) {
                throw new TimeoutException("received " + received.size() + " of " + expected + " messages");
            }
        }
        return received;
    }

    /** Whoever seeks starts at the end, since messages that are on their way can still arrive after a seek. */
    private boolean seeks() {
        return options.has("seekId") || options.has("seekTime");
    }

    private MessageId seekId() throws IOException {
        return Main.JSON.treeToValue(options.get("seekId"), Id.class).toMessageId();
    }
}
