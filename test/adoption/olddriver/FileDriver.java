package olddriver;

import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.apache.bookkeeper.client.api.LedgerEntries;
import org.apache.bookkeeper.client.api.LedgerEntry;
import org.apache.bookkeeper.client.api.ReadHandle;
import org.apache.bookkeeper.client.impl.LedgerEntriesImpl;
import org.apache.bookkeeper.client.impl.LedgerEntryImpl;
import org.apache.bookkeeper.common.util.OrderedScheduler;
import org.apache.bookkeeper.mledger.LedgerOffloader;
import org.apache.bookkeeper.mledger.LedgerOffloaderFactory;
import org.apache.bookkeeper.mledger.LedgerOffloaderStats;
import org.apache.pulsar.common.policies.data.OffloadPoliciesImpl;

/**
 * The driver that a cluster had before ours. It keeps each entry as a file, in the folder that the system property
 * olddriver.folder names, and like StreamNative's it answers to the name "delta".
 */
public record FileDriver(OffloadPoliciesImpl policies) implements LedgerOffloader {
    public static final class Factory implements LedgerOffloaderFactory<LedgerOffloader> {
        @Override
        public boolean isDriverSupported(String driver) {
            return "delta".equals(driver);
        }

        @Override
        public LedgerOffloader create(OffloadPoliciesImpl policies, Map<String, String> metadata, OrderedScheduler scheduler) {
            return new FileDriver(policies);
        }

        @Override
        public LedgerOffloader create(OffloadPoliciesImpl policies, Map<String, String> metadata, OrderedScheduler scheduler,
                LedgerOffloaderStats stats) {
            return new FileDriver(policies);
        }
    }

    private static Path folder(long ledger) {
        return Path.of(System.getProperty("olddriver.folder"), Long.toString(ledger));
    }

    private static <T> CompletableFuture<T> later(Callable<T> work) {
        return CompletableFuture.supplyAsync(() -> {
            try {
                return work.call();
            } catch (Exception e) {
                throw new CompletionException(e);
            }
        });
    }

    @Override
    public CompletableFuture<Void> offload(ReadHandle source, UUID attempt, Map<String, String> metadata) {
        return later(() -> {
            Path folder = Files.createDirectories(folder(source.getId()));
            try (LedgerEntries entries = source.read(0, source.getLastAddConfirmed())) {
                for (LedgerEntry entry : entries) {
                    Files.write(folder.resolve(Long.toString(entry.getEntryId())), ByteBufUtil.getBytes(entry.getEntryBuffer()));
                }
            }
            return null;
        });
    }

    /** The handle has only the methods that a broker calls. */
    @Override
    public CompletableFuture<ReadHandle> readOffloaded(long ledger, UUID attempt, Map<String, String> metadata) {
        return later(() -> {
            long last = folder(ledger).toFile().list().length - 1;
            return (ReadHandle) Proxy.newProxyInstance(ReadHandle.class.getClassLoader(), new Class<?>[] {ReadHandle.class},
                    (handle, method, args) -> switch (method.getName()) {
                        case "getId" -> ledger;
                        case "getLastAddConfirmed" -> last;
                        case "readAsync", "readUnconfirmedAsync" -> later(() -> read(ledger, (long) args[0], Math.min(last, (long) args[1])));
                        case "closeAsync" -> CompletableFuture.completedFuture(null);
                        case "toString" -> "old ledger " + ledger;
                        default -> throw new UnsupportedOperationException(method.getName());
                    });
        });
    }

    private static LedgerEntries read(long ledger, long first, long last) throws IOException {
        List<LedgerEntry> entries = new ArrayList<>();
        for (long id = first; id <= last; id++) {
            byte[] stored = Files.readAllBytes(folder(ledger).resolve(Long.toString(id)));
            entries.add(LedgerEntryImpl.create(ledger, id, stored.length, Unpooled.wrappedBuffer(stored)));
        }
        return LedgerEntriesImpl.create(entries);
    }

    @Override
    public CompletableFuture<Void> deleteOffloaded(long ledger, UUID attempt, Map<String, String> metadata) {
        return CompletableFuture.completedFuture(null);
    }

    @Override
    public String getOffloadDriverName() {
        return "delta";
    }

    @Override
    public OffloadPoliciesImpl getOffloadPolicies() {
        return policies;
    }

    @Override
    public void close() {
    }
}
