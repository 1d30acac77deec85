import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.security.scram.ScramLoginModule;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's own client by the contract in compat-tests/README.md. */
public final class Driver {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final BufferedReader INPUT =
      new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private static final Map<String, Class<?>> ASSIGNORS =
      Map.of(
          "range", RangeAssignor.class,
          "roundrobin", RoundRobinAssignor.class,
          "sticky", StickyAssignor.class,
          "cooperative-sticky", CooperativeStickyAssignor.class);

  private Driver() {}

  public static void main(String[] args) throws Exception {
    JsonNode options = JSON.readTree(args[1]);
    switch (args[0]) {
      case "produce" -> produce(options);
      case "consume" -> consume(options);
      case "transact" -> transact(options);
      default -> throw new IllegalArgumentException("unknown command " + args[0]);
    }
  }

  private static Properties connection(JsonNode options) {
    var config = new Properties();
    config.put("bootstrap.servers", options.get("bootstrap").asText());
    config.put("client.id", options.get("client_id").asText());
    if (options.path("no_rebootstrap").asBoolean()) {
      config.put("metadata.recovery.strategy", "none");
    }
    JsonNode login = options.get("login");
    if (!login.isNull()) {
      config.put("security.protocol", "SASL_SSL");
      config.put("ssl.truststore.type", "PEM");
      config.put("ssl.truststore.location", login.get("ca").asText());
      config.put("sasl.mechanism", login.get("mechanism").asText());
      // As JSON, the two are quoted as JAAS wants them.
      config.put(
          "sasl.jaas.config",
          "%s required username=%s password=%s;"
              .formatted(
                  ScramLoginModule.class.getName(), login.get("user"), login.get("password")));
    }
    return config;
  }

