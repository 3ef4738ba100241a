import java.io.IOException;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.parquet.avro.AvroParquetWriter;
import org.apache.parquet.hadoop.ParquetWriter;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.io.LocalOutputFile;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;

/** Writes a topic's Avro messages to Parquet files with the usual Java libraries. */
public final class Baseline {
    private final Consumer<byte[]> consumer;
    private final Schema schema;
    private final GenericDatumReader<GenericRecord> reader;

    private Baseline(Consumer<byte[]> consumer, Schema schema) {
        this.consumer = consumer;
        this.schema = schema;
        this.reader = new GenericDatumReader<>(schema);
    }

    /** Takes a service URL, a topic, a subscription, a schema, a row count and a folder. */
    public static void main(String[] args) throws IOException {
        int rows = Integer.parseInt(args[4]);
        try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).build();
                Consumer<byte[]> consumer = client.newConsumer()
                        .topic(args[1])
                        .subscriptionName(args[2])
                        .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest)
                        .receiverQueueSize(20_000)
                        .subscribe()) {
            var baseline = new Baseline(consumer, new Schema.Parser().parse(args[3]));
            // A file each, so that none of the warm-up's work is left in a buffer.
            baseline.copy(rows / 4, Path.of(args[5], "warm-up.parquet"));
            double warmedAt = cpuSeconds();
            int warmRows = rows - rows / 4;
            baseline.copy(warmRows, Path.of(args[5], "warm.parquet"));
            System.out.println("{\"rows\": " + warmRows + ", \"cpuSeconds\": " + (cpuSeconds() - warmedAt) + "}");
        }
    }

    private void copy(int rows, Path file) throws IOException {
        Message<byte[]> message = null;
        try (ParquetWriter<GenericRecord> writer = AvroParquetWriter.<GenericRecord>builder(new LocalOutputFile(file))
                .withSchema(schema)
                .withDataModel(GenericData.get())
                .withCompressionCodec(CompressionCodecName.SNAPPY)
                .build()) {
            BinaryDecoder decoder = null;
            GenericRecord record = null;
            for (int row = 0; row < rows; row++) {
                message = consumer.receive();
                decoder = DecoderFactory.get().binaryDecoder(message.getData(), decoder);
                record = reader.read(record, decoder);
                writer.write(record);
            }
        }
        consumer.acknowledgeCumulative(message);
    }

    private static double cpuSeconds() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
    }
}
