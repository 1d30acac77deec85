import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A Kafka Streams application that totals each customer's paid orders by window. Its argument is a
 * properties file. harness/streams.py describes its topics, and computes what it must write.
 */
public final class Sales {
  private static final Duration TIME_TO_PAY = Duration.ofSeconds(1);
  private static final Duration WINDOW = Duration.ofSeconds(5);

  /** No record is ever too late, so the results do not depend on how partitions interleave. */
  private static final Duration GRACE = Duration.ofDays(1);

  private Sales() {}

  public static void main(String[] args) throws Exception {
    Properties config = Utils.loadProps(args[0]);
    var streams = new KafkaStreams(topology(), config);
    var failed = new CountDownLatch(1);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            failed.countDown();
          }
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
    failed.await();
    System.exit(1);
  }

  private static Topology topology() {
    var builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream("orders");
    KStream<String, String> payments = builder.stream("payments");
    KStream<String, String> sales =
        orders.join(
            payments,
            (customer, amount) -> customer + " " + amount,
            JoinWindows.ofTimeDifferenceAndGrace(TIME_TO_PAY, GRACE));
    sales.to("sales");
    sales
        .map((order, sale) -> KeyValue.pair(sale.split(" ")[0], sale.split(" ")[1]))
        .groupByKey(Grouped.as("by-customer"))
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
        .aggregate(() -> "0 0", (customer, amount, total) -> add(total, amount))
        .toStream((windowed, total) -> windowed.key() + " " + windowed.window().start())
        .to("totals");
    return builder.build();
  }

  private static String add(String total, String amount) {
    String[] countAndSum = total.split(" ");
    long count = Long.parseLong(countAndSum[0]) + 1;
    return count + " " + (Long.parseLong(countAndSum[1]) + Long.parseLong(amount));
  }
}
