import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.common.utils.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, which takes longer to start than they do to run.
 * It reads a line {"main", "arguments", "input"} and answers {"status", "output", "errors"}.
 */
public final class ToolRunner {
  private static final ObjectMapper JSON = new ObjectMapper();

  // The same for every tool, because the logger keeps the stream that it first saw.
  private static final ByteArrayOutputStream OUTPUT = new ByteArrayOutputStream();
  private static final ByteArrayOutputStream ERRORS = new ByteArrayOutputStream();

  private ToolRunner() {}

  public static void main(String[] args) throws Exception {
    var orders = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream answers = System.out;
    for (String line = orders.readLine(); line != null; line = orders.readLine()) {
      JsonNode order = JSON.readTree(line);
      System.setIn(new ByteArrayInputStream(order.get("input").asText().getBytes(UTF_8)));
      System.setOut(new PrintStream(OUTPUT, true, UTF_8));
      System.setErr(new PrintStream(ERRORS, true, UTF_8));
      String[] arguments = JSON.treeToValue(order.get("arguments"), String[].class);
      int status = run(order.get("main").asText(), arguments);
      var answer = Map.of("status", status, "output", take(OUTPUT), "errors", take(ERRORS));
      answers.println(JSON.writeValueAsString(answer));
    }
    System.exit(0);
  }

  private static int run(String mainClass, String[] arguments) {
    var exited = new CompletableFuture<Integer>();
    List<Runnable> hooks = new CopyOnWriteArrayList<>();
    Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
    Exit.setExitProcedure(
        (status, message) -> {
          exited.complete(status);
          // Like System.exit, it never returns. The tools would catch an exception and go on.
          new CompletableFuture<Void>().join();
        });
    Runnable tool =
        () -> {
          try {
            var main = Class.forName(mainClass).getMethod("main", String[].class);
            main.invoke(null, (Object) arguments);
            exited.complete(0);
          } catch (ReflectiveOperationException failure) {
            failure.printStackTrace();
            exited.complete(1);
          }
        };
    new Thread(tool).start();
    int status = exited.join();
    hooks.forEach(Runnable::run);
    return status;
  }

  private static String take(ByteArrayOutputStream stream) {
    String text = stream.toString(UTF_8);
    stream.reset();
    return text;
  }
}
