import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONWriter;
import com.alibaba.otter.canal.common.alarm.LogAlarmHandler;
import com.alibaba.otter.canal.connector.core.config.MQProperties;
import com.alibaba.otter.canal.connector.core.producer.AbstractMQProducer;
import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.producer.MQMessageUtils;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.instance.core.CanalInstance;
import com.alibaba.otter.canal.instance.core.CanalMQConfig;
import com.alibaba.otter.canal.instance.spring.CanalInstanceWithSpring;
import com.alibaba.otter.canal.meta.CanalMetaManager;
import com.alibaba.otter.canal.meta.FileMixedMetaManager;
import com.alibaba.otter.canal.parse.ha.HeartBeatHAController;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.DatabaseTableMeta;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.TableMetaTSDB;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.TableMetaTSDBFactory;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.dao.MetaHistoryDAO;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.dao.MetaHistoryDO;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.dao.MetaSnapshotDAO;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.dao.MetaSnapshotDO;
import com.alibaba.otter.canal.parse.index.FailbackLogPositionManager;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.index.MetaLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.FlatMessage;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.SecurityUtil;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.server.CanalMQStarter;
import com.alibaba.otter.canal.server.embedded.CanalServerWithEmbedded;
import com.alibaba.otter.canal.server.netty.CanalServerWithNetty;
import com.alibaba.otter.canal.sink.entry.EntryEventSink;
import com.alibaba.otter.canal.store.memory.MemoryEventStoreWithBuffer;
import com.alibaba.otter.canal.store.model.BatchMode;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.HashSet;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import org.slf4j.LoggerFactory;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.BeanPropertyRowMapper;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.namedparam.BeanPropertySqlParameterSource;
import org.springframework.jdbc.core.simple.SimpleJdbcInsert;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;

/**
 * Runs one instance of Canal's server. The arguments are Canal's properties, each NAME=VALUE.
 * With canal.port it serves Canal's clients; without, it prints a flat message a line.
 *
 * <p>Canal's launcher and its Spring files are not published as a library, so this class connects the parts, with their defaults.
 */
public class Canal {
  private final Properties properties = new Properties();
  private final Set<String> unread = new HashSet<>();

