package query

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShow(t *testing.T) {
	const pairs = "Variable_name|Value"
	status := []string{"File|Position|Binlog_Do_DB|Binlog_Ignore_DB|Executed_Gtid_Set", "binraft-bin.000002|5368709120|||" + uuidA + ":1-9,\n" + uuidB + ":1"}
	logs := []string{"Log_name|File_size|Encrypted", "binraft-bin.000001|900|No", "binraft-bin.000002|5368709120|No"}
	processes := []string{"Id|User|Host|db|Command|Time|State|Info", "5|repl|10.0.0.1:4000|<null>|Query|0|executing|<null>"}
	grants := []string{"Grants for repl@%", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO `repl`@`%`"}
	for sql, want := range map[string][]string{
		"SHOW GLOBAL VARIABLES LIKE 'BINLOG_CHECKSUM'":                                        {pairs, "binlog_checksum|CRC32"},
		`show variables like "log\_%"`:                                                        {pairs, "log_bin|ON", "log_replica_updates|ON", "log_slave_updates|ON"},
		"SHOW LOCAL VARIABLES LIKE 'sql_log_bin'":                                             {pairs, "sql_log_bin|ON"},
		"SHOW GLOBAL VARIABLES LIKE 'sql_log_bin'":                                            {pairs},
		"SHOW VARIABLES WHERE Variable_name IN ('rpl_semi_sync_master_enabled', 'SERVER_ID')": {pairs, "server_id|77"},
		"SHOW SESSION VARIABLES WHERE `Value` = 'on' AND variable_name LIKE '%gtid%'":         {pairs, "enforce_gtid_consistency|ON", "gtid_mode|ON"},
		"SHOW STATUS LIKE 'ssl_cipher'":                                                       {pairs, "Ssl_cipher|TLS_AES_128_GCM_SHA256"},
		"SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Thr%'":                                  {pairs, "Threads_connected|1"},
		"SHOW STATUS WHERE Variable_name = 'Uptime' AND Value < 3600":                         {pairs},
		"show master status":                                                                  status,
		"SHOW BINARY LOG STATUS;":                                                             status,
		"/* a */ show\tbinary /**/ logs ;":                                                    logs,
		"SHOW MASTER LOGS":                                                                    logs,
		"SHOW REPLICAS":                                                                       {"Server_Id|Host|Port|Source_Id|Replica_UUID", "2|db2|3306|77|" + uuidA},
		"SHOW SLAVE HOSTS":                                                                    {"Server_id|Host|Port|Master_id|Slave_UUID", "2|db2|3306|77|" + uuidA},
		"SHOW PROCESSLIST":                                                                    processes,
		"SHOW FULL PROCESSLIST":                                                               processes,
		"SHOW GRANTS":                                                                         grants,
		"SHOW GRANTS FOR CURRENT_USER":                                                        grants,
		"SHOW GRANTS FOR CURRENT_USER()":                                                      grants,
		"SHOW GRANTS FOR 'repl'@'%'":                                                          grants,
		"SHOW WARNINGS LIMIT 5":                                                               {"Level|Code|Message"},
		"SHOW DATABASES":                                                                      {"Database"},
		"SHOW SCHEMAS LIKE 'a'":                                                               {"Database"},
	} {
		s, _ := newTestSession(t)
		assert.Equal(t, want, answer(t, s, sql), sql)
	}
}

func TestReplicaStatusIsEmpty(t *testing.T) {
	s, _ := newTestSession(t)
	for sql, columns := range map[string]string{
		"SHOW REPLICA STATUS FOR CHANNEL ''": "Replica_SQL_Running|Replicate_Do_DB",
		"SHOW SLAVE STATUS":                  "Slave_IO_State|Master_Host",
	} {
		lines := answer(t, s, sql)
		assert.Len(t, lines, 1)
		assert.Contains(t, lines[0], columns)
	}
}

func TestWarningsHoldTheLastError(t *testing.T) {
	s, _ := newTestSession(t)
	_ = refusal(t, s, "SELECT @@nothing")
	assert.Equal(t, []string{"Error|1193|Unknown system variable 'nothing'"}, answer(t, s, "SHOW WARNINGS")[1:])
	answer(t, s, "SELECT 1")
	assert.Len(t, answer(t, s, "SHOW WARNINGS"), 1)
}

func TestMemberWithoutAPosition(t *testing.T) {
	s, b := newTestSession(t)
	b.position = Position{}
	assert.Len(t, answer(t, s, "SHOW MASTER STATUS"), 1)

	b.positionErr = errors.New("the member is starting")
	assert.Equal(t, "the member is starting", refusal(t, s, "SELECT @@gtid_executed").Message)
	assert.Len(t, answer(t, s, "SHOW VARIABLES WHERE Variable_name = 'server_id'"), 2)
}
