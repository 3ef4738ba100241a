import com.fasterxml.jackson.databind.ObjectMapper;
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
import java.util.TreeMap;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.impl.schema.StringSchema;
import org.apache.pulsar.common.schema.KeyValue;
import org.apache.pulsar.common.schema.SchemaInfo;

/** Prints, as one JSON object, the schemas and payloads that Pulsar's client makes of some values. */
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

    private static final Map<String, Object> SAMPLES = new TreeMap<>();

    private static <T> void add(String name, Schema<T> schema, List<T> values) {
        SchemaInfo info = schema.getSchemaInfo();
        SAMPLES.put(name, Map.of("type", info.getType().name(), "definition", info.getSchema(),
                "properties", info.getProperties(), "payloads", values.stream().map(schema::encode).toList()));
    }

    private static List<Numbers> numbers() {
        List<Numbers> all = new ArrayList<>();
        Random random = new Random(1);
        for (int i = 0; i < 3000; i++) {
            Numbers n = new Numbers();
            n.wide = i % 2 == 0 ? i / 100.0 : random.nextGaussian() * Math.pow(10, random.nextInt(24) - 12);
            n.narrow = (float) (i % 2 == 0 ? i / 100.0 : random.nextGaussian() * Math.pow(10, random.nextInt(16) - 10));
            n.text = Character.toString(i < 2000 ? i : 0x1f000 + i);
            all.add(n);
        }
        return all;
    }

    public static void main(String[] args) throws Exception {
        Field field = Field.newBuilder().setKind(Field.Kind.TYPE_BOOL).setName("f").setNumber(-1)
                .addOptions(Option.newBuilder().setName("o")).build();
        add("avro", Schema.AVRO(Plain.class), List.of(new Plain()));
        add("json", Schema.JSON(Plain.class), List.of(new Plain()));
        add("odd json", Schema.JSON(Odd.class), List.of(new Odd()));
        add("json numbers", Schema.JSON(Numbers.class), numbers());
        add("protobuf", Schema.PROTOBUF(Field.class), List.of(field));
        add("native", Schema.PROTOBUF_NATIVE(Field.class), List.of(field));
        add("pair", Schema.KeyValue(Schema.INT32, Schema.JSON(Point.class)),
                List.of(new KeyValue<>(1, new Point()), new KeyValue<>(null, new Point()), new KeyValue<>(1, null)));
        add("utf-16", new StringSchema(StandardCharsets.UTF_16), List.of("é😀", ""));
        add("instant", Schema.INSTANT, List.of(Instant.ofEpochMilli(-1750)));
        add("wall clock", Schema.LOCAL_DATE_TIME, List.of(LocalDateTime.of(1969, 1, 2, 3, 4)));
        new ObjectMapper().writeValue(System.out, SAMPLES);
    }
}
