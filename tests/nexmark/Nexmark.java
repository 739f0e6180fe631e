import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.time.Duration;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The queries of pipelines.go, in Kafka Streams. The arguments are a query's name, then settings as name=value. */
public final class Nexmark {
  private static final Duration WINDOW = Duration.ofSeconds(10);
  private static final Duration HOP = Duration.ofSeconds(2);
  private static final Duration DELAY = Duration.ofSeconds(10);
  private static final Duration WHOLE_RUN = Duration.ofHours(6);
  private static final Set<String> STATES = Set.of("OR", "ID", "CA");
  private static final ObjectMapper JSON = new ObjectMapper().registerModule(new BlackbirdModule());

  public record Person(long id, String name, String email, String creditCard, String city, String state, long dateTime, String extra) {}

  public record Auction(long id, String itemName, String description, long initialBid, long reserve, long dateTime, long expires, long seller, long category, String extra) {}

  public record Bid(long auction, long bidder, long price, long dateTime, String extra) {}

  public record Seller(String name, String city, String state) {}

  public record LocalItem(String name, String city, String state, long auction) {}

  public record HotItem(long start, long auction, long count) {}

  public record Newcomer(long person, String name, long start) {}

  public record Listing(long auction, long reserve, long start) {}

  public record NewSeller(long person, String name, long auction, long reserve, long start) {}

  public record Session(long bidder, long count, long start, long last) {}

  private Nexmark() {}

  public static void main(String[] args) {
    Properties config = new Properties();
    for (int i = 1; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      config.put(setting[0], setting[1]);
    }
    StreamsBuilder builder = new StreamsBuilder();
    switch (args[0]) {
      case "q1" -> convertCurrency(builder);
      case "q3" -> localItems(builder);
      case "q5" -> hotItems(builder);
      case "q8" -> newSellers(builder);
      case "q11" -> sessions(builder);
      default -> throw new IllegalArgumentException("there is no query " + args[0]);
    }
    KafkaStreams streams = new KafkaStreams(builder.build(), config);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    streams.start();
  }

  private static void convertCurrency(StreamsBuilder builder) {
    read(builder, "bids", Bid.class)
        .mapValues(bid -> new Bid(bid.auction(), bid.bidder(), bid.price() * 908 / 1000, bid.dateTime(), bid.extra()))
        .to("results", results(Bid.class));
  }

  private static void localItems(StreamsBuilder builder) {
    KStream<String, Seller> sellers =
        read(builder, "persons", Person.class)
            .filter((id, person) -> STATES.contains(person.state()))
            .mapValues(person -> new Seller(person.name(), person.city(), person.state()));
    read(builder, "auctions", Auction.class)
        .filter((id, auction) -> auction.category() == 10)
        .map((id, auction) -> KeyValue.pair(Long.toString(auction.seller()), auction.id()))
        .join(
            sellers,
            (auction, seller) -> new LocalItem(seller.name(), seller.city(), seller.state(), auction),
            JoinWindows.ofTimeDifferenceAndGrace(WHOLE_RUN, DELAY),
            StreamJoined.with(Serdes.String(), Serdes.Long(), json(Seller.class)))
        .to("results", results(LocalItem.class));
  }

  private static void hotItems(StreamsBuilder builder) {
    read(builder, "bids", Bid.class)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, DELAY).advanceBy(HOP))
        .count()
        .toStream()
        .map((window, count) -> {
          long start = window.window().start();
          return KeyValue.pair(Long.toString(start), new HotItem(start, Long.parseLong(window.key()), count));
        })
        // Counts only rise, so the maximum of their updates is that of the final ones.
        .groupByKey(Grouped.with(Serdes.String(), json(HotItem.class)))
        .reduce((a, b) -> a.count() > b.count() || a.count() == b.count() && a.auction() < b.auction() ? a : b)
        .toStream()
        .to("results", results(HotItem.class));
  }

  private static void newSellers(StreamsBuilder builder) {
    KStream<String, Newcomer> newcomers =
        read(builder, "persons", Person.class).mapValues(person -> new Newcomer(person.id(), person.name(), windowOf(person.dateTime())));
    read(builder, "auctions", Auction.class)
        .map((id, auction) -> KeyValue.pair(Long.toString(auction.seller()), new Listing(auction.id(), auction.reserve(), windowOf(auction.dateTime()))))
        .join(
            newcomers,
            (listing, person) -> listing.start() != person.start() ? null : new NewSeller(person.person(), person.name(), listing.auction(), listing.reserve(), person.start()),
            JoinWindows.ofTimeDifferenceAndGrace(WINDOW, DELAY),
            StreamJoined.with(Serdes.String(), json(Listing.class), json(Newcomer.class)))
        .filter((id, seller) -> seller != null)
        .to("results", results(NewSeller.class));
  }

  private static void sessions(StreamsBuilder builder) {
    read(builder, "bids", Bid.class)
        .map((id, bid) -> KeyValue.pair(Long.toString(bid.bidder()), bid.auction()))
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Long()))
        // Here bids exactly a gap apart share a session, and in the other engine they do not.
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(WINDOW.minusMillis(1), DELAY))
        .count()
        .suppress(Suppressed.untilWindowCloses(BufferConfig.unbounded()))
        .toStream()
        .filter((session, count) -> count != null)
        .map((session, count) -> KeyValue.pair(session.key(), new Session(Long.parseLong(session.key()), count, session.window().start(), session.window().end())))
        .to("results", results(Session.class));
  }

  private static long windowOf(long millis) {
    return millis - millis % WINDOW.toMillis();
  }

  // A record's timestamp is its dateTime.
  private static <T> KStream<String, T> read(StreamsBuilder builder, String topic, Class<T> type) {
    return builder.stream(topic, Consumed.with(Serdes.String(), json(type)));
  }

  private static <T> Produced<String, T> results(Class<T> type) {
    return Produced.with(Serdes.String(), json(type));
  }

  private static <T> Serde<T> json(Class<T> type) {
    ObjectReader reader = JSON.readerFor(type);
    ObjectWriter writer = JSON.writerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return value == null ? null : writer.writeValueAsBytes(value);
          } catch (IOException e) {
            throw new SerializationException(e);
          }
        },
        (topic, data) -> {
          try {
            return data == null ? null : reader.<T>readValue(data);
          } catch (IOException e) {
            throw new SerializationException(e);
          }
        });
  }
}
