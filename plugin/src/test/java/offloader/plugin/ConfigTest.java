package offloader.plugin;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.bookkeeper.mledger.LedgerOffloader;
import org.apache.pulsar.common.policies.data.OffloadPoliciesImpl;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class ConfigTest {
    private static final Map<String, String> BROKER = Map.of("sidecarUrl", "https://sidecar:1", "sidecarTokenFile", "/token");

    private static OffloadPoliciesImpl policies(Map<String, String> extras) {
        OffloadPoliciesImpl policies = new OffloadPoliciesImpl();
        policies.setManagedLedgerOffloadDriver("iceberg");
        policies.setManagedLedgerExtraConfigurations(extras);
        return policies;
    }

    @AfterEach
    void forgetBrokerConf() {
        BrokerConf.extras().keySet().forEach(key -> System.clearProperty(BrokerConf.PROPERTY_PREFIX + key));
    }

    @Test
    void keysAreReadInAnyLetterCaseAndOthersAreLeftAlone() throws IOException {
        assertEquals(
                new SidecarConfig(new Endpoint(URI.create("https://[::1]:9/base"), Path.of("/ca.pem")), Path.of("/token"),
                        Duration.ofSeconds(5), Duration.ofSeconds(60)),
                SidecarConfig.ofBroker(Map.of("SidecarURL", " https://[::1]:9/base/ ", "sidecarTrustCertsFile", "/ca.pem",
                        "sidecarTokenFile", "/token", "sidecarReadTimeoutSeconds", "5", "sidecarSealTimeoutSeconds", "60", "other", "x")));
        assertEquals(SidecarConfig.DEFAULT, SidecarConfig.ofBroker(Map.of("sidecarUrl", "")));
    }

    @ParameterizedTest
    @CsvSource({
        "sidecarUrl, 127.0.0.1:8091", "sidecarUrl, ftp://host", "sidecarUrl, http://user:hunter2@host", "sidecarUrl, http://hunter2 x",
        "sidecarUrl, http://host?token=hunter2", "sidecarUrl, http://host:70000", "sidecarToken, hunter2",
        "sidecarReadTimeoutSeconds, 0", "sidecarSealTimeoutSeconds, 15m",
    })
    void aBadKeyIsNamedButItsValueIsNot(String key, String value) {
        String message = assertThrows(IOException.class, () -> SidecarConfig.ofBroker(Map.of(key, value))).getMessage();
        assertTrue(message.startsWith("managedLedgerOffloadExtraConfig" + key + " "), message);
        assertFalse(message.contains("hunter2"), message);
    }

    @Test
    void aPolicyInheritsWhatItDoesNotSet() throws IOException {
        SidecarConfig broker = SidecarConfig.ofBroker(BROKER);
        assertEquals(broker, broker.withPolicy(null));
        assertEquals(broker, broker.withPolicy(BROKER));
        assertEquals(new SidecarConfig(broker.endpoint(), broker.tokenFile(), Duration.ofSeconds(9), broker.sealTimeout()),
                broker.withPolicy(Map.of("sidecarReadTimeoutSeconds", "9")));
    }

    @Test
    void aPolicyCannotSendTheBrokersFilesElsewhere() throws IOException {
        SidecarConfig broker = SidecarConfig.ofBroker(BROKER);
        assertNull(broker.withPolicy(Map.of("sidecarUrl", "http://elsewhere", "sidecarTokenFile", "/token")).tokenFile());
        assertThrows(IOException.class, () -> broker.withPolicy(Map.of("sidecarTokenFile", "/another")));
    }

    @Test
    void topicsUseTheKeysThatTheBrokerStartedWithAndShareItsConnections(@TempDir Path folder) throws Exception {
        Path token = Files.writeString(folder.resolve("token"), "secret");
        try (StubSidecar stub = new StubSidecar(null); SidecarOffloaderFactory factory = new SidecarOffloaderFactory()) {
            Map<String, String> brokerConf = Map.of("sidecarUrl", stub.url().toString(), "sidecarTokenFile", token.toString());
            try (SidecarOffloaderFactory loadedFirst = new SidecarOffloaderFactory()) {
                PulsarService.start(loadedFirst, policies(brokerConf));
            }
            factory.create(policies(Map.of("sidecarReadTimeoutSeconds", "9")), Map.of(), null);
            assertEquals(brokerConf, BrokerConf.extras());
            for (int namespace = 0; namespace < 20; namespace++) {
                OffloadPoliciesImpl policies = policies(Map.of());
                LedgerOffloader offloader = factory.create(policies, Map.of(), null);
                assertSame(policies, offloader.getOffloadPolicies());
                assertEquals("iceberg", offloader.getOffloadDriverName());
                offloader.close();
                PluginFixture.await(offloader.deleteOffloaded(1, PluginFixture.ATTEMPT, PluginFixture.TOPIC));
            }
            assertEquals(List.of("Bearer secret"), stub.calls.stream().map(StubSidecar.Call::authorization).distinct().toList());
            assertEquals(1, stub.calls.stream().map(StubSidecar.Call::clientPort).distinct().count());
        }
    }

    @Test
    void onlyTheTableFormatsAreDrivers() {
        try (SidecarOffloaderFactory factory = new SidecarOffloaderFactory()) {
            assertEquals(List.of("delta", "Iceberg"), Stream.of("delta", "Iceberg", "aws-s3", null).filter(factory::isDriverSupported).toList());
        }
    }
}
