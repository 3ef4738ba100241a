import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.Date;
import java.util.List;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.schema.SchemaDefinition;
import org.apache.pulsar.client.impl.schema.StringSchema;
import org.apache.pulsar.client.impl.schema.generic.GenericAvroRecord;
import org.apache.pulsar.client.impl.schema.generic.GenericAvroSchema;
import org.apache.pulsar.common.schema.SchemaInfo;
import org.apache.pulsar.common.schema.SchemaType;

/** Sends any bytes under a given schema, and makes such bytes from values with Pulsar's own classes. */
final class Encoding implements Schema<byte[]> {
    private static final Schema<Pojo> POJO = Schema.AVRO(
            SchemaDefinition.<Pojo>builder().withPojo(Pojo.class).withJSR310ConversionEnabled(true).build());

    private final SchemaInfo info;

    Encoding(JsonNode schema) throws IOException {
        var type = SchemaType.valueOf(schema.get("type").asText());
        byte[] definition = schema.get("definition").binaryValue();
        info = type == SchemaType.AVRO && definition.length == 0
                ? POJO.getSchemaInfo()
                : SchemaInfo.builder().name("test").type(type).schema(definition)
                        .properties(Main.strings(schema.get("properties"))).build();
    }

    byte[] encodeValue(JsonNode value) throws IOException {
        return switch (info.getType()) {
            case STRING -> StringSchema.fromSchemaInfo(info).encode(value.asText());
            case BOOLEAN -> convert(Schema.BOOL, Boolean.class, value);
            case INT8 -> convert(Schema.INT8, Byte.class, value);
            case INT16 -> convert(Schema.INT16, Short.class, value);
            case INT32 -> convert(Schema.INT32, Integer.class, value);
            case INT64 -> convert(Schema.INT64, Long.class, value);
            case FLOAT -> convert(Schema.FLOAT, Float.class, value);
            case DOUBLE -> convert(Schema.DOUBLE, Double.class, value);
            case DATE -> Schema.DATE.encode(new Date(value.asLong()));
            case TIME -> Schema.TIME.encode(new Time(value.asLong()));
            case TIMESTAMP -> Schema.TIMESTAMP.encode(new Timestamp(value.asLong()));
            case INSTANT -> convert(Schema.INSTANT, Instant.class, value);
            case LOCAL_DATE -> convert(Schema.LOCAL_DATE, LocalDate.class, value);
            case LOCAL_TIME -> convert(Schema.LOCAL_TIME, LocalTime.class, value);
            case LOCAL_DATE_TIME -> convert(Schema.LOCAL_DATE_TIME, LocalDateTime.class, value);
            case AVRO -> info == POJO.getSchemaInfo() ? convert(POJO, Pojo.class, value) : encodeRecord(value);
            default -> throw new IllegalArgumentException("send a payload, not a value, for " + info.getType());
        };
    }

    private static <T> byte[] convert(Schema<T> schema, Class<T> type, JsonNode value) throws IOException {
        return schema.encode(Main.JSON.treeToValue(value, type));
    }

    private byte[] encodeRecord(JsonNode value) throws IOException {
        var schema = new GenericAvroSchema(info);
        var avro = schema.getAvroSchema();
        GenericRecord record = new GenericDatumReader<GenericRecord>(avro)
                .read(null, DecoderFactory.get().jsonDecoder(avro, value.toString()));
        return schema.encode(new GenericAvroRecord(null, avro, List.of(), record));
    }

    @Override
    public byte[] encode(byte[] payload) {
        return payload;
    }

    @Override
    public SchemaInfo getSchemaInfo() {
        return info;
    }

    @Override
    public Schema<byte[]> clone() {
        return this;
    }
}
