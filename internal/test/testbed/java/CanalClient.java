import com.alibaba.fastjson2.JSON;
import com.alibaba.otter.canal.client.CanalConnector;
import com.alibaba.otter.canal.client.CanalConnectors;
import com.alibaba.otter.canal.protocol.CanalEntry.*;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.exception.CanalClientException;
import com.google.protobuf.MessageOrBuilder;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.sql.*;
import java.util.*;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * A program on Canal's client, with its stock connectors. The arguments are the addresses between commas, the user, the password,
 * the destination, the filter, and one of these tasks:
 *
 * <ul>
 *   <li>print TABLE: prints each entry as a line of JSON, until the transaction that changes that table ends.
 *   <li>count ROWS: reads that many rows. It prints their number, and the rows a second after the first third, in which the JVMs warm up.
 *   <li>rebuild JDBC-URL: applies the entries to another server, for ever. It prints "connected" each time that it has to begin anew.
 * </ul>
 */
public class CanalClient {
  private static final int BATCH_SIZE = 5 * 1024; // that of Canal's example
  private static final PrintStream out = System.out;

  public static void main(String[] args) throws Exception {
    System.setOut(System.err); // Canal's logger writes there
    List<InetSocketAddress> addresses = Arrays.stream(args[0].split(","))
        .map(address -> new InetSocketAddress(address.split(":")[0], Integer.parseInt(address.split(":")[1]))).toList();
    CanalConnector canal = addresses.size() == 1
        ? CanalConnectors.newSingleConnector(addresses.get(0), args[3], args[1], args[2])
        : CanalConnectors.newClusterConnector(addresses, args[3], args[1], args[2]);
    switch (args[5]) {
      case "print" -> print(canal, args[4], args[6]);
      case "count" -> count(canal, args[4], Long.parseLong(args[6]));
      case "rebuild" -> rebuild(canal, args[4], DriverManager.getConnection(args[6]));
      default -> throw new IllegalArgumentException(args[5]);
    }
    canal.unsubscribe();
    canal.disconnect();
  }

  private static void print(CanalConnector canal, String filter, String lastTable) throws Exception {
    canal.connect();
    canal.subscribe(filter);
    for (boolean last = false; ; ) {
      for (Entry entry : canal.get(BATCH_SIZE, 100L, TimeUnit.MILLISECONDS).getEntries()) {
        Map<String, Object> fields = fields(entry);
        fields.put("storeValue", fields(switch (entry.getEntryType()) {
          case TRANSACTIONBEGIN -> TransactionBegin.parseFrom(entry.getStoreValue());
          case TRANSACTIONEND -> TransactionEnd.parseFrom(entry.getStoreValue());
          default -> RowChange.parseFrom(entry.getStoreValue());
        }));
        out.writeBytes(JSON.toJSONBytes(fields));
        out.println();
        last |= entry.getHeader().getTableName().equals(lastTable) && entry.getHeader().getEventType() == EventType.INSERT;
        if (last && entry.getEntryType() == EntryType.TRANSACTIONEND) {
          return;
        }
      }
    }
  }

  /** Returns every field that is set, with text for each plain value. */
  private static Map<String, Object> fields(MessageOrBuilder message) {
    Map<String, Object> fields = new TreeMap<>();
    message.getAllFields().forEach((field, value) -> fields.put(field.getName(), plain(value)));
    return fields;
  }

  private static Object plain(Object value) {
    if (value instanceof List<?> list) {
      return list.stream().map(CanalClient::plain).toList();
    }
    return value instanceof MessageOrBuilder message ? fields(message) : value.toString();
  }

  private static void count(CanalConnector canal, String filter, long wanted) throws Exception {
    canal.connect();
    long rows = 0, warmRows = 0, warmAt = 0;
    canal.subscribe(filter);
    while (rows < wanted) {
      // With a timeout, Canal's server would wait for a full batch at the end of the log.
      Message batch = canal.getWithoutAck(BATCH_SIZE);
      if (batch.getId() == -1) {
        Thread.sleep(5);
        continue;
      }
      for (Entry entry : batch.getEntries()) {
        if (entry.getEntryType() == EntryType.ROWDATA) {
          rows += RowChange.parseFrom(entry.getStoreValue()).getRowDatasCount();
        }
      }
      canal.ack(batch.getId());
      if (warmRows == 0 && rows >= wanted / 3) {
        warmRows = rows;
        warmAt = System.nanoTime();
      }
    }
    out.println(rows + " " + (rows - warmRows) * 1e9 / (System.nanoTime() - warmAt));
  }

  private static void rebuild(CanalConnector canal, String filter, Connection target) throws Exception {
    target.setAutoCommit(false);
    while (true) {
      try {
        canal.connect();
        canal.subscribe(filter);
        out.println("connected");
        while (true) {
          Message batch = canal.getWithoutAck(100, 1L, TimeUnit.SECONDS);
          for (Entry entry : batch.getEntries()) {
            if (entry.getEntryType() == EntryType.ROWDATA) {
              apply(target, entry.getHeader(), RowChange.parseFrom(entry.getStoreValue()));
            }
          }
          target.commit();
          canal.ack(batch.getId());
        }
      } catch (CanalClientException e) {
        e.printStackTrace();
        canal.disconnect();
        Thread.sleep(1000);
      }
    }
  }

  private static void apply(Connection target, Header header, RowChange change) throws SQLException {
    String table = "`" + header.getSchemaName() + "`.`" + header.getTableName() + "`";
    if (change.getEventType() == EventType.TRUNCATE) {
      execute(target, "DELETE FROM " + table, List.of());
    }
    for (RowData row : change.getRowDatasList()) {
      List<Column> key = row.getBeforeColumnsList().stream().filter(Column::getIsKey).toList(), after = row.getAfterColumnsList();
      if (!key.isEmpty()) {
        execute(target, "DELETE FROM " + table + " WHERE " + assignments(key, " AND "), key);
      }
      if (!after.isEmpty()) {
        execute(target, "REPLACE INTO " + table + " SET " + assignments(after, ", "), after);
      }
    }
  }

  private static String assignments(List<Column> columns, String separator) {
    return columns.stream().map(column -> "`" + column.getName() + "` = ?").collect(Collectors.joining(separator));
  }

  private static void execute(Connection target, String sql, List<Column> columns) throws SQLException {
    try (PreparedStatement statement = target.prepareStatement(sql)) {
      for (int i = 0; i < columns.size(); i++) {
        Column column = columns.get(i);
        statement.setObject(i + 1, column.getIsNull() ? null : switch (column.getSqlType()) {
          case Types.BLOB -> column.getValue().getBytes(StandardCharsets.ISO_8859_1);
          case Types.BIT, Types.INTEGER -> new BigDecimal(column.getValue());
          default -> column.getValue();
        });
      }
      statement.execute();
    }
  }
}
