import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.coordinator.common.runtime.CoordinatorRecord;
import org.apache.kafka.coordinator.group.GroupCoordinatorRecordSerde;
import org.apache.kafka.coordinator.group.generated.CoordinatorRecordJsonConverters;
import org.apache.kafka.tools.consumer.OffsetsMessageFormatter;

/**
 * Reads records of __consumer_offsets as Kafka's coordinator does, and fails unless it would write the same bytes. It
 * prints each as its type, key and value, and then as Kafka's formatter of offsets does. A line of input is a key and
 * a value in hex; a tombstone has only the key.
 */
public final class GroupRecords {
    private GroupRecords() {}

    public static void main(String[] args) throws IOException {
        var serde = new GroupCoordinatorRecordSerde();
        var offsets = new OffsetsMessageFormatter();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] fields = line.split(" ");
            byte[] key = HexFormat.of().parseHex(fields[0]);
            byte[] value = fields.length > 1 ? HexFormat.of().parseHex(fields[1]) : null;
            CoordinatorRecord record = serde.deserialize(ByteBuffer.wrap(key), value == null ? null : ByteBuffer.wrap(value));
            if (!Arrays.equals(serde.serializeKey(record), key) || !Arrays.equals(serde.serializeValue(record), value)) {
                throw new IllegalStateException("Kafka writes other bytes for " + record + " than " + line);
            }
            Object shown = value == null
                    ? null
                    : CoordinatorRecordJsonConverters.writeRecordValueAsJson(record.value().message(), record.value().version());
            System.out.println(record.key().getClass().getSimpleName() + " "
                    + CoordinatorRecordJsonConverters.writeRecordKeyAsJson(record.key()) + " " + shown);
            offsets.writeTo(new ConsumerRecord<>("__consumer_offsets", 0, 0, key, value), System.out);
            System.out.println();
        }
    }
}
