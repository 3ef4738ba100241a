package offloader.plugin;

import java.io.IOException;
import java.util.Map;
import org.apache.bookkeeper.common.util.OrderedScheduler;
import org.apache.bookkeeper.mledger.LedgerOffloader;
import org.apache.bookkeeper.mledger.LedgerOffloaderFactory;
import org.apache.bookkeeper.mledger.LedgerOffloaderStats;
import org.apache.pulsar.common.allocator.PulsarByteBufAllocator;
import org.apache.pulsar.common.policies.data.OffloadPoliciesImpl;

/** What the broker loads. It asks for one offloader per namespace or topic, so they all share what is here. */
public final class SidecarOffloaderFactory implements LedgerOffloaderFactory<LedgerOffloader> {
    private final Transport transport = new Transport(PulsarByteBufAllocator.DEFAULT);
    private final Limits limits = new Limits(transport.loop());
    private volatile SidecarConfig brokerConfig = SidecarConfig.DEFAULT;

    @Override
    public boolean isDriverSupported(String driver) {
        return "delta".equalsIgnoreCase(driver) || "iceberg".equalsIgnoreCase(driver);
    }

    @Override
    public LedgerOffloader create(OffloadPoliciesImpl policies, Map<String, String> userMetadata,
            OrderedScheduler scheduler) throws IOException {
        Map<String, String> extras = policies.getManagedLedgerExtraConfigurations();
        SidecarConfig config;
        if (isBrokerStarting()) {
            config = SidecarConfig.ofBroker(extras);
            brokerConfig = config;
        } else {
            config = brokerConfig.withPolicy(extras);
        }
        return new SidecarOffloader(policies, new Sidecar(config, transport, limits), scheduler);
    }

    @Override
    public LedgerOffloader create(OffloadPoliciesImpl policies, Map<String, String> userMetadata,
            OrderedScheduler scheduler, LedgerOffloaderStats stats) throws IOException {
        return create(policies, userMetadata, scheduler);
    }

    /**
     * Pulsar 3.0 and 4.0 pass the extra keys of broker.conf only to the default offloader, which they make at
     * start-up, and not to those that topics use. Nothing but the caller tells that call from a namespace's.
     */
    private static boolean isBrokerStarting() {
        return StackWalker.getInstance().walk(frames -> frames.anyMatch(frame ->
                frame.getClassName().endsWith(".PulsarService") && frame.getMethodName().equals("start")));
    }

    @Override
    public void close() {
        transport.close();
    }
}
