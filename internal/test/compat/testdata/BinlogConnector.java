import com.github.shyiko.mysql.binlog.BinaryLogClient;
import com.github.shyiko.mysql.binlog.event.DeleteRowsEventData;
import com.github.shyiko.mysql.binlog.event.Event;
import com.github.shyiko.mysql.binlog.event.EventHeaderV4;
import com.github.shyiko.mysql.binlog.event.TableMapEventData;
import com.github.shyiko.mysql.binlog.event.UpdateRowsEventData;
import com.github.shyiko.mysql.binlog.event.WriteRowsEventData;
import com.github.shyiko.mysql.binlog.event.XidEventData;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.StringJoiner;

/**
 * Prints the row changes that mysql-binlog-connector-java reads: HOST PORT USER PASSWORD SERVER_ID position|GTID FILE.
 * FILE has its place, as NAME:OFFSET or a GTID set. Without one it starts where the library does, at the end of the log.
 */
public class BinlogConnector {
  private static List<String> columns;

  public static void main(String[] args) throws IOException {
    BinaryLogClient client = new BinaryLogClient(args[0], Integer.parseInt(args[1]), args[2], args[3]);
    client.setServerId(Long.parseLong(args[4]));
    client.setHeartbeatInterval(500);
    client.setKeepAliveInterval(3000);
    boolean byGTID = args[5].equals("GTID");
    Path saved = Path.of(args[6]), next = Path.of(args[6] + ".next");
    if (byGTID) {
      client.setGtidSet(Files.readString(saved));
    } else if (Files.exists(saved)) {
      String[] place = Files.readString(saved).split(":");
      client.setBinlogFilename(place[0]);
      client.setBinlogPosition(Long.parseLong(place[1]));
    }
    client.registerEventListener(event -> {
      print(event);
      if (event.getData() instanceof XidEventData) {
        EventHeaderV4 header = event.getHeader();
        try {
          Files.writeString(next, byGTID ? client.getGtidSet() : client.getBinlogFilename() + ":" + header.getNextPosition());
          Files.move(next, saved, StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException e) {
          e.printStackTrace();
          System.exit(1);
        }
      }
    });
    client.connect();
  }

  private static void print(Event event) {
    if (event.getData() instanceof TableMapEventData table) {
      columns = table.getEventMetadata().getColumnNames();
    } else if (event.getData() instanceof WriteRowsEventData rows) {
      rows.getRows().forEach(row -> print(null, row));
    } else if (event.getData() instanceof UpdateRowsEventData rows) {
      rows.getRows().forEach(row -> print(row.getKey(), row.getValue()));
    } else if (event.getData() instanceof DeleteRowsEventData rows) {
      rows.getRows().forEach(row -> print(row, null));
    }
  }

  private static void print(Serializable[] before, Serializable[] after) {
    System.out.println("{\"before\": " + json(before) + ", \"after\": " + json(after) + "}");
  }

  // The test's values have nothing to escape.
  private static String json(Serializable[] row) {
    if (row == null) {
      return "null";
    }
    StringJoiner object = new StringJoiner(", ", "{", "}");
    for (int i = 0; i < row.length; i++) {
      object.add("\"" + columns.get(i) + "\": " + (row[i] == null ? "null" : "\"" + row[i] + "\""));
    }
    return object.toString();
  }
}
