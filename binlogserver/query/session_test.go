package query

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConnectorsStartUp(t *testing.T) {
	s, _ := newTestSession(t)
	connectorJ := "/* mysql-connector-j-8.4.0 */SELECT  @@session.auto_increment_increment AS auto_increment_increment"
	for name := range strings.FieldsSeq(`character_set_client character_set_connection character_set_results
		character_set_server collation_server collation_connection init_connect interactive_timeout license
		lower_case_table_names max_allowed_packet net_buffer_length net_write_timeout performance_schema
		query_cache_size query_cache_type sql_mode system_time_zone time_zone transaction_isolation tx_isolation wait_timeout`) {
		connectorJ += fmt.Sprintf(", @@%s AS %[1]s", name)
	}
	for _, sql := range []string{
		connectorJ,
		"SELECT @@session.transaction_read_only",
		"select @@character_set_client, @@character_set_connection, @@character_set_server, @@character_set_database limit 1",
	} {
		assert.Len(t, answer(t, s, sql), 2)
	}
}

func TestStatementsThatOnlySucceed(t *testing.T) {
	s, _ := newTestSession(t)
	for _, sql := range []string{
		"BEGIN", "begin work", "START TRANSACTION READ ONLY", "COMMIT", "ROLLBACK;", "/* ping */",
		"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "/*!99999 SET GLOBAL a = 1 */", "SET @mariadb_slave_capability='4'",
	} {
		assert.Nil(t, answer(t, s, sql), sql)
	}
}

func TestKill(t *testing.T) {
	s, b := newTestSession(t)
	for _, sql := range []string{"KILL 7", "kill connection 8;", "KILL QUERY CONNECTION_ID()"} {
		assert.Nil(t, answer(t, s, sql))
	}
	assert.Equal(t, []kill{{7, false}, {8, false}, {5, true}}, b.kills)
}

// errorCases pairs statements with the error that MySQL 8.4.2 also gives.
func errorCases() map[string]uint16 {
	return map[string]uint16{
		" ; ":                     mysql.ER_EMPTY_QUERY,
		"SELEC 1":                 mysql.ER_PARSE_ERROR,
		"SELECT 'a":               mysql.ER_PARSE_ERROR,
		"SELECT 1 /* a":           mysql.ER_PARSE_ERROR,
		"SELECT ?":                mysql.ER_PARSE_ERROR,
		"SELECT 1; SELECT 2":      mysql.ER_PARSE_ERROR,
		"SHOW BINARY LOGS now":    mysql.ER_PARSE_ERROR,
		"SHOW BINLOG EVENTS IN a": mysql.ER_PARSE_ERROR,
		"SHOW BINLOG EVENTS FROM": mysql.ER_PARSE_ERROR,
		"KILL":                    mysql.ER_PARSE_ERROR,
		"KILL 4294967303":         mysql.ER_NO_SUCH_THREAD,
		"SELECT @@global.rpl_semi_sync_master_enabled": mysql.ER_UNKNOWN_SYSTEM_VARIABLE,
		"SELECT @@session.server_id":                   mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR,
		"SELECT @@global.sql_log_bin":                  mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR,
		"SELECT a":                                     mysql.ER_BAD_FIELD_ERROR,
		"SELECT *":                                     mysql.ER_NO_TABLES_USED,
		"SELECT CONCAT()":                              mysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT,
		"SELECT NOW(7)":                                mysql.ER_TOO_BIG_PRECISION,
		"SELECT 1e308 * 10":                            mysql.ER_DATA_OUT_OF_RANGE,
		"SELECT 18446744073709551615 + 1":              mysql.ER_DATA_OUT_OF_RANGE,
		"SELECT GTID_SUBSET('x', '')":                  mysql.ER_MALFORMED_GTID_SET_SPECIFICATION,
		"SET nothing = 1":                              mysql.ER_UNKNOWN_SYSTEM_VARIABLE,
		"SET server_id = 1":                            mysql.ER_GLOBAL_VARIABLE,
		"SET version = 'a'":                            mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR,
		"SET autocommit = 5":                           mysql.ER_WRONG_VALUE_FOR_VAR,
		"SET transaction_isolation = 'a'":              mysql.ER_WRONG_VALUE_FOR_VAR,
		"SET wait_timeout = 'a'":                       mysql.ER_WRONG_TYPE_FOR_VAR,
		"SET time_zone = '+15:00'":                     mysql.ER_UNKNOWN_TIME_ZONE,
		"SET time_zone = '../x'":                       mysql.ER_UNKNOWN_TIME_ZONE,
		"SET NAMES nothing":                            mysql.ER_UNKNOWN_CHARACTER_SET,
		"SHOW VARIABLES WHERE a = 1":                   mysql.ER_BAD_FIELD_ERROR,
		"SHOW BINLOG EVENTS IN 'a''b'":                 mysql.ER_ERROR_WHEN_EXECUTING_COMMAND,
	}
}

