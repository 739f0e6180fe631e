import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A Connect plugin that copies lines between files and topics. Connect's runtime does all the talking to brokers. */
public final class LineFiles {
  private static final String VERSION = "1";

  private LineFiles() {}

  /** Follows "file", and writes its lines to "topic". */
  public static final class Source extends SourceConnector {
    private Map<String, String> settings;

    @Override public String version() { return VERSION; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> given) { settings = given; }
    @Override public Class<Reader> taskClass() { return Reader.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
    @Override public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> given) { return ExactlyOnceSupport.SUPPORTED; }
    @Override public void stop() {}
  }

  public static final class Reader extends SourceTask {
    private static final int LINES_PER_POLL = 100;

    private Map<String, String> file;
    private String topic;
    private int linesRead;

    @Override public String version() { return VERSION; }
    @Override public void stop() {}

    @Override
    public void start(Map<String, String> settings) {
      file = Map.of("file", settings.get("file"));
      topic = settings.get("topic");
      Map<String, Object> position = context.offsetStorageReader().offset(file);
      linesRead = position == null ? 0 : ((Number) position.get("lines")).intValue();
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
      Thread.sleep(100);
      String[] lines;
      try {
        lines = Files.readString(Path.of(file.get("file"))).split("\n", -1);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      List<SourceRecord> records = new ArrayList<>();
      // The last piece is empty, or a line that is still being written.
      while (linesRead < lines.length - 1 && records.size() < LINES_PER_POLL) {
        String line = lines[linesRead++];
        records.add(new SourceRecord(file, Map.of("lines", linesRead), topic, Schema.STRING_SCHEMA, line));
      }
      return records;
    }
  }

  /** Appends the values of "topics" to "file". */
  public static final class Sink extends SinkConnector {
    private Map<String, String> settings;

    @Override public String version() { return VERSION; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> given) { settings = given; }
    @Override public Class<Writer> taskClass() { return Writer.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
    @Override public void stop() {}
  }

  public static final class Writer extends SinkTask {
    private Path file;

    @Override public String version() { return VERSION; }
    @Override public void start(Map<String, String> settings) { file = Path.of(settings.get("file")); }
    @Override public void stop() {}

    @Override
    public void put(Collection<SinkRecord> records) {
      List<String> lines = records.stream().map(record -> (String) record.value()).toList();
      try {
        Files.write(file, lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
