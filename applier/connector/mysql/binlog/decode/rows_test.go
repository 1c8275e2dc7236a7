package decode

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
)

// tableMapBody describes d.t, with up to eight columns.
func tableMapBody(codes, metadata []byte) []byte {
	body := append([]byte("\x07\x00\x00\x00\x00\x00\x01\x00\x01d\x00\x01t\x00"), byte(len(codes)))
	body = append(append(body, codes...), byte(len(metadata)))
	return append(append(body, metadata...), 0xff)
}

// insertBody inserts rows that have every column.
func insertBody(columns int, rows []byte) []byte {
	return append([]byte{7, 0, 0, 0, 0, 0, 1, 0, 2, 0, byte(columns), 0xff}, rows...)
}

func newTestRows(t testing.TB, codes, metadata []byte, table *model.Table) *Rows {
	m, err := ParseTableMap(tableMapBody(codes, metadata))
	require.NoError(t, err)
	rows, err := NewRows(m, table)
	require.NoError(t, err)
	return rows
}

func TestOldTemporalFormats(t *testing.T) {
	rows := newTestRows(t, []byte{mysql.MYSQL_TYPE_TIMESTAMP, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIME}, nil,
		&model.Table{Columns: []model.Column{{Type: "timestamp"}, {Type: "datetime"}, {Type: "time"}}})
	clock := int32(-8385958)
	data := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32([]byte{0}, 86401), 20200229235901)
	data = binary.LittleEndian.AppendUint32(data, uint32(clock))
	changes, err := rows.Append(nil, writeV2, insertBody(3, data[:len(data)-1]))
	require.NoError(t, err)
	require.Equal(t, model.Row{model.Of("1970-01-02 00:00:01"), model.Of("2020-02-29 23:59:01"), model.Of("-838:59:58")}, changes[0].After)
}

func TestHiddenColumnsAreSkipped(t *testing.T) {
	rows := newTestRows(t, []byte{mysql.MYSQL_TYPE_TINY, typedArray, mysql.MYSQL_TYPE_SHORT}, []byte{mysql.MYSQL_TYPE_VARCHAR, 9, 0, 0},
		&model.Table{Columns: []model.Column{{Type: "tinyint"}}, Keys: []model.Key{{Parts: []model.KeyPart{{Expression: model.ParseExpression("a")}, {Expression: model.ParseExpression("b")}}}}})
	changes, err := rows.Append(nil, writeV2, insertBody(3, []byte{0, 5, 2, 0, 0, 0, 4, 0, 9, 9, 0b110, 6}))
	require.NoError(t, err)
	require.Len(t, changes, 2)
	require.Equal(t, []model.Row{{model.Of("5")}, {model.Of("6")}}, []model.Row{changes[0].After, changes[1].After})
}

func TestAnUnknownTypeIsRefused(t *testing.T) {
	m, err := ParseTableMap(tableMapBody([]byte{mysql.MYSQL_TYPE_DECIMAL}, nil))
	require.NoError(t, err)
	_, err = NewRows(m, &model.Table{Columns: []model.Column{{Name: "price", Type: "decimal"}}})
	require.ErrorContains(t, err, "column price of d.t is stored as type 0")
}

// sysbenchEvent inserts rows of two integers and two long strings.
func sysbenchEvent(t testing.TB, count int) (*Rows, []byte) {
	rows := newTestRows(t, []byte{mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_STRING}, []byte{0xee, 0xe0, 0xfe, 0xf0},
		&model.Table{Columns: []model.Column{{Type: "int"}, {Type: "int"}, {Type: "char", Length: 120, Charset: "utf8mb4"}, {Type: "char", Length: 60, Charset: "utf8mb4"}}})
	row := append([]byte{0, 1, 2, 3, 0, 4, 5, 6, 0, 119, 0}, bytes.Repeat([]byte{'c'}, 119)...)
	row = append(append(row, 59), bytes.Repeat([]byte{'p'}, 59)...)
	return rows, insertBody(4, bytes.Repeat(row, count))
}

func TestAnEventTakesTwoAllocations(t *testing.T) {
	rows, body := sysbenchEvent(t, 40)
	changes := make([]model.Change, 0, 40)
	require.LessOrEqual(t, testing.AllocsPerRun(10, func() { changes, _ = rows.Append(changes[:0], writeV2, body) }), 2.0)
	clear(body)
	require.Len(t, changes, 40)
	require.Equal(t, model.Of(string(bytes.Repeat([]byte{'p'}, 59))), changes[39].After[3])
}

func TestAnEventThatIsCutShortAddsNothing(t *testing.T) {
	rows, body := sysbenchEvent(t, 2)
	changes, err := rows.Append(nil, writeV2, body[:len(body)-1])
	require.ErrorContains(t, err, "cut short")
	require.Empty(t, changes)
}

func BenchmarkOneSysbenchRow(b *testing.B) {
	rows, body := sysbenchEvent(b, 1)
	var changes []model.Change
	for b.Loop() {
		changes, _ = rows.Append(changes[:0], writeV2, body)
	}
}

func FuzzEvents(f *testing.F) {
	const names = "\x04\x06\x01a\x01b\x01c"
	f.Add(tableMapBody([]byte{mysql.MYSQL_TYPE_NEWDECIMAL, mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2}, []byte{4, 2, 3, 6}),
		byte(writeV2), insertBody(3, bytes.Repeat([]byte{0x80}, 16)))
	f.Add(append(tableMapBody([]byte{mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_BIT}, []byte{0xf7, 1, 1, 3, 0}),
		names+"\x02\x01\x08\x0a\x01\x08\x06\x03\x01\x01x\x08\x01\x00"...), byte(deleteV2), insertBody(3, []byte{0, 1, 1, 'a', 5}))
	f.Add(tableMapBody([]byte{mysql.MYSQL_TYPE_JSON}, []byte{1}),
		byte(partialUpdate), insertBody(1, []byte("\xff\x00\x08\x02\x01\x00\x07\x00\x05\x01\x00\x01\x01\x00\x06\x02\x04$[0]")))
	f.Fuzz(func(t *testing.T, tableMap []byte, kind byte, body []byte) {
		m, err := ParseTableMap(tableMap)
		if err != nil || m.unreadable() >= 0 {
			return
		}
		table, ok := m.Definition()
		if !ok {
			table = &model.Table{}
			for _, field := range m.fields {
				table.Columns = append(table.Columns, field.column(""))
			}
		}
		rows, err := NewRows(m, table)
		require.NoError(t, err)
		changes, _ := rows.Append(nil, binlog.Type(kind), body)
		for _, change := range changes {
			require.Equal(t, len(table.Columns), max(len(change.Before), len(change.After)))
		}
	})
}
