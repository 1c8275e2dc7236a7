package testbed

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// ReplicateFrom points the server at a member by GTID, with four appliers, a
// heartbeat each second and a retry each second. Each setting is a further
// option of CHANGE REPLICATION SOURCE TO, such as "SOURCE_SSL = 1".
func (m *MySQL) ReplicateFrom(t testing.TB, addr string, settings ...string) {
	t.Helper()
	host, port := SplitAddr(t, addr)
	change := fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %s, SOURCE_USER = %s, SOURCE_PASSWORD = %s, "+
		"SOURCE_AUTO_POSITION = 1, SOURCE_HEARTBEAT_PERIOD = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 3600",
		quote(host), port, quote(User), quote(Password))
	m.Control(t, "STOP REPLICA", strings.Join(append([]string{change}, settings...), ", "), "START REPLICA")
}

// ReplicateFromMySQL points the server straight at another MySQL server.
func (m *MySQL) ReplicateFromMySQL(t testing.TB, source *MySQL) {
	t.Helper()
	if m.Options.Version == MySQL57 {
		m.ReplicateFrom(t, source.Addr)
		return
	}
	m.ReplicateFrom(t, source.Addr, "GET_SOURCE_PUBLIC_KEY = 1")
}

// Promote makes a replica forget its source.
func (m *MySQL) Promote(t testing.TB) {
	t.Helper()
	m.Control(t, "STOP REPLICA", "RESET REPLICA ALL")
}

// Control runs replication statements, given in today's words and in upper
// case, in the words of the server's version.
func (m *MySQL) Control(t testing.TB, statements ...string) {
	t.Helper()
	reworded := make([]string, len(statements))
	for i, statement := range statements {
		reworded[i] = m.reword(statement)
	}
	m.Exec(t, reworded...)
}

func (m *MySQL) reword(statement string) string {
	if m.Options.Version != MySQL57 {
		return statement
	}
	return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_", "MASTER_", "REPLICA", "SLAVE").Replace(statement)
}

// ReplicaStatus returns SHOW REPLICA STATUS under today's column names. It is
// empty if the server is no replica.
func (m *MySQL) ReplicaStatus(t testing.TB) Row {
	t.Helper()
	modern := strings.NewReplacer("Master", "Source", "Slave", "Replica")
	status := Row{}
	for _, row := range m.Query(t, m.reword("SHOW REPLICA STATUS")) {
		for name, value := range row {
			status[modern.Replace(name)] = value
		}
	}
	return status
}

// WaitFor waits until the server has executed want. It fails at once, with the
// replica's own error, if the receiver or the applier has given up.
func (m *MySQL) WaitFor(t testing.TB, want gtid.Set) {
	t.Helper()
	Eventually(t, m.String()+" to catch up", func() error {
		status := m.ReplicaStatus(t)
		missing := want.Subtract(m.Executed(t))
		if missing.Empty() {
			return nil
		}
		err := fmt.Errorf("it lacks %s; receiver: %s %s; applier: %s %s", missing,
			status["Replica_IO_Running"], status["Last_IO_Error"], status["Replica_SQL_Running"], status["Last_SQL_Error"])
		receiverFailed := status["Replica_IO_Running"] == "No" && status["Last_IO_Error"] != "" &&
			!ParseSet(t, status["Retrieved_Gtid_Set"]).ContainsSet(missing)
		if receiverFailed || status["Last_SQL_Error"] != "" {
			t.Fatalf("%s stopped replicating: %v\n%s", m, err, logTail(m.logPath, 5))
		}
		return err
	})
}

// WaitForReceiverError waits until the receiver has given up, and returns why.
func (m *MySQL) WaitForReceiverError(t testing.TB) string {
	t.Helper()
	var status Row
	Eventually(t, "the receiver of "+m.String()+" to stop", func() error {
		if status = m.ReplicaStatus(t); status["Replica_IO_Running"] != "No" {
			return fmt.Errorf("its state is %q", status["Replica_IO_State"])
		}
		return nil
	})
	return status["Last_IO_Error"]
}

// RequireEqual waits for each replica to catch up with a source that is no
// longer written to, and requires the same GTIDs, tables and rows.
func RequireEqual(t testing.TB, source *MySQL, replicas ...*MySQL) {
	t.Helper()
	executed, checksums := source.Executed(t), source.Checksums(t)
	require.NotEmpty(t, checksums, "%s has no table to compare", source)
	for _, replica := range replicas {
		replica.WaitFor(t, executed)
		require.Equal(t, executed.String(), replica.Executed(t).String(), "the GTIDs of %s", replica)
		require.Equal(t, checksums, replica.Checksums(t), "the tables of %s", replica)
	}
}

// Checksums returns the row count and a checksum of each table of the schemas, or of all users' schemas.
// It sums values: CHECKSUM TABLE sums stored bytes, which differ between versions and after a partial JSON update.
func (m *MySQL) Checksums(t testing.TB, schemas ...string) map[string]string {
	t.Helper()
	conn := m.session(t)
	defer conn.Close()
	Query(t, conn, "SET time_zone = '+00:00'")
	columnSums, which := map[string][]string{}, "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', 'binraft')"
	if len(schemas) > 0 {
		which = "IN ('" + strings.Join(schemas, "', '") + "')"
	}
	for _, column := range Query(t, conn, `SELECT table_schema AS db, table_name AS tbl, column_name AS name, data_type AS kind
		FROM information_schema.columns
		WHERE table_schema `+which+` ORDER BY ordinal_position`) {
		table, value := quoteName(column["db"])+"."+quoteName(column["tbl"]), quoteName(column["name"])
		if column["kind"] == "float" {
			value += " + 0e0" // a FLOAT prints only six digits
		}
		if column["kind"] == "float" || column["kind"] == "double" {
			value = "JSON_ARRAY(" + value + ")" // a cast to text cuts digits off
		}
		columnSums[table] = append(columnSums[table], "IFNULL(CRC32(CAST("+value+" AS BINARY)), 'null')")
	}
	checksums := map[string]string{}
	for table, sums := range columnSums {
		checksums[table] = Value(t, conn, "SELECT CONCAT(COUNT(*), ' rows, sum ', IFNULL(SUM(CRC32(CONCAT_WS(',', "+
			strings.Join(sums, ", ")+"))), 0)) AS digest FROM "+table)
	}
	return checksums
}
