import com.google.protobuf.Field;
import com.google.protobuf.Option;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.impl.schema.StringSchema;
import org.apache.pulsar.common.schema.KeyValue;
import org.apache.pulsar.common.schema.KeyValueEncodingType;

/** Publishes values of every schema type with the classes that applications use. */
public final class Samples {
    public enum Colour { RED, GREEN }

    public static final class Point {
        public double y = 2;
        public Integer x;
    }

    public static final class Plain {
        public String text = "é😀\"</";
        public long id = Long.MAX_VALUE;
        public Colour colour = Colour.GREEN;
        public byte[] blob = {1, 2, 3, 4};
        public List<Point> points = List.of(new Point());
        public Map<String, Integer> counts = Map.of("a", 1);
        public BigDecimal amount = new BigDecimal("1.50");
        public Double absent;
    }

    /** What Jackson writes differently from how the schema describes it. */
    public static final class Odd {
        public char letter = 'x';
        public Date date = new Date(1_700_000_000_123L);
        public Map<Integer, String> names = Map.of(1, "a");
        public Object anything = Map.of("a", List.of(1));
        public Instant before = Instant.ofEpochMilli(-1750);
        public Instant zero = Instant.EPOCH;
        public LocalDate day = LocalDate.of(2024, 1, 2);
        public LocalTime time = LocalTime.of(1, 2, 3, 4_000_000);
        public LocalDateTime wall = LocalDateTime.of(2024, 1, 2, 3, 4);
    }

    public static final class Numbers {
        public double wide;
        public float narrow;
        public String text;
    }

    private final PulsarClient client;
    private final String namespace;

    private Samples(PulsarClient client, String namespace) {
        this.client = client;
        this.namespace = namespace;
    }

    @SafeVarargs
    private <T> void send(String name, Schema<T> schema, T... values) throws Exception {
        try (var producer = client.newProducer(schema).topic(namespace + "/" + name).create()) {
            var sent = new ArrayList<CompletableFuture<?>>();
            for (T value : values) {
                sent.add(producer.sendAsync(value));
            }
            sent.forEach(CompletableFuture::join);
        }
    }

    private static Numbers[] numbers() {
        Numbers[] all = new Numbers[3000];
        Random random = new Random(1);
        for (int i = 0; i < all.length; i++) {
            Numbers n = new Numbers();
            n.wide = i % 2 == 0 ? i / 100.0 : random.nextGaussian() * Math.pow(10, random.nextInt(24) - 12);
            n.narrow = (float) (i % 2 == 0 ? i / 100.0 : random.nextGaussian() * Math.pow(10, random.nextInt(16) - 10));
            n.text = Character.toString(i < 2000 ? i : 0x1f000 + i);
            all[i] = n;
        }
        return all;
    }

    private void sendRecords() throws Exception {
        Field field = Field.newBuilder().setKind(Field.Kind.TYPE_BOOL).setName("f").setNumber(-1)
                .addOptions(Option.newBuilder().setName("o")).build();
        send("avro", Schema.AVRO(Plain.class), new Plain());
        send("json", Schema.JSON(Plain.class), new Plain());
        send("odd-json", Schema.JSON(Odd.class), new Odd());
        send("json-numbers", Schema.JSON(Numbers.class), numbers());
        send("protobuf", Schema.PROTOBUF(Field.class), field);
        send("protobuf-native", Schema.PROTOBUF_NATIVE(Field.class), field);
        send("inline-pair", Schema.KeyValue(Schema.INT32, Schema.JSON(Point.class), KeyValueEncodingType.INLINE),
                new KeyValue<>(1, new Point()), new KeyValue<>(null, new Point()), new KeyValue<>(1, null));
        send("separated-pair", Schema.KeyValue(Schema.AVRO(Point.class), Schema.STRING, KeyValueEncodingType.SEPARATED),
                new KeyValue<>(new Point(), "a"), new KeyValue<>(new Point(), null));
    }

    /** They share one topic, whose schema changes its type with each. */
    private void sendPrimitives() throws Exception {
        String topic = "primitives";
        send(topic, Schema.BYTES, new byte[] {0, -1});
        send(topic, Schema.STRING, "é😀");
        send(topic, Schema.BOOL, true);
        send(topic, Schema.INT8, Byte.MIN_VALUE);
        send(topic, Schema.INT16, Short.MIN_VALUE);
        send(topic, Schema.INT32, Integer.MIN_VALUE);
        send(topic, Schema.INT64, Long.MIN_VALUE);
        send(topic, Schema.FLOAT, 1.5f);
        send(topic, Schema.DOUBLE, 0.1);
        send(topic, Schema.DATE, new Date(1000));
        send(topic, Schema.TIME, new java.sql.Time(2000));
        send(topic, Schema.TIMESTAMP, new java.sql.Timestamp(3000));
        send(topic, Schema.INSTANT, Instant.ofEpochMilli(-1750));
        send(topic, Schema.LOCAL_DATE, LocalDate.of(1970, 1, 3));
        send(topic, Schema.LOCAL_TIME, LocalTime.of(0, 0, 4));
        send(topic, Schema.LOCAL_DATE_TIME, LocalDateTime.of(1970, 1, 1, 0, 0, 5));
        send("utf-16", new StringSchema(StandardCharsets.UTF_16), "é😀", "");
    }

    /** Takes a service URL, a namespace for the schemas and a topic for Kafka's batches. */
    public static void main(String[] args) throws Exception {
        PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).build();
        var samples = new Samples(client, args[1]);
        samples.sendRecords();
        samples.sendPrimitives();
        KafkaBatches.send(client, args[2]);
        System.exit(0); // closing the client takes two idle seconds
    }
}
