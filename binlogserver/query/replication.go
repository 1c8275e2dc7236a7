package query

import (
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/binlog"
)

// terms is the wording of column names, which follows the statement's.
type terms bool

const (
	currentTerms terms = false // source and replica
	formerTerms  terms = true  // master and slave
)

const replicaStatusColumns = `Replica_IO_State Source_Host Source_User #Source_Port #Connect_Retry
	Source_Log_File #Read_Source_Log_Pos Relay_Log_File #Relay_Log_Pos Relay_Source_Log_File
	Replica_IO_Running Replica_SQL_Running Replicate_Do_DB Replicate_Ignore_DB Replicate_Do_Table
	Replicate_Ignore_Table Replicate_Wild_Do_Table Replicate_Wild_Ignore_Table #Last_Errno Last_Error
	#Skip_Counter #Exec_Source_Log_Pos #Relay_Log_Space Until_Condition Until_Log_File #Until_Log_Pos
	Source_SSL_Allowed Source_SSL_CA_File Source_SSL_CA_Path Source_SSL_Cert Source_SSL_Cipher
	Source_SSL_Key #Seconds_Behind_Source Source_SSL_Verify_Server_Cert #Last_IO_Errno Last_IO_Error
	#Last_SQL_Errno Last_SQL_Error Replicate_Ignore_Server_Ids #Source_Server_Id Source_UUID
	Source_Info_File #SQL_Delay #SQL_Remaining_Delay Replica_SQL_Running_State #Source_Retry_Count
	Source_Bind Last_IO_Error_Timestamp Last_SQL_Error_Timestamp Source_SSL_Crl Source_SSL_Crlpath
	Retrieved_Gtid_Set Executed_Gtid_Set #Auto_Position Replicate_Rewrite_DB Channel_Name
	Source_TLS_Version Source_public_key_path #Get_Source_public_key Network_Namespace`

// showReplicaStatus has no rows: to its clients, the cluster is a source.
func showReplicaStatus(c *cursor, wording terms) (*table, error) {
	if c.Accept("FOR CHANNEL") {
		c.quoted()
	}
	columns := replicaStatusColumns
	if wording == formerTerms {
		columns = strings.NewReplacer("Get_Source", "Get_master", "Source", "Master", "Replica_", "Slave_").Replace(columns)
	}
	return newTable(strings.Fields(columns)...), c.end()
}

func showReplicas(st *statement, wording terms) *table {
	rows := newTable("#Server_Id", "Host", "#Port", "#Source_Id", "Replica_UUID")
	if wording == formerTerms {
		rows = newTable("#Server_id", "Host", "#Port", "#Master_id", "Slave_UUID")
	}
	for _, r := range st.backend.Replicas() {
		rows.addRow(unsigned(r.ServerID), text(r.Host), integer(r.Port), unsigned(st.server.ID), text(r.UUID))
	}
	return rows
}

func showLogStatus(st *statement) (*table, error) {
	position, err := st.logPosition()
	if err != nil {
		return nil, err
	}
	rows := newTable("File", "#Position", "Binlog_Do_DB", "Binlog_Ignore_DB", "Executed_Gtid_Set")
	if position.File != "" {
		// What the source keeps out of its log is missing from the cluster's too.
		source := st.server.SourceVariables
		rows.addRow(text(position.File), unsigned(position.Offset), text(source["binlog_do_db"]), text(source["binlog_ignore_db"]), text(position.Executed.MySQLString()))
	}
	return rows, nil
}

func showBinaryLogs(st *statement) (*table, error) {
	files, err := st.backend.Files()
	rows := newTable("Log_name", "#File_size", "Encrypted")
	for _, f := range files {
		rows.addRow(text(f.Name), unsigned(f.Size), text("No"))
	}
	return rows, err
}

func showBinlogEvents(st *statement, c *cursor) (*table, error) {
	file, from := "", uint64(binlog.FirstOffset)
	if c.Accept("IN") {
		file = c.quoted()
	}
	if c.Accept("FROM") {
		from = max(from, c.number())
	}
	skip, count := c.limit()
	if err := c.end(); err != nil {
		return nil, err
	}
	rows := newTable("Log_name", "#Pos", "Event_type", "#Server_id", "#End_log_pos", "Info")
	tooLarge := false
	err := st.backend.Events(file, from, func(e Event) bool {
		if count == 0 {
			return false
		}
		if skip > 0 {
			skip--
			return true
		}
		d := describe(e)
		rows.addRow(text(e.File), unsigned(e.Offset), text(d.typeName), unsigned(d.serverID), unsigned(e.End), text(d.info))
		count--
		tooLarge = len(rows.rows) > maxResultRows || rows.size > maxResultBytes
		return count > 0 && !tooLarge
	})
	if err != nil {
		return nil, asMyError(err, mysql.ER_ERROR_WHEN_EXECUTING_COMMAND, "Error when executing command SHOW BINLOG EVENTS: ")
	}
	if tooLarge {
		return nil, errorf(mysql.ER_TOO_BIG_SELECT, "SHOW BINLOG EVENTS would return more than %d rows or %d MiB; use LIMIT, and FROM to go on", maxResultRows, maxResultBytes>>20)
	}
	return rows, nil
}
