import java.io.IOException;
import java.util.UUID;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;
import org.apache.pulsar.client.api.SubscriptionMode;

/** An ordinary consumer that discards what it gets, so that the broker's side sets the pace. */
public final class Drain {
    /** Takes a service URL, a message count, a topic to warm up on and the topic to time. */
    public static void main(String[] args) throws IOException {
        try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).build()) {
            int messages = Integer.parseInt(args[1]);
            drain(client, args[2], messages);
            long start = System.nanoTime();
            drain(client, args[3], messages);
            System.out.println((System.nanoTime() - start) / 1e9);
        }
    }

    private static void drain(PulsarClient client, String topic, int messages) throws IOException {
        try (var consumer = client.newConsumer()
                .topic(topic)
                .subscriptionName(UUID.randomUUID().toString())
                .subscriptionMode(SubscriptionMode.NonDurable)
                .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest)
                .receiverQueueSize(20_000)
                .subscribe()) {
            for (int i = 0; i < messages; i++) {
                consumer.acknowledgeAsync(consumer.receive());
            }
        }
    }
}
