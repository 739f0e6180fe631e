import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Turns each "customer amount" in the topic orders into that customer's total so far, in totals. */
public final class FlinkTotals {
  private FlinkTotals() {}

  public static void main(String[] args) throws Exception {
    Configuration settings = new Configuration();
    settings.set(RestartStrategyOptions.RESTART_STRATEGY, "fixed-delay");
    settings.set(RestartStrategyOptions.RESTART_STRATEGY_FIXED_DELAY_ATTEMPTS, 10);
    settings.set(RestartStrategyOptions.RESTART_STRATEGY_FIXED_DELAY_DELAY, Duration.ofSeconds(1));
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(2, settings);
    flink.enableCheckpointing(1000);

    KafkaSource<String> orders = KafkaSource.<String>builder()
        .setBootstrapServers(args[0]).setTopics("orders").setGroupId("flink")
        .setValueOnlyDeserializer(new SimpleStringSchema()).build();
    KafkaSink<String> totals = KafkaSink.<String>builder()
        .setBootstrapServers(args[0]).setRecordSerializer(new ByCustomer())
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix("flink")
        // Flink's default of an hour is over the broker's transaction.max.timeout.ms.
        .setProperty("transaction.timeout.ms", "600000").build();
    flink.fromSource(orders, WatermarkStrategy.noWatermarks(), "orders")
        .keyBy(order -> order.split(" ")[0]).map(new RunningTotal()).sinkTo(totals);
    flink.execute("totals");
  }

  private static final class RunningTotal extends RichMapFunction<String, String> {
    private static final long serialVersionUID = 1;
    private static final long FAILING_AMOUNT = 2900;
    private static volatile boolean hasFailed;
    private transient ValueState<Long> total;

    @Override
    public void open(OpenContext context) {
      total = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Long.class));
    }

    @Override
    public String map(String order) throws Exception {
      String[] fields = order.split(" ");
      long amount = Long.parseLong(fields[1]);
      if (amount == FAILING_AMOUNT && !hasFailed) {
        hasFailed = true;
        Thread.sleep(3000); // for the sink to send what is then aborted
        throw new IllegalStateException("failing once, to be restored from a checkpoint");
      }
      total.update(amount + (total.value() == null ? 0 : total.value()));
      return fields[0] + " " + total.value();
    }
  }

  private static final class ByCustomer implements KafkaRecordSerializationSchema<String> {
    private static final long serialVersionUID = 1;

    @Override
    public ProducerRecord<byte[], byte[]> serialize(String total, KafkaSinkContext context, Long timestamp) {
      String[] fields = total.split(" ");
      return new ProducerRecord<>("totals", fields[0].getBytes(StandardCharsets.UTF_8), fields[1].getBytes(StandardCharsets.UTF_8));
    }
  }
}
