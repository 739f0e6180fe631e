import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's Java client. The protocol is described in driver_test.go. */
public final class Driver {
    record Header(String key, String value) {}

    record Message(
            String topic, int partition, long offset, long timestamp, String key, String value, List<Header> headers) {}

    record Request(
            String op,
            String topic,
            List<String> topics,
            String group,
            int partitions,
            Map<String, String> configs,
            String codec,
            List<Message> records,
            List<Boolean> commits) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final BufferedReader IN =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final PrintStream OUT =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

    private final Map<String, Object> connection;

    private Driver(String bootstrap) throws IOException {
        connection = JSON.readerForMapOf(String.class).readValue(System.getenv().getOrDefault("DRIVER_SETTINGS", "{}"));
        connection.put("bootstrap.servers", bootstrap);
    }

    private Map<String, Object> settings(Map<String, String> more) {
        Map<String, Object> all = new HashMap<>(connection);
        all.putAll(more);
        return all;
    }

    public static void main(String[] args) throws Exception {
        System.setOut(System.err); // The client's log must not mix with the replies.
        Driver driver = new Driver(args[0]);
        for (String line = IN.readLine(); line != null; line = IN.readLine()) {
            Request request = JSON.readValue(line, Request.class);
            switch (request.op()) {
                case "consume" -> driver.consume(request);
                case "produce" -> emit(driver.produce(request));
                case "transact" -> emit(driver.transact(request));
                default -> emit(driver.administer(request));
            }
        }
    }

    private static void emit(Map<String, ?> reply) throws IOException {
        OUT.println(JSON.writeValueAsString(reply));
    }

    private Map<String, ?> administer(Request request) throws ExecutionException, InterruptedException {
        String topic = request.topic();
        String group = request.group();
        try (Admin admin = Admin.create(connection)) {
            switch (request.op()) {
                case "createTopic" -> {
                    NewTopic wanted = new NewTopic(topic, Optional.of(request.partitions()), Optional.empty());
                    admin.createTopics(List.of(wanted.configs(request.configs()))).all().get();
                }
                case "growTopic" ->
                    admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(request.partitions()))).all().get();
                case "setConfigs" -> {
                    Collection<AlterConfigOp> changes = request.configs().entrySet().stream()
                            .map(e -> new AlterConfigOp(new ConfigEntry(e.getKey(), e.getValue()), AlterConfigOp.OpType.SET))
                            .toList();
                    admin.incrementalAlterConfigs(Map.of(resource(topic), changes)).all().get();
                }
                case "describeTopic" -> {
                    var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
                    Map<String, String> configs = new HashMap<>();
                    admin.describeConfigs(List.of(resource(topic))).all().get().get(resource(topic)).entries()
                            .forEach(entry -> configs.put(entry.name(), entry.value()));
                    return Map.of("partitions", description.partitions().size(), "configs", configs);
                }
                case "listTopics" -> {
                    return Map.of("names", admin.listTopics().names().get());
                }
                case "deleteTopic" -> admin.deleteTopics(List.of(topic)).all().get();
                case "listGroups" -> {
                    return Map.of("names", admin.listGroups().all().get().stream().map(GroupListing::groupId).toList());
                }
                case "describeGroup" -> {
                    var description = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
                    return Map.of("state", description.groupState().toString(), "members", description.members().size());
                }
                case "groupOffsets" -> {
                    var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
                    return Map.of("committed", offsets.entrySet().stream()
                            .collect(Collectors.toMap(e -> e.getKey().partition(), e -> e.getValue().offset())));
                }
                case "deleteGroup" -> admin.deleteConsumerGroups(List.of(group)).all().get();
                default -> throw new IllegalArgumentException("unknown op " + request.op());
            }
        }
        return Map.of();
    }

    private static ConfigResource resource(String topic) {
        return new ConfigResource(ConfigResource.Type.TOPIC, topic);
    }

    private Map<String, ?> produce(Request request) throws ExecutionException, InterruptedException {
        Map<String, Object> settings = settings(Map.of("compression.type", request.codec()));
        List<Future<RecordMetadata>> sends = new ArrayList<>();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (Message message : request.records()) {
                var record = new ProducerRecord<>(request.topic(), null, message.timestamp(), message.key(), message.value());
                message.headers().forEach(h -> record.headers().add(h.key(), h.value().getBytes(StandardCharsets.UTF_8)));
                sends.add(producer.send(record));
            }
        }
        List<Map<String, ?>> acks = new ArrayList<>();
        for (Future<RecordMetadata> send : sends) {
            acks.add(Map.of("partition", send.get().partition(), "offset", send.get().offset()));
        }
        return Map.of("acks", acks);
    }

    private Map<String, ?> transact(Request request) {
        Map<String, Object> producing = settings(Map.of("transactional.id", request.group()));
        Map<String, Object> consuming = settings(Map.of("group.id", request.group()));
        try (var producer = new KafkaProducer<>(producing, new StringSerializer(), new StringSerializer());
                var consumer = new KafkaConsumer<>(consuming, new StringDeserializer(), new StringDeserializer())) {
            producer.initTransactions();
            for (int number = 0; number < request.commits().size(); number++) {
                producer.beginTransaction();
                for (int partition = 0; partition < request.partitions(); partition++) {
                    producer.send(new ProducerRecord<>(request.topic(), partition, null, String.valueOf(number)));
                }
                producer.flush();
                var offsets = Map.of(new TopicPartition(request.topic(), 0), new OffsetAndMetadata(number));
                producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
                if (request.commits().get(number)) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
            }
        }
        return Map.of();
    }

    private void consume(Request request) throws IOException {
        Map<String, Object> settings = settings(Map.of("group.id", request.group(), "auto.offset.reset", "earliest"));
        Optional.ofNullable(request.configs()).ifPresent(settings::putAll);
        CompletableFuture<Long> inputEnded = CompletableFuture.supplyAsync(() -> IN.lines().count());
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            if (request.topics().get(0).startsWith("^")) {
                consumer.subscribe(new SubscriptionPattern(request.topics().get(0)));
            } else {
                consumer.subscribe(request.topics());
            }
            List<Integer> reported = List.of();
            while (!inputEnded.isDone()) {
                for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(100))) {
                    emit(Map.of("record", message(record)));
                }
                List<Integer> assigned = consumer.assignment().stream().map(TopicPartition::partition).sorted().toList();
                if (!assigned.equals(reported)) {
                    emit(Map.of("assigned", assigned));
                    reported = assigned;
                }
            }
        }
    }

    private static Message message(ConsumerRecord<String, String> record) {
        List<Header> headers = new ArrayList<>();
        record.headers().forEach(h -> headers.add(new Header(h.key(), new String(h.value(), StandardCharsets.UTF_8))));
        return new Message(
                record.topic(), record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers);
    }
}
