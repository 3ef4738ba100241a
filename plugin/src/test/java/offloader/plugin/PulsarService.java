package offloader.plugin;

import java.io.IOException;
import java.util.Map;
import org.apache.pulsar.common.policies.data.OffloadPoliciesImpl;

/** Stands in for the broker's class of this name, whose start method makes the default offloader. */
final class PulsarService {
    private PulsarService() {
    }

    static void start(SidecarOffloaderFactory factory, OffloadPoliciesImpl policies) throws IOException {
        factory.create(policies, Map.of(), null);
    }
}
