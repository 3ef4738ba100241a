import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.impl.BatchMessageIdImpl;
import org.apache.pulsar.client.impl.MessageIdImpl;

/** A message id, as testbed.MessageID has it. */
record Id(long ledger, long entry, int batchIndex, int partition) {
    static Id of(MessageId messageId) {
        var id = (MessageIdAdv) messageId;
        return new Id(id.getLedgerId(), id.getEntryId(), id.getBatchIndex(), id.getPartitionIndex());
    }

    MessageId toMessageId() {
        if (batchIndex < 0) {
            return new MessageIdImpl(ledger, entry, partition);
        }
        // The batch's size is not known here. The client needs only that it covers the index.
        return new BatchMessageIdImpl(ledger, entry, partition, batchIndex, Short.MAX_VALUE, null);
    }
}
