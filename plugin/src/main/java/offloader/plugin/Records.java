package offloader.plugin;

import io.netty.buffer.ByteBuf;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.zip.CRC32C;
import org.apache.bookkeeper.client.api.LedgerEntry;
import org.apache.bookkeeper.client.impl.LedgerEntryImpl;

/**
 * The binary records of the read API, big-endian.
 *
 * <pre>
 * stored entry  [0e02 | u32 size | broker metadata] [0e01 | u32 checksum] message
 * digest        u32 length of message | u32 CRC32C of message | u8 flags | u32 n | n bytes of the first bracket
 * raw entry     u64 entry id | u32 length | stored entry
 * </pre>
 */
final class Records {
    private static final int RAW_HEAD_BYTES = Long.BYTES + Integer.BYTES;
    private static final int BROKER_METADATA_MAGIC = 0x0e02;
    private static final int CHECKSUM_MAGIC = 0x0e01;
    private static final int MAGIC_HEAD_BYTES = Short.BYTES + Integer.BYTES;
    private static final int HAS_CHECKSUM = 1;

    private Records() {
    }

    static void writeDigest(LedgerEntry entry, ByteBuf out) {
        ByteBuf stored = entry.getEntryBuffer();
        int start = stored.readerIndex();
        int end = stored.writerIndex();
        int metadataEnd = start;
        if (hasHead(stored, start, BROKER_METADATA_MAGIC)) {
            long size = stored.getUnsignedInt(start + Short.BYTES);
            if (size > end - start - MAGIC_HEAD_BYTES) {
                throw new IllegalStateException("entry " + entry.getEntryId() + " is shorter than its broker metadata");
            }
            metadataEnd += MAGIC_HEAD_BYTES + (int) size;
        }
        boolean hasChecksum = hasHead(stored, metadataEnd, CHECKSUM_MAGIC);
        int message = metadataEnd + (hasChecksum ? MAGIC_HEAD_BYTES : 0);
        CRC32C crc = new CRC32C();
        for (ByteBuffer piece : stored.nioBuffers(message, end - message)) {
            crc.update(piece);
        }
        out.writeInt(end - message).writeInt((int) crc.getValue()).writeByte(hasChecksum ? HAS_CHECKSUM : 0)
                .writeInt(metadataEnd - start).writeBytes(stored, start, metadataEnd - start);
    }

    private static boolean hasHead(ByteBuf stored, int at, int magic) {
        return stored.writerIndex() - at >= MAGIC_HEAD_BYTES && stored.getUnsignedShort(at) == magic;
    }

    static int rawSize(LedgerEntry entry) {
        return RAW_HEAD_BYTES + entry.getEntryBuffer().readableBytes();
    }

    static void writeRaw(LedgerEntry entry, ByteBuf out) {
        ByteBuf stored = entry.getEntryBuffer();
        out.writeLong(entry.getEntryId()).writeInt(stored.readableBytes())
                .writeBytes(stored, stored.readerIndex(), stored.readableBytes());
    }

    /** Adds the raw entries of body, which must be a non-empty prefix of the range, as slices that retain it. */
    static void sliceEntries(ByteBuf body, long ledgerId, long first, long last, List<LedgerEntry> entries) {
        long due = first;
        do {
            if (body.readableBytes() < RAW_HEAD_BYTES) {
                throw Sidecar.malformed("it ends where entry " + due + " should begin");
            }
            long id = body.readLong();
            long length = body.readUnsignedInt();
            if (id != due || id > last) {
                throw Sidecar.malformed("it holds entry " + id + " at place " + (due - first) + " of " + first + " to " + last);
            }
            if (length > body.readableBytes()) {
                throw Sidecar.malformed("it ends inside entry " + id);
            }
            entries.add(LedgerEntryImpl.create(ledgerId, id, length, body.readRetainedSlice((int) length)));
            due++;
        } while (body.isReadable());
    }
}
