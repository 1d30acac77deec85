import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.coordinator.group.api.assignor.GroupSpec;
import org.apache.kafka.coordinator.group.api.assignor.SubscribedTopicDescriber;
import org.apache.kafka.coordinator.group.api.assignor.SubscriptionType;
import org.apache.kafka.coordinator.group.assignor.UniformAssignor;
import org.apache.kafka.coordinator.group.modern.Assignment;
import org.apache.kafka.coordinator.group.modern.GroupSpecImpl;
import org.apache.kafka.coordinator.group.modern.MemberSubscriptionAndAssignmentImpl;

/** Reads a problem as a line of JSON, then runs Kafka's uniform assignor once for each line. */
public final class KafkaAssignor {
  /** For each topic its partitions' holders, and for each member its subscription. */
  public record Problem(Integer[][] holders, int[][] subscriptions, int[] members) {}

  private record Topics(Map<Uuid, Integer> sizes) implements SubscribedTopicDescriber {
    @Override
    public int numPartitions(Uuid topic) {
      return sizes.get(topic);
    }

    @Override
    public Set<String> racksForPartition(Uuid topic, int partition) {
      return Set.of();
    }
  }

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var problem = new ObjectMapper().readValue(input.readLine(), Problem.class);
    var random = new Random(1);
    var ids = new ArrayList<Uuid>();
    var topics = new Topics(new HashMap<>());
    for (var partitions : problem.holders()) {
      var id = new Uuid(random.nextLong(), random.nextLong());
      ids.add(id);
      topics.sizes().put(id, partitions.length);
    }
    var group = group(problem, ids);
    var assignor = new UniformAssignor();
    System.out.println("done");
    while (input.readLine() != null) {
      int members = assignor.assign(group, topics).members().size();
      System.out.println(members == problem.members().length ? "done" : "members are missing");
    }
  }

  private static GroupSpec group(Problem problem, List<Uuid> ids) {
    var held = new HashMap<Integer, Map<Uuid, Set<Integer>>>();
    var holders = new HashMap<Uuid, Map<Integer, String>>();
    for (int topic = 0; topic < ids.size(); topic++) {
      var id = ids.get(topic);
      for (int partition = 0; partition < problem.holders()[topic].length; partition++) {
        var seat = problem.holders()[topic][partition];
        if (seat != null) {
          var ofMember = held.computeIfAbsent(seat, absent -> new HashMap<>());
          ofMember.computeIfAbsent(id, absent -> new HashSet<>()).add(partition);
          holders.computeIfAbsent(id, absent -> new HashMap<>()).put(partition, "member-" + seat);
        }
      }
    }
    var subscriptions = new ArrayList<Set<Uuid>>();
    for (var places : problem.subscriptions()) {
      var subscription = new HashSet<Uuid>();
      for (int topic : places) {
        subscription.add(ids.get(topic));
      }
      subscriptions.add(subscription);
    }
    var members = new HashMap<String, MemberSubscriptionAndAssignmentImpl>();
    for (int seat = 0; seat < problem.members().length; seat++) {
      var subscription = subscriptions.get(problem.members()[seat]);
      var earlier = new Assignment(held.getOrDefault(seat, Map.of()));
      members.put(
          "member-" + seat,
          new MemberSubscriptionAndAssignmentImpl(
              Optional.empty(), Optional.empty(), subscription, earlier));
    }
    var type =
        subscriptions.size() == 1 ? SubscriptionType.HOMOGENEOUS : SubscriptionType.HETEROGENEOUS;
    return new GroupSpecImpl(members, type, holders);
  }
}
