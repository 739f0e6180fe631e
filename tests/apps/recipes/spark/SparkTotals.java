import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Adds up the new "customer amount" records of the topic orders, writes the totals that changed, and ends. */
public final class SparkTotals {
  private SparkTotals() {}

  public static void main(String[] args) throws Exception {
    SparkSession spark = SparkSession.builder().master("local[2]")
        .config("spark.ui.enabled", false).config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", 2).getOrCreate();
    spark.readStream().format("kafka")
        .option("kafka.bootstrap.servers", args[0]).option("subscribe", "orders").option("startingOffsets", "earliest")
        .option("maxOffsetsPerTrigger", 500).load()
        .selectExpr("key", "cast(split(cast(value as string), ' ')[1] as long) as amount")
        .groupBy("key").sum("amount")
        .selectExpr("key", "cast(`sum(amount)` as string) as value")
        .writeStream().format("kafka").outputMode("update").trigger(Trigger.AvailableNow())
        .option("kafka.bootstrap.servers", args[0]).option("topic", "totals").option("checkpointLocation", args[1])
        .start().awaitTermination();
    spark.stop();
  }
}
