import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.util.RawValue;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.Header;
import io.debezium.engine.format.Json;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.Properties;

/** Runs Debezium's engine with the arguments, each NAME=VALUE, and prints each record as a line of JSON. */
public class Debezium {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) {
    Properties properties = new Properties();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      properties.setProperty(pair[0], pair[1]);
    }
    OutputStream out = new BufferedOutputStream(System.out, 1 << 16);
    DebeziumEngine<ChangeEvent<String, String>> engine = DebeziumEngine.create(Json.class, Json.class, Json.class)
        .using(properties)
        .notifying((records, committer) -> {
          try {
            for (ChangeEvent<String, String> record : records) {
              out.write(JSON.writeValueAsBytes(line(record)));
              out.write('\n');
            }
            out.flush();
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
          // Only what is printed may count as done.
          for (ChangeEvent<String, String> record : records) {
            committer.markProcessed(record);
          }
          committer.markBatchFinished();
        })
        .using((boolean success, String message, Throwable error) -> {
          if (!success) {
            System.err.println(message);
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
          }
        })
        .build();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      try {
        engine.close();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }));
    engine.run();
  }

  private static ObjectNode line(ChangeEvent<String, String> record) {
    ObjectNode line = JSON.createObjectNode().put("topic", record.destination());
    line.putRawValue("key", raw(record.key()));
    line.putRawValue("value", raw(record.value()));
    ObjectNode headers = line.putObject("headers");
    for (Header<String> header : record.<String>headers()) {
      headers.putRawValue(header.getKey(), raw(header.getValue()));
    }
    return line;
  }

  private static RawValue raw(String json) {
    return new RawValue(json == null || json.isEmpty() ? "null" : json);
  }
}