  public static void main(String[] args) throws Exception {
    // Canal's logger writes to standard output.
    PrintStream out = System.out;
    System.setOut(System.err);
    ((Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME)).setLevel(Level.WARN);
    Canal canal = new Canal();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      canal.properties.setProperty(pair[0], pair[1]);
      canal.unread.add(pair[0]);
    }
    canal.run(out);
  }

  private void run(PrintStream out) throws Exception {
    String destination = text("canal.destinations", "example"), password = text("canal.passwd", ""), ip = text("canal.ip", "127.0.0.1");
    int port = number("canal.port", 0);
    CanalInstance instance = instance(destination, port == 0);
    CanalServerWithEmbedded server = CanalServerWithEmbedded.instance();
    server.setCanalInstanceGenerator(name -> name.equals(destination) ? instance : null);
    server.setUser(text("canal.user", ""));
    server.setPasswd(password.isEmpty() ? "" : SecurityUtil.scrambleGenPass(password.getBytes(StandardCharsets.UTF_8)));
    unread.removeIf(name -> name.startsWith("canal.mq."));
    if (!unread.isEmpty()) {
      throw new IllegalArgumentException("Canal.java does not pass on " + unread);
    }
    server.start();
    server.start(destination);
    Runtime.getRuntime().addShutdownHook(new Thread(server::stop));
    if (port == 0) {
      Printer printer = new Printer(out);
      printer.init(properties);
      new CanalMQStarter(printer).start(destination);
      return;
    }
    CanalServerWithNetty netty = CanalServerWithNetty.instance();
    netty.setIp(ip);
    netty.setPort(port);
    netty.start();
  }

  private CanalInstance instance(String destination, boolean flat) {
    String dir = text("canal.file.data.dir", null);
    FileMixedMetaManager meta = new FileMixedMetaManager();
    meta.setDataDir(dir);
    meta.setPeriod(number("canal.file.flush.period", 1000));

    MemoryEventStoreWithBuffer store = new MemoryEventStoreWithBuffer();
    store.setBufferSize(number("canal.instance.memory.buffer.size", 16384));
    store.setBatchMode(BatchMode.MEMSIZE);
    store.setDdlIsolation(flag("canal.instance.get.ddl.isolation", false));
    // The launcher turns raw entries off for flat messages.
    store.setRaw(!flat);

    EntryEventSink sink = new EntryEventSink();
    sink.setEventStore(store);
    sink.setFilterTransactionEntry(flag("canal.instance.filter.transaction.entry", false));

    MysqlEventParser parser = parser(destination, meta, dir);
    parser.setEventSink(sink);

    CanalInstanceWithSpring instance = new CanalInstanceWithSpring();
    instance.setDestination(destination);
    instance.setMetaManager(meta);
    instance.setEventStore(store);
    instance.setEventSink(sink);
    instance.setEventParser(parser);
    instance.setAlarmHandler(new LogAlarmHandler());
    instance.setMqConfig(new CanalMQConfig());
    return instance;
  }

  private MysqlEventParser parser(String destination, CanalMetaManager meta, String dir) {
    MysqlEventParser parser = new MysqlEventParser();
    parser.setDestination(destination);
    parser.setAlarmHandler(new LogAlarmHandler());
    parser.setHaController(new HeartBeatHAController());
    parser.setLogPositionManager(new FailbackLogPositionManager(new MemoryLogPositionManager(), new MetaLogPositionManager(meta)));

    String[] address = text("canal.instance.master.address", null).split(":");
    parser.setMasterInfo(new AuthenticationInfo(new InetSocketAddress(address[0], Integer.parseInt(address[1])),
        text("canal.instance.dbUsername", null), text("canal.instance.dbPassword", null), ""));
    parser.setSlaveId(number("canal.instance.mysql.slaveId", 0));
    parser.setConnectionCharset("UTF-8");
    parser.setReceiveBufferSize(16384);
    parser.setSendBufferSize(16384);
    parser.setSupportBinlogFormats("ROW,STATEMENT,MIXED");
    parser.setSupportBinlogImages("FULL,MINIMAL,NOBLOB");
    parser.setParallel(flag("canal.instance.parser.parallel", true));

    EntryPosition start = new EntryPosition(text("canal.instance.master.journal.name", ""),
        Long.valueOf(text("canal.instance.master.position", "0")), Long.valueOf(text("canal.instance.master.timestamp", "0")));
    start.setGtid(text("canal.instance.master.gtid", ""));
    parser.setMasterPosition(start);
    parser.setIsGTIDMode(flag("canal.instance.gtidon", false));
    parser.setFallbackIntervalInSeconds(number("canal.instance.fallbackIntervalInSeconds", 60));

    parser.setEventFilter(new AviaterRegexFilter(text("canal.instance.filter.regex", ".*\\..*")));
    parser.setEventBlackFilter(new AviaterRegexFilter(text("canal.instance.filter.black.regex", "mysql\\.slave_.*"), false));
    parser.setFilterQueryDcl(flag("canal.instance.filter.query.dcl", false));
    parser.setFilterQueryDml(flag("canal.instance.filter.query.dml", false));
    parser.setFilterQueryDdl(flag("canal.instance.filter.query.ddl", false));

    parser.setEnableTsdb(flag("canal.instance.tsdb.enable", true));
    parser.setTsdbJdbcUrl("");
    parser.setTsdbJdbcUserName("");
    parser.setTsdbJdbcPassword("");
    parser.setTableMetaTSDBFactory(new SchemaHistory(dir));
    return parser;
  }

  private String text(String name, String otherwise) {
    unread.remove(name);
    return properties.getProperty(name, otherwise);
  }

  private int number(String name, int otherwise) {
    return Integer.parseInt(text(name, String.valueOf(otherwise)));
  }

  private boolean flag(String name, boolean otherwise) {
    return Boolean.parseBoolean(text(name, String.valueOf(otherwise)));
  }

  /** Prints what Canal's Kafka connector would send to a topic of one partition. */
  private static class Printer extends AbstractMQProducer {
    private final PrintStream out;

    Printer(PrintStream out) {
      this.out = out;
      mqProperties = new MQProperties();
    }

    @Override
    public void send(MQDestination destination, Message message, Callback callback) {
      for (FlatMessage flat : MQMessageUtils.messageConverter(MQMessageUtils.buildMessageData(message, buildExecutor), message.getId())) {
        out.writeBytes(JSON.toJSONBytes(flat, JSONWriter.Feature.WriteNulls));
        out.write('\n');
      }
      out.flush();
      callback.commit();
    }
  }

  /** Keeps Canal's history of table definitions in H2, in the tables that Canal defines. */
  private record SchemaHistory(String dir) implements TableMetaTSDBFactory {
    @Override
    public TableMetaTSDB build(String destination, String springFile) {
      JdbcTemplate h2 = new JdbcTemplate(new SingleConnectionDataSource("jdbc:h2:" + dir + "/h2;MODE=MYSQL;WRITE_DELAY=0", true));
      new ResourceDatabasePopulator(false, false, "UTF-8", new ClassPathResource("ddl/h2/meta_history.sql"), new ClassPathResource("ddl/h2/meta_snapshot.sql"))
          .execute(h2.getDataSource());
      DatabaseTableMeta history = new DatabaseTableMeta();
      history.setMetaHistoryDAO(new MetaHistoryDAO() {
        @Override
        public Long insert(MetaHistoryDO row) {
          row.setGmtCreate(new Date());
          row.setGmtModified(new Date());
          return add(h2, "meta_history", row);
        }

        @Override
        public List<MetaHistoryDO> findByTimestamp(String destination, Long from, Long to) {
          return h2.query("SELECT * FROM meta_history WHERE binlog_timestamp BETWEEN ? AND ? ORDER BY binlog_timestamp, id",
              new BeanPropertyRowMapper<>(MetaHistoryDO.class), from, to == null ? 0 : to);
        }
      });
      history.setMetaSnapshotDAO(new MetaSnapshotDAO() {
        @Override
        public Long insert(MetaSnapshotDO row) {
          row.setGmtCreate(new Date());
          row.setGmtModified(new Date());
          return add(h2, "meta_snapshot", row);
        }

        @Override
        public MetaSnapshotDO findByTimestamp(String destination, Long before) {
          return h2.query("SELECT * FROM meta_snapshot WHERE binlog_timestamp < ? ORDER BY binlog_timestamp DESC, id DESC",
              new BeanPropertyRowMapper<>(MetaSnapshotDO.class), before == null ? 0 : before).stream().findFirst().orElse(null);
        }
      });
      return history;
    }

    private static Long add(JdbcTemplate h2, String table, Object row) {
      return new SimpleJdbcInsert(h2).withTableName(table).usingGeneratedKeyColumns("id")
          .executeAndReturnKey(new BeanPropertySqlParameterSource(row)).longValue();
    }

    @Override
    public void destory(String destination) {}
  }
}
