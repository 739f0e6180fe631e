import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Works off a queue until its standard input has something to read. Each value starts with what to do with its record.
 * It prints the value, the delivery count and the acknowledgement of each record that it gets.
 */
public final class ShareWorker {
    private ShareWorker() {}

    /** Takes a broker's address, a group, a topic and an acquire mode. */
    public static void main(String[] args) throws IOException {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0],
                "group.id", args[1],
                "share.acknowledgement.mode", "explicit",
                "share.acquire.mode", args[3],
                "max.poll.records", 50);
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[2]));
            var renewed = new HashSet<String>();
            while (System.in.available() == 0) {
                for (ConsumerRecord<String, String> job : consumer.poll(Duration.ofMillis(200))) {
                    short deliveries = job.deliveryCount().orElseThrow();
                    AcknowledgeType verdict = switch (job.value().split("-")[0]) {
                        case "retry" -> deliveries == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
                        case "slow" -> renewed.add(job.value()) ? AcknowledgeType.RENEW : AcknowledgeType.ACCEPT;
                        case "bad" -> AcknowledgeType.REJECT;
                        case "poison" -> AcknowledgeType.RELEASE;
                        default -> AcknowledgeType.ACCEPT;
                    };
                    consumer.acknowledge(job, verdict);
                    System.out.println(job.value() + " " + deliveries + " " + verdict);
                }
                consumer.commitSync().values().forEach(failure -> failure.ifPresent(cause -> {
                    throw cause;
                }));
            }
        }
    }
}
