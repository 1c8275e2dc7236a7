package query

import (
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoutes(t *testing.T) {
	session, _ := newTestSession(t)
	for want, statements := range map[Target][]string{
		Member: {
			"", "/* nothing */", "KILL 7", "SELECT @@GLOBAL.server_uuid", "select md5(@@server_id) from dual", "SELECT @@gtid_purged, @@port",
			"SELECT @@global.rpl_semi_sync_source_enabled", "SELECT @source_binlog_checksum", "SET @slave_uuid = 'u', @replica_uuid = 'u'",
			"SHOW MASTER STATUS", "show binary logs", "SHOW GLOBAL VARIABLES LIKE 'server_id'", "SHOW FULL PROCESSLIST", "SHOW SLAVE STATUS",
		},
		MemberFirst: {"SELECT @@GLOBAL.gtid_executed", "SELECT VERSION()", "SELECT CONNECTION_ID()", "select @@version_comment limit 1"},
		Either:      {"SELECT 1", "SELECT @@sql_mode, @a, NOW()", "COMMIT", "ROLLBACK TO SAVEPOINT sp"},
		Source: {
			"SELECT /*!40001 SQL_NO_CACHE */ * FROM `t`", "SELECT a INTO @a FROM t", "SELECT @a := 1", "(SELECT 1) UNION (SELECT 2)", "TABLE t",
			"SELECT * FROM JSON_TABLE('[1]', '$[*]' COLUMNS (a INT PATH '$')) j", "WITH c AS (SELECT 1) SELECT * FROM c",
			"DESCRIBE t", "EXPLAIN ANALYZE SELECT * FROM t", "SHOW DATABASES", "SHOW FULL COLUMNS FROM t", "SHOW CREATE TRIGGER x", "SHOW GRANTS",
			"BEGIN", "START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */, READ ONLY", "SAVEPOINT sp", "RELEASE SAVEPOINT sp",
			"FLUSH /*!40101 LOCAL */ TABLES", "FLUSH TABLES a, b WITH READ LOCK", "LOCK TABLES a READ /*!32311 LOCAL */, `write` READ",
			"UNLOCK TABLES", "LOCK INSTANCE FOR BACKUP", "UNLOCK INSTANCE", "SET ROLE ALL", "SELECT * FROM t /*!99999 INTO OUTFILE 'x' */",
		},
		Both: {
			"SET NAMES latin1", "/*!40100 SET @@SQL_MODE='' */", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SET TRANSACTION READ ONLY",
			`SET @a = 'é\''`, "SET @a = (SELECT MAX(id) FROM t), @slave_uuid = 'u'", "SET SESSION optimizer_switch = DEFAULT",
		},
		Database: {"USE app"},
		Previous: {"SHOW WARNINGS", "SHOW COUNT(*) ERRORS"},
	} {
		for _, sql := range statements {
			route, err := session.Route(sql)
			assert.NoError(t, err, sql)
			assert.Equal(t, want, route.Target, sql)
		}
	}
}

func TestWritesHaveNoRoute(t *testing.T) {
	session, _ := newTestSession(t)
	for _, sql := range []string{
		"INSERT INTO t VALUES (1)", "DELETE FROM t", "CREATE TEMPORARY TABLE t (a INT)", "TRUNCATE t", "ANALYZE TABLE t", "GRANT ALL ON *.* TO u",
		"CALL p()", "DO f()", "PREPARE s FROM 'DELETE FROM t'", "EXECUTE s", "XA START 'x'", "BINLOG 'x'", "SHUTDOWN", "PURGE BINARY LOGS TO 'x'",
		"SELECT 1; DELETE FROM t", "/*!50000 DELETE FROM t */", "/*!99999 SELECT 1 */ DELETE FROM t", "WITH c AS (SELECT 1) DELETE FROM t",
		"EXPLAIN ANALYZE DELETE FROM t", "SELECT 1 INTO OUTFILE 'x'", "TABLE t /*!50000 INTO*/ /**/ DumpFile 'x'", `SELECT 'a\' INTO OUTFILE 'x' -- '`,
		"SET GLOBAL read_only = 0", "SET @a = 1, @@global.read_only = 0", "SET PERSIST read_only = 0", "SET @@persist_only.port = 1",
		"SET PASSWORD = 'x'", "SET DEFAULT ROLE ALL TO u", "SET @@SESSION.GTID_NEXT = 'x'", "SET `gtid_next` = 'x'", `SET @a = 'a\', GLOBAL read_only = 0 -- '`,
		"SET TRANSACTION READ WRITE", "SET SESSION transaction_read_only = OFF", "SET tx_read_only = DEFAULT", "START TRANSACTION READ WRITE",
		"SET GLOBAL TRANSACTION READ ONLY", "START REPLICA", "FLUSH LOGS", "FLUSH PRIVILEGES", "FLUSH TABLES t FOR EXPORT", "LOCK TABLES a READ, b WRITE",
	} {
		_, err := session.Route(sql)
		var refusal *mysql.MyError
		if assert.ErrorAs(t, err, &refusal, sql) {
			assert.EqualValues(t, mysql.ER_OPTION_PREVENTS_STATEMENT, refusal.Code, sql)
		}
	}
}

func TestTheSourceGetsOnlyWhatWasChecked(t *testing.T) {
	session, _ := newTestSession(t)
	for sql, want := range map[string]string{
		"SELECT /*+ SET_VAR(a=1) */ /*!40001 SQL_NO_CACHE */ a /*!99999 , f() */ FROM t": "SELECT SQL_NO_CACHE a FROM t",
		"FLUSH TABLES": "FLUSH LOCAL TABLES",
	} {
		route, err := session.Route(sql)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(strings.Fields(route.SQL), " "))
	}
}

func FuzzRoute(f *testing.F) {
	for _, seed := range []string{"SELECT @@server_id FROM t", "FLUSH LOCAL TABLES t WITH READ LOCK", "SET @a = 1, NAMES utf8", "/*!40100 USE a */", "DESC t"} {
		f.Add(seed)
	}
	session, _ := newTestSession(f)
	f.Fuzz(func(t *testing.T, sql string) {
		if route, err := session.Route(sql); err == nil && route.Target != Member {
			_, err = session.Route(route.SQL)
			require.NoError(t, err, "what is sent must pass the same check")
		}
	})
}