func TestErrors(t *testing.T) {
	s, _ := newTestSession(t)
	cases := errorCases()
	cases["KILL 99"] = mysql.ER_KILL_DENIED_ERROR
	cases["SET GLOBAL wait_timeout = 1"] = mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR
	cases["SHOW GRANTS FOR root"] = mysql.ER_DBACCESS_DENIED_ERROR
	for sql, code := range cases {
		err := refusal(t, s, sql)
		assert.Equal(t, code, err.Code, sql)
		assert.Equal(t, code == mysql.ER_PARSE_ERROR || code == mysql.ER_UNKNOWN_SYSTEM_VARIABLE, Unanswered(err), sql)
		assert.NotContains(t, err.Message, "%!", sql)
	}
	assert.False(t, Unanswered(nil))
	assert.False(t, Unanswered(errors.New("other")))
}

func TestUnansweredSaysWhatIsAnswered(t *testing.T) {
	s, _ := newTestSession(t)
	for _, sql := range []string{
		"SELECT * FROM information_schema.columns", "SELECT (SELECT 1 FROM t)", "SELECT 1 IN (SELECT a FROM t)",
		"SELECT 1 UNION SELECT 2", "SELECT SLEEP(1)", "SHOW CREATE TABLE t", "SHOW FULL COLUMNS FROM t", "INSERT INTO t VALUES (1)",
		"FLUSH TABLES WITH READ LOCK", "ROLLBACK TO SAVEPOINT a", "LOCK INSTANCE FOR BACKUP",
		"CREATE USER a IDENTIFIED BY 'secret'", "CHANGE MASTER TO MASTER_PASSWORD = 'secret'",
		"SELECT " + strings.Repeat("1", 200) + ".5",
	} {
		err := refusal(t, s, sql)
		assert.True(t, Unanswered(err), sql)
		assert.Contains(t, err.Message, "BINLOG EVENTS")
		assert.NotContains(t, err.Message, "secret")
		assert.Less(t, len(err.Message), 512)
	}
}

func TestStatementLimits(t *testing.T) {
	s, _ := newTestSession(t)
	answer(t, s, "SET @big = '"+strings.Repeat("a", 600_000)+"'")
	for sql, want := range map[string]string{
		"SELECT '" + strings.Repeat("a", maxStatementBytes) + "'":             "more than 1048576 bytes",
		"SELECT " + strings.Repeat("(", 100_000):                              "more than 8192 tokens",
		"SELECT " + strings.Repeat("/**/", 100_000):                           "more than 8192 tokens",
		"SELECT " + strings.Repeat("(", 300) + "1" + strings.Repeat(")", 300): "levels deep",
		"SET @big = CONCAT(@big, @big)":                                       "at most 1048576 bytes",
		"SELECT REPLACE(@big, 'a', @big)":                                     "at most 1048576 bytes",
		"SELECT @big LIKE '%" + strings.Repeat("a", 5000) + "b'":              "interrupted",
		"SELECT @big IN (1" + strings.Repeat(",1", 1000) + ")":                "interrupted",
		"SELECT 1" + strings.Repeat(", @big", 60):                             "select fewer values",
		"SET @a=@big, @b=@big, @c=@big, @d=@big, @e=@big, @f=@big":            "MiB in all",
		"SET @" + strings.Repeat("a", 65) + " = 1":                            "is illegal",
		"SET sql_mode = @big":                                                 "can't be set",
	} {
		assert.Contains(t, refusal(t, s, sql).Message, want, brief(sql))
	}
}

func TestNumberOfUserVariablesIsBounded(t *testing.T) {
	s, _ := newTestSession(t)
	for i := range maxUserVariables {
		answer(t, s, fmt.Sprintf("SET @v%d = 1", i))
	}
	assert.EqualValues(t, errCapacityExceeded, refusal(t, s, "SELECT @more := 1").Code)
	answer(t, s, "SET @v0 = NULL, @v1 = 2, @more = 1")
}

func TestSessionsShareParsersSafely(t *testing.T) {
	var sessions sync.WaitGroup
	for id := range 8 {
		s, _ := newTestSession(t)
		sessions.Go(func() {
			for i := range 200 {
				result, err := s.Execute(fmt.Sprintf("SELECT %d AS c%d", i, id))
				if assert.NoError(t, err) {
					assert.Equal(t, fmt.Sprintf("c%d", id), string(result.Fields[0].Name))
				}
			}
		})
	}
	sessions.Wait()
}

func FuzzExecute(f *testing.F) {
	for _, c := range expressionCases() {
		f.Add("SELECT " + c[0])
	}
	for sql := range errorCases() {
		f.Add(sql)
	}
	f.Add("SHOW BINLOG EVENTS IN 'binlog.000001' FROM 4 LIMIT 1, 2")
	f.Add("CALL binraft.hold('a', 'b')")
	f.Add("SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'a%' OR Value IN (1, 'ON')")
	f.Add("SET NAMES utf8 COLLATE utf8_bin, @a = NOW(3), time_zone = '+01:00'")
	f.Fuzz(func(t *testing.T, sql string) {
		s, _ := newTestSession(t)
		result, err := s.Execute(sql)
		if err != nil {
			require.IsType(t, &mysql.MyError{}, err)
			return
		}
		decode(t, result)
	})
}
