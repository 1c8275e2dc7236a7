package query

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
)

func TestSet(t *testing.T) {
	const names = "@@character_set_client, @@character_set_results, @@collation_connection"
	for _, c := range []struct{ set, read, want string }{
		{"SET @a = 1, @`B c` := 'x'", "@A, @'b C'", "1|x"},
		{"SET @a = 1, @b = @a", "@b", "<null>"},
		{"set net_write_timeout=7200", "@@net_write_timeout, @@global.net_write_timeout", "7200|60"},
		{"SET SESSION wait_timeout = 5, @@local.wait_timeout = DEFAULT", "@@session.wait_timeout", "28800"},
		{"SET autocommit = off, sql_log_bin = 'ON'", "@@autocommit, @@sql_log_bin", "0|1"},
		{"SET character_set_results = NULL", "@@character_set_results", "<null>"},
		{"SET sql_mode = CONCAT('ANSI', ',STRICT_TRANS_TABLES')", "@@sql_mode", "ANSI,STRICT_TRANS_TABLES"},
		{"set names 'binary'", names, "binary|binary|binary"},
		{"/*!40101 SET NAMES utf8mb4 COLLATE utf8mb4_bin */;", names, "utf8mb4|utf8mb4|utf8mb4_bin"},
		{"SET NAMES DEFAULT", names, "utf8mb4|utf8mb4|utf8mb4_general_ci"},
		{"SET CHARACTER SET latin1", names, "latin1|latin1|utf8mb4_general_ci"},
		{"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY", "@@transaction_isolation, @@tx_read_only", "READ-COMMITTED|1"},
	} {
		s, _ := newTestSession(t)
		assert.Nil(t, answer(t, s, c.set))
		assert.Equal(t, c.want, answer(t, s, "SELECT "+c.read)[1], c.set)
	}
}

func TestFailedSetChangesNothing(t *testing.T) {
	s, _ := newTestSession(t)
	_ = refusal(t, s, "SET @a = 1, wait_timeout = 1, autocommit = 5")
	assert.Equal(t, "<null>|28800", answer(t, s, "SELECT @a, @@wait_timeout")[1])
}

func TestReplicaSetUpReachesTheDumpLoop(t *testing.T) {
	s, _ := newTestSession(t)
	answer(t, s, "SET @master_heartbeat_period = 30000001024, @source_heartbeat_period = NULL")
	answer(t, s, "set @master_binlog_checksum= @@global.binlog_checksum")
	answer(t, s, "set @slave_uuid=uuid()")
	answer(t, s, "set net_write_timeout=7200")
	answer(t, s, "USE `information_schema`")

	period, _ := s.UserVariable("source_heartbeat_period", "MASTER_heartbeat_period")
	assert.Equal(t, "30000001024", period)
	checksum, _ := s.UserVariable("source_binlog_checksum", "master_binlog_checksum")
	assert.Equal(t, "CRC32", checksum)
	id, _ := s.UserVariable("slave_uuid")
	assert.NoError(t, uuid.Validate(id))
	timeout, _ := s.SessionVariable("NET_write_timeout")
	assert.Equal(t, "7200", timeout)
	_, found := s.SessionVariable("nothing")
	assert.False(t, found)

	s.Reset()
	assert.Equal(t, "<null>|60|information_schema", answer(t, s, "SELECT @slave_uuid, @@net_write_timeout, DATABASE()")[1])
}

func TestSourceVariablesOverrideOnlyDefaults(t *testing.T) {
	s, b := newTestSession(t)
	b.server.Checksum = false
	b.server.SourceVariables = map[string]string{
		"binlog_format": "MIXED", "binlog_rows_query_log_events": "ON", "extra": "x",
		"server_id": "1", "binlog_checksum": "CRC32", "rpl_semi_sync_source_enabled": "ON",
	}
	assert.Equal(t, "MIXED|1|x|77|NONE", answer(t, s, "SELECT @@binlog_format, @@binlog_rows_query_log_events, @@extra, @@server_id, @@binlog_checksum")[1])
	assert.EqualValues(t, mysql.ER_UNKNOWN_SYSTEM_VARIABLE, refusal(t, s, "SELECT @@global.rpl_semi_sync_source_enabled").Code)
	assert.Len(t, answer(t, s, "SHOW VARIABLES LIKE 'rpl%'"), 1)
}
