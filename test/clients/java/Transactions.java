import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.pulsar.client.api.ClientBuilder;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.transaction.Transaction;

/** The open transactions, by a name of our own: the ids of two brokers would collide. */
final class Transactions {
    private record Open(PulsarClient client, Transaction transaction) {}

    private static final Map<String, Open> OPEN = new ConcurrentHashMap<>();
    private static final AtomicLong COUNT = new AtomicLong();

    static String begin(ClientBuilder builder) throws Exception {
        PulsarClient client = builder.enableTransaction(true).build();
        Transaction transaction = client.newTransaction().withTransactionTimeout(1, TimeUnit.HOURS).build().get();
        String name = transaction.getTxnID().getMostSigBits() + ":" + transaction.getTxnID().getLeastSigBits()
                + " #" + COUNT.incrementAndGet(); // each broker numbers its own
        OPEN.put(name, new Open(client, transaction));
        return name;
    }

    static Transaction get(String name) {
        if (!OPEN.containsKey(name)) {
            throw new IllegalArgumentException(name + " is not open");
        }
        return OPEN.get(name).transaction();
    }

    static Void end(String name, boolean commit) throws Exception {
        Transaction transaction = get(name);
        try {
            return (commit ? transaction.commit() : transaction.abort()).get();
        } finally {
            OPEN.remove(name).client().closeAsync();
        }
    }
}
