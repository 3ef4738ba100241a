import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import org.apache.avro.reflect.AvroSchema;

/** A class such as applications give to Schema.AVRO, which derives the schema by reflection. */
public final class Pojo {
    public enum Colour { RED, GREEN, BLUE }

    public static final class Point {
        public double x;
        public double y;
    }

    public long id;
    public int count;
    public short small;
    public boolean flag;
    public float ratio;
    public Long optional;
    public String name;
    public byte[] blob;
    public Colour colour;
    public Point point;
    public List<String> tags;
    public Map<String, Long> totals;
    public Instant at;
    public LocalDate day;

    @AvroSchema("[\"null\", {\"type\": \"bytes\", \"logicalType\": \"decimal\", \"precision\": 12, \"scale\": 2}]")
    public BigDecimal amount;
}
