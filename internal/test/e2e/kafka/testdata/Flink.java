import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableEnvironment;

/** Runs the Flink SQL of its arguments in a local cluster, with all INSERT statements as one job. */
public class Flink {
    public static void main(String[] statements) throws Exception {
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        tables.getConfig().set("parallelism.default", "1");
        for (String host : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            tables.getConfig().set(host, "127.0.0.1");
        }
        // Flink's manual asks for this, and a primary key, wherever changes come at least once.
        tables.getConfig().set("table.exec.source.cdc-events-duplicate", System.getProperty("duplicates"));
        StatementSet inserts = tables.createStatementSet();
        for (String sql : statements) {
            if (sql.startsWith("INSERT")) {
                inserts.addInsertSql(sql);
            } else {
                tables.executeSql(sql);
            }
        }
        inserts.execute().await();
    }
}