  private static void produce(JsonNode options) throws IOException, InterruptedException {
    Properties config = connection(options);
    config.put("compression.type", options.get("codec").asText());
    config.put("enable.idempotence", true);
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(config, text, text)) {
      for (String line = INPUT.readLine(); line != null; line = INPUT.readLine()) {
        List<Future<RecordMetadata>> answers = new ArrayList<>();
        for (JsonNode record : JSON.readTree(line)) {
          answers.add(producer.send(toRecord(options.get("topic").asText(), record)));
        }
        int count = 0;
        for (int index = 0; index < answers.size(); index++) {
          try {
            answers.get(index).get();
            count++;
          } catch (ExecutionException failure) {
            System.out.println(outlived(options, failure.getCause()).put("index", index));
          }
        }
        System.out.println(event("acked").put("count", count));
      }
    }
  }

  private static ObjectNode outlived(JsonNode options, Throwable failure) {
    if (!options.path("outlive_errors").asBoolean()) {
      throw new IllegalStateException(failure);
    }
    return event("error").put("message", failure.toString());
  }

  private static ProducerRecord<String, String> toRecord(String topic, JsonNode json) {
    var record =
        new ProducerRecord<>(
            topic,
            json.get("partition").asInt(),
            json.get("key").asText(),
            json.get("value").asText());
    for (var header : json.get("headers").properties()) {
      record.headers().add(header.getKey(), header.getValue().asText().getBytes(UTF_8));
    }
    return record;
  }

  private static Properties membership(JsonNode options) {
    Properties config = connection(options);
    config.put("group.id", options.get("group").asText());
    config.put("group.protocol", options.get("protocol").asText());
    config.put("auto.offset.reset", "earliest");
    config.put("auto.commit.interval.ms", options.get("interval_ms").asInt());
    config.put("fetch.max.wait.ms", options.get("interval_ms").asInt());
    Optional<String> assignor = optional(options, "assignor");
    if (options.get("protocol").asText().equals("classic")) {
      config.put("session.timeout.ms", options.get("session_timeout_ms").asInt());
      config.put("heartbeat.interval.ms", options.get("interval_ms").asInt());
      assignor.ifPresent(
          name -> config.put("partition.assignment.strategy", ASSIGNORS.get(name).getName()));
    } else {
      assignor.ifPresent(name -> config.put("group.remote.assignor", name));
    }
    optional(options, "instance_id").ifPresent(id -> config.put("group.instance.id", id));
    optional(options, "rack").ifPresent(rack -> config.put("client.rack", rack));
    return config;
  }

  private static Optional<String> optional(JsonNode options, String name) {
    return Optional.ofNullable(options.get(name).textValue());
  }

  private static void consume(JsonNode options) throws InterruptedException {
    // A daemon, so that an exception in this thread ends the process.
    var watcher = new Thread(() -> INPUT.lines().count());
    watcher.setDaemon(true);
    watcher.start();
    var text = new StringDeserializer();
    try (var consumer = new KafkaConsumer<>(membership(options), text, text)) {
      var reporter = new ChangeReporter();
      optional(options, "pattern")
          .ifPresentOrElse(
              pattern -> consumer.subscribe(new SubscriptionPattern(pattern), reporter),
              () -> consumer.subscribe(List.of(options.get("topic").asText()), reporter));
      while (watcher.isAlive()) {
        try {
          consumer.poll(Duration.ofMillis(100)).forEach(Driver::report);
        } catch (KafkaException failure) {
          System.out.println(outlived(options, failure));
          Thread.sleep(options.get("interval_ms").asInt());
        }
      }
    }
  }

  private static void report(ConsumerRecord<String, String> record) {
    ObjectNode event =
        event("record")
            .put("topic", record.topic())
            .put("partition", record.partition())
            .put("offset", record.offset())
            .put("key", record.key())
            .put("value", record.value());
    ObjectNode headers = event.putObject("headers");
    for (Header header : record.headers()) {
      headers.put(header.key(), new String(header.value(), UTF_8));
    }
    System.out.println(event);
  }

  private static void transact(JsonNode options) throws IOException {
    Properties reading = connection(options);
    reading.put("group.id", options.get("group").asText());
    reading.put("auto.offset.reset", "earliest");
    reading.put("enable.auto.commit", false);
    reading.put("max.poll.records", 1);
    Properties writing = connection(options);
    writing.put("transactional.id", options.get("group").asText());
    String output = options.get("output").asText();
    var text = new StringSerializer();
    var parsed = new StringDeserializer();
    try (var consumer = new KafkaConsumer<>(reading, parsed, parsed);
        var producer = new KafkaProducer<>(writing, text, text)) {
      consumer.subscribe(List.of(options.get("topic").asText()));
      producer.initTransactions();
      for (String line = INPUT.readLine(); line != null; line = INPUT.readLine()) {
        ConsumerRecord<String, String> record = nextRecord(consumer);
        var source = new TopicPartition(record.topic(), record.partition());
        producer.beginTransaction();
        for (int partition = 0; partition < options.get("partitions").asInt(); partition++) {
          producer.send(new ProducerRecord<>(output, partition, null, record.value()));
        }
        producer.sendOffsetsToTransaction(
            Map.of(source, new OffsetAndMetadata(record.offset() + 1)), consumer.groupMetadata());
        producer.flush();
        if (JSON.readTree(line).get("commit").asBoolean()) {
          producer.commitTransaction();
        } else {
          producer.abortTransaction();
          consumer.seek(source, record.offset());
        }
        System.out.println(event("ended"));
      }
    }
  }

  private static ConsumerRecord<String, String> nextRecord(KafkaConsumer<String, String> consumer) {
    while (true) {
      for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(100))) {
        return record;
      }
    }
  }

  private static ObjectNode event(String name) {
    return JSON.createObjectNode().put("event", name);
  }

  private static final class ChangeReporter implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      report("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      report("revoked", partitions);
    }

    private static void report(String change, Collection<TopicPartition> partitions) {
      for (TopicPartition changed : partitions) {
        System.out.println(
            event(change)
                .put("topic", changed.topic())
                .put("partition", changed.partition())
                .put("at_us", ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now())));
      }
    }
  }
}
