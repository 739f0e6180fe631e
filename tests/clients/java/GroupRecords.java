import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import org.apache.kafka.coordinator.common.runtime.CoordinatorRecord;
import org.apache.kafka.coordinator.group.GroupCoordinatorRecordSerde;
import org.apache.kafka.coordinator.group.generated.CoordinatorRecordJsonConverters;

/**
 * Reads records of __consumer_offsets as Kafka's coordinator does, and prints each as its type, key and value. A line
 * of input is a key and a value in hex; a tombstone has only the key. It fails unless Kafka would write the same bytes.
 */
public final class GroupRecords {
    private GroupRecords() {}

    public static void main(String[] args) throws IOException {
        var serde = new GroupCoordinatorRecordSerde();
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
        }
    }
}
