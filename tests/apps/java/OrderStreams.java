import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/** Counts each customer's orders by the second, and joins orders to payments. Its argument is a properties file. */
public final class OrderStreams {
  private static final Duration WINDOW = Duration.ofSeconds(1);
  // No record of the test is ever late, so the results do not depend on the order of reading.
  private static final Duration GRACE = Duration.ofHours(2);

  private OrderStreams() {}

  public static void main(String[] args) throws Exception {
    Properties config = new Properties();
    try (Reader file = Files.newBufferedReader(Path.of(args[0]))) {
      config.load(file);
    }
    config.put("default.key.serde", Serdes.StringSerde.class);
    config.put("default.value.serde", Serdes.StringSerde.class);

    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream("orders");
    KStream<String, String> payments = builder.stream("payments");
    orders
        .groupBy((order, customer) -> customer)
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
        .count()
        .toStream()
        .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
        .to("counts");
    orders
        .join(payments, (customer, amount) -> customer + ":" + amount, JoinWindows.ofTimeDifferenceAndGrace(WINDOW, GRACE))
        .to("paid");

    KafkaStreams streams = new KafkaStreams(builder.build(), config);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}
