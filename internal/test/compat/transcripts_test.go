package compat

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// imitation is a client that does not run here. Its statements are in
// testdata/clients, and these are the particulars of its dump requests.
type imitation struct {
	name string
	// transcripts lists the files of its libraries, then its own.
	transcripts []string
	// positionFlags and gtidFlags often mean something else to MySQL than to the client.
	positionFlags, gtidFlags uint16
	gtidFile                 string // the file name in a request by GTID
	registers                bool
	pings                    bool // during a dump
	kills                    bool // its dump, from a second connection
}

func imitations() []imitation {
	return []imitation{
		{name: "Alibaba Canal", transcripts: []string{"canal"}, positionFlags: 2, gtidFlags: 4, registers: true, kills: true},
		{name: "Debezium", transcripts: []string{"connector-j", "binlog-connector-java", "debezium"}, pings: true},
		{name: "Maxwell", transcripts: []string{"connector-j", "binlog-connector-java", "maxwell"}, pings: true},
		{name: "python-mysql-replication", transcripts: []string{"python-mysql-replication"}, gtidFlags: 4, gtidFile: "\x00\x00\x00", registers: true},
	}
}

func TestTranscripts(t *testing.T) {
	t.Parallel()
	top, member := startForCDC(t)
	for _, tool := range imitations() {
		t.Run(tool.name, func(t *testing.T) {
			t.Run("without passthrough", func(t *testing.T) { tool.run(t, top, member, testbed.Login{}) })
			t.Run("with passthrough", func(t *testing.T) { tool.run(t, top, member, cdcLogin()) })
		})
	}
	t.Run("Debezium finds its grants without passthrough", func(t *testing.T) {
		grants := testbed.Value(t, testbed.Connect(t, member.MySQLAddr, testbed.Login{}), "SHOW GRANTS FOR CURRENT_USER")
		require.Contains(t, grants, "REPLICATION SLAVE, REPLICATION CLIENT")
	})
	t.Run("Debezium learns the TLS version", func(t *testing.T) {
		const statement = "SHOW SESSION STATUS LIKE 'Ssl_version'"
		secure := testbed.Login{TLS: true}
		require.Equal(t, testbed.Query(t, testbed.Connect(t, top.source.Addr, secure), statement),
			testbed.Query(t, testbed.Connect(t, member.MySQLAddr, secure), statement))
	})
	t.Run("several statements in one query", func(t *testing.T) { checkSeveralStatements(t, top, member) })
}

func (tool imitation) run(t *testing.T, top *topology, member *testbed.Member, login testbed.Login) {
	const serverID = 79
	from := start{logEnd(t, member), top.source.Executed(t)}
	written := top.insert(t)
	le, set := binary.LittleEndian, from.has.Encode()

	byPosition := le.AppendUint16(le.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, from.at.offset), tool.positionFlags)
	byPosition = append(le.AppendUint32(byPosition, serverID), from.at.file...)
	byGTID := le.AppendUint32(le.AppendUint16([]byte{mysql.COM_BINLOG_DUMP_GTID}, tool.gtidFlags), serverID)
	byGTID = le.AppendUint64(append(le.AppendUint32(byGTID, uint32(len(tool.gtidFile))), tool.gtidFile...), 4)
	byGTID = append(le.AppendUint32(byGTID, uint32(len(set))), set...)

	for _, request := range [][]byte{byPosition, byGTID} {
		conn, reference := testbed.Connect(t, member.MySQLAddr, login), testbed.Connect(t, top.source.Addr, login)
		for _, name := range tool.transcripts {
			replay(t, name, conn, reference, login == cdcLogin())
		}
		if tool.registers {
			// The host, user and password are empty. The port, rank and source id are zero.
			registration := append(le.AppendUint32([]byte{4: mysql.COM_REGISTER_SLAVE}, serverID), make([]byte, 3+2+4+4)...)
			conn.ResetSequence()
			require.NoError(t, conn.WritePacket(registration))
			_, err := conn.ReadOKPacket()
			require.NoError(t, err)
		}
		dump := testbed.RequestDump(t, conn, request)
		received := dump.ReadThrough(t, written)
		if tool.pings {
			conn.ResetSequence()
			require.NoError(t, conn.WritePacket([]byte{4: mysql.COM_PING}))
		}
		live := top.rotate(t)
		received, written = append(received, dump.ReadThrough(t, live)...), written.Union(live)
		require.Equal(t, testbed.History(t, top.source.Addr, from.has, written), received)
		if tool.kills {
			execute(t, testbed.Connect(t, member.MySQLAddr, login), fmt.Sprint("KILL CONNECTION ", conn.GetConnectionID()))
			require.ErrorIs(t, dump.WaitForEnd(t), io.ErrUnexpectedEOF)
		}
		dump.Close()
	}
}

// replay sends a transcript to a member and to the source, and compares the answers.
//
// A line is a mark, a space and a statement. The mark says what must match:
//
//	=  the columns and the rows
//	~  the columns, and that there are rows: these are the member's own
//	>  as =, but only a user with passthrough sends it
func replay(t *testing.T, name string, member, source *client.Conn, passthrough bool) {
	t.Helper()
	transcript, err := os.ReadFile("testdata/clients/" + name + ".txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(transcript)) {
		mark, statement, _ := strings.Cut(strings.TrimSpace(line), " ")
		if mark == "" || mark == "#" || mark == ">" && !passthrough {
			continue
		}
		require.Contains(t, []string{"=", "~", ">"}, mark, line)
		// MySQL 8.4 has dropped the old name, which a member still answers to.
		oldName := strings.NewReplacer("show master status", "show binary log status", "SHOW MASTER STATUS", "SHOW BINARY LOG STATUS")
		wantColumns, wantRows := answer(t, source, oldName.Replace(statement))
		columns, rows := answer(t, member, statement)
		require.Equal(t, wantColumns, columns, statement)
		if mark == "~" {
			require.NotEmpty(t, rows, statement)
		} else {
			require.Equal(t, wantRows, rows, statement)
		}
	}
}

// answer returns a result by position, as drivers read it. NULL is nil.
func answer(t *testing.T, conn *client.Conn, statement string) (columns []string, rows [][]*string) {
	t.Helper()
	result, err := conn.Execute(statement)
	require.NoError(t, err, statement)
	if !result.HasResultset() {
		return nil, nil
	}
	for _, field := range result.Fields {
		columns = append(columns, string(field.Name))
	}
	for i, values := range result.Values {
		row := make([]*string, len(values))
		for column, value := range values {
			if value.Type != mysql.FieldValueTypeNull {
				text, err := result.GetString(i, column)
				require.NoError(t, err)
				row[column] = &text
			}
		}
		rows = append(rows, row)
	}
	return columns, rows
}
