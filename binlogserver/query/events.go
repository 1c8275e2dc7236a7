package query

import (
	"bytes"
	"fmt"
	"math"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/pingcap/tidb/pkg/parser/charset"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

const tableIDSize = 6

// description is an event as SHOW BINLOG EVENTS words it.
type description struct {
	typeName string
	serverID uint32
	info     string
}

// describe reads only the start of an event, which go-mysql's decoders cannot
// do: they need all of it, and the events before it. A damaged one has no info.
func describe(e Event) description {
	f := &fields.Reader{Rest: e.Data}
	f.Fixed(4) // timestamp
	eventType, serverID, size := replication.EventType(f.Fixed(1)), f.Fixed(4), f.Fixed(4)
	f.Fixed(4) // log_pos
	flags := uint16(f.Fixed(2))
	if e.Checksum && size >= replication.EventHeaderSize+replication.BinlogChecksumLength {
		bodySize := size - replication.EventHeaderSize - replication.BinlogChecksumLength
		f.Rest = f.Rest[:min(uint64(len(f.Rest)), bodySize)]
	}
	typeName, info := describeBody(eventType, flags, f)
	if f.Failed {
		info = ""
	} else if event := binlog.Event(e.Data); event.OpensTransaction() {
		if transaction, err := event.Transaction(); err == nil {
			info = gtidNext(transaction.GTID.String())
		}
	}
	return description{typeName, uint32(serverID), info}
}

func describeBody(eventType replication.EventType, flags uint16, f *fields.Reader) (typeName, info string) {
	switch eventType {
	case replication.QUERY_EVENT:
		return "Query", queryInfo(f, flags, 0)
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		return "Execute_load_query", queryInfo(f, flags, 13)
	case replication.STOP_EVENT:
		return "Stop", ""
	case replication.ROTATE_EVENT:
		position := f.Fixed(8)
		return "Rotate", fmt.Sprintf("%s;pos=%d", f.Rest, position)
	case replication.INTVAR_EVENT:
		name := "INSERT_ID"
		if replication.IntVarEventType(f.Fixed(1)) == replication.LAST_INSERT_ID {
			name = "LAST_INSERT_ID"
		}
		return "Intvar", fmt.Sprintf("%s=%d", name, f.Fixed(8))
	case replication.RAND_EVENT:
		return "RAND", fmt.Sprintf("rand_seed1=%d,rand_seed2=%d", f.Fixed(8), f.Fixed(8))
	case replication.USER_VAR_EVENT:
		return "User var", userVariableInfo(f)
	case replication.FORMAT_DESCRIPTION_EVENT:
		binlogVersion := f.Fixed(2)
		serverVersion, _, _ := bytes.Cut(f.Take(50), []byte{0})
		return "Format_desc", fmt.Sprintf("Server ver: %s, Binlog ver: %d", serverVersion, binlogVersion)
	case replication.XID_EVENT:
		return "Xid", fmt.Sprintf("COMMIT /* xid=%d */", f.Fixed(8))
	case replication.BEGIN_LOAD_QUERY_EVENT:
		return "Begin_load_query", fmt.Sprintf(";file_id=%d", f.Fixed(4))
	case replication.APPEND_BLOCK_EVENT:
		return "Append_block", fmt.Sprintf(";file_id=%d", f.Fixed(4))
	case replication.DELETE_FILE_EVENT:
		return "Delete_file", fmt.Sprintf(";file_id=%d", f.Fixed(4))
	case replication.TABLE_MAP_EVENT:
		return "Table_map", tableMapInfo(f)
	case replication.WRITE_ROWS_EVENTv1:
		return "Write_rows_v1", rowsInfo(f)
	case replication.UPDATE_ROWS_EVENTv1:
		return "Update_rows_v1", rowsInfo(f)
	case replication.DELETE_ROWS_EVENTv1:
		return "Delete_rows_v1", rowsInfo(f)
	case replication.WRITE_ROWS_EVENTv2:
		return "Write_rows", rowsInfo(f)
	case replication.UPDATE_ROWS_EVENTv2:
		return "Update_rows", rowsInfo(f)
	case replication.DELETE_ROWS_EVENTv2:
		return "Delete_rows", rowsInfo(f)
	case replication.PARTIAL_UPDATE_ROWS_EVENT:
		return "Update_rows_partial", rowsInfo(f)
	case replication.INCIDENT_EVENT:
		return "Incident", fmt.Sprintf("#%d (LOST_EVENTS): %s", f.Fixed(2), f.Counted())
	case replication.IGNORABLE_EVENT:
		return "Ignorable", ""
	case replication.ROWS_QUERY_EVENT:
		f.Fixed(1) // a length that overflows; the text runs to the end
		return "Rows_query", "# " + string(f.Rest)
	case replication.GTID_EVENT:
		return "Gtid", ""
	case replication.GTID_TAGGED_LOG_EVENT:
		return "Gtid_tagged_log_event", ""
	case replication.ANONYMOUS_GTID_EVENT:
		return "Anonymous_Gtid", gtidNext("ANONYMOUS")
	case replication.PREVIOUS_GTIDS_EVENT:
		set, err := gtid.Decode(f.Rest)
		f.Failed = err != nil
		return "Previous_gtids", set.MySQLString()
	case replication.TRANSACTION_CONTEXT_EVENT:
		return "Transaction_context", ""
	case replication.VIEW_CHANGE_EVENT:
		view, _, _ := bytes.Cut(f.Take(40), []byte{0})
		return "View_change", "view_id=" + string(view)
	case replication.XA_PREPARE_LOG_EVENT:
		return "XA_prepare", xaPrepareInfo(f)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return "Transaction_payload", payloadInfo(f)
	}
	return "Unknown", ""
}

// queryInfo reads a query event whose fixed part has extraSize more bytes than usual.
func queryInfo(f *fields.Reader, flags uint16, extraSize uint64) string {
	query, ok := binlog.ParseQuery(f.Rest, extraSize)
	f.Failed = f.Failed || !ok
	info := string(query.Text)
	if len(query.Schema) > 0 && flags&replication.LOG_EVENT_SUPPRESS_USE_F == 0 {
		info = "use " + sqllex.QuoteName(string(query.Schema)) + "; " + info
	}
	query.Variables(func(code uint64, value *fields.Reader) {
		if code == binlog.StatusXID { // that of an atomic DDL statement
			info += fmt.Sprintf(" /* xid=%d */", value.Fixed(8))
		}
	})
	return info
}

// userVariableInfo leaves out the value of a decimal.
func userVariableInfo(f *fields.Reader) string {
	const stringType, realType, integerType, unsignedFlag = 0, 1, 2, 1
	name := "@" + sqllex.QuoteName(string(f.Take(f.Fixed(4))))
	if isNull := f.Fixed(1) != 0; isNull {
		return name + "=NULL"
	}
	valueType, collationID := f.Fixed(1), f.Fixed(4)
	data := fields.Reader{Rest: f.Take(f.Fixed(4))}
	switch valueType {
	case stringType:
		if collation, err := charset.GetCollationByID(int(collationID)); err == nil {
			return fmt.Sprintf("%s=_%s 0x%X COLLATE %s", name, collation.CharsetName, data.Rest, collation.Name)
		}
	case realType:
		return name + "=" + double(math.Float64frombits(data.Fixed(8))).text
	case integerType:
		if len(f.Rest) > 0 && f.Rest[0]&unsignedFlag != 0 {
			return name + "=" + unsigned(data.Fixed(8)).text
		}
		return name + "=" + integer(int64(data.Fixed(8))).text
	}
	return name
}

func tableMapInfo(f *fields.Reader) string {
	id := f.Fixed(tableIDSize)
	f.Fixed(2) // flags
	database := f.Counted()
	f.Fixed(1)
	return fmt.Sprintf("table_id: %d (%s.%s)", id, database, f.Counted())
}

func rowsInfo(f *fields.Reader) string {
	info := fmt.Sprintf("table_id: %d", f.Fixed(tableIDSize))
	if f.Fixed(2)&replication.RowsEventStmtEndFlag != 0 {
		info += " flags: STMT_END_F"
	}
	return info
}

func gtidNext(id string) string { return "SET @@SESSION.GTID_NEXT= '" + id + "'" }

func xaPrepareInfo(f *fields.Reader) string {
	onePhase, format, globalSize, branchSize := f.Fixed(1) != 0, f.Fixed(4), f.Fixed(4), f.Fixed(4)
	xid := fmt.Sprintf("X'%x',X'%x',%d", f.Take(globalSize), f.Take(branchSize), format)
	if onePhase {
		return "XA COMMIT " + xid + " ONE PHASE"
	}
	return "XA PREPARE " + xid
}

// payloadInfo reads the header of a compressed transaction: fields of a type,
// a length and a value, up to an end mark.
func payloadInfo(f *fields.Reader) string {
	compression, size := "NONE", uint64(0)
	for field := f.Packed(); field != replication.OTW_PAYLOAD_HEADER_END_MARK; field = f.Packed() {
		content := fields.Reader{Rest: f.Take(f.Packed())}
		switch n := content.Packed(); {
		case field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD && n == replication.ZSTD:
			compression = "ZSTD"
		case field == replication.OTW_PAYLOAD_UNCOMPRESSED_SIZE_FIELD:
			size = n
		}
	}
	return fmt.Sprintf("compression='%s', decompressed_size=%d bytes", compression, size)
}
