package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// This file is a consumer of the three formats. It shares no code with the
// product, and lets MySQL say what each value should look like.

// messageRow is a row as a message has it.
type messageRow map[string]json.RawMessage

// consumed is what a message of any format says.
type consumed struct {
	id, gtid, table string
	before, after   messageRow
	// empties is set for a truncate or a drop, and former for a rename.
	empties bool
	former  string
}

var renameSQL = regexp.MustCompile("^RENAME TABLE `(\\w+)`.`(\\w+)` TO")

func consume(t *testing.T, format string, data []byte) consumed {
	t.Helper()
	var m struct {
		ID                               string `json:"message_id"`
		Payload, Data, Old               json.RawMessage
		Database, Table, Type, SQL, GTID string
		Def                              struct{ Database, Table string }
		Op                               string
		Before, After                    messageRow
		Source                           struct{ DB, Table, GTID string }
		TableChanges                     []struct{ Type, ID string }
		Exact                            map[string]json.RawMessage `json:"source_values"`
	}
	require.NoError(t, json.Unmarshal(data, &m), "%.500s", data)
	if m.Payload != nil {
		return consume(t, format, m.Payload)
	}
	require.NotEmpty(t, m.ID)
	c := consumed{id: m.ID, gtid: m.GTID + m.Source.GTID, table: m.Database + m.Source.DB + "." + m.Table + m.Source.Table, before: m.Before, after: m.After}
	image := func(name string, object []byte) (row messageRow) {
		if object != nil {
			require.NoError(t, json.Unmarshal(bytes.TrimSuffix(bytes.TrimPrefix(object, []byte("[")), []byte("]")), &row))
		}
		return withExact(row, name, m.Exact)
	}
	switch strings.ToLower(m.Type) + m.Op {
	case "insert", "bootstrap-insert":
		c.after = image("data", m.Data)
	case "delete":
		c.before = image("data", m.Data)
	case "update":
		c.before, c.after = image("data", m.Data), image("data", m.Data)
		maps.Copy(c.before, image("old", m.Old))
	case "c", "r", "u", "d":
		c.before, c.after = withExact(c.before, "before", m.Exact), withExact(c.after, "after", m.Exact)
	case "truncate", "erase", "table-truncate", "table-drop", "t":
		c.empties = true
	case "rename":
		c.former = strings.Join(renameSQL.FindStringSubmatch(m.SQL)[1:], ".")
	case "table-alter":
		c.former, c.table = c.table, m.Def.Database+"."+m.Def.Table
	}
	for _, change := range m.TableChanges {
		c.empties = change.Type == "DROP"
		c.former, _, _ = strings.Cut(strings.ReplaceAll(change.ID, `"`, ""), ",")
	}
	return c
}

// withExact puts in the values that the format had no form for, as {"exact": text}.
func withExact(row messageRow, image string, exact map[string]json.RawMessage) messageRow {
	for name, text := range exact {
		if column, is := strings.CutPrefix(name, image+"."); is {
			row[column] = fmt.Appendf(nil, `{"exact":%s}`, text)
		}
	}
	return row
}

// sourceTable is a table of the source, for one format.
type sourceTable struct {
	// columns are rows of information_schema.
	columns []testbed.Row
	key     []string
	rows    []string
}

// readSourceTables returns the tables of some schemas, with their rows as describeRow gives them.
func readSourceTables(t *testing.T, source *testbed.MySQL, format string, schemas ...string) map[string]*sourceTable {
	t.Helper()
	conn := source.Connect(t)
	defer conn.Close()
	testbed.Query(t, conn, "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = ''")
	tables := map[string]*sourceTable{}
	for _, c := range testbed.Query(t, conn, `SELECT CONCAT(table_schema, '.', table_name) AS tbl, column_name AS name, data_type AS type, column_key AS role,
			numeric_scale AS scale, datetime_precision AS digits FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
			WHERE table_type = 'BASE TABLE' AND extra != 'VIRTUAL GENERATED' AND table_schema IN ('`+strings.Join(schemas, "','")+"') ORDER BY ordinal_position") {
		table := cmp.Or(tables[c["tbl"]], &sourceTable{})
		if table.columns = append(table.columns, c); c["role"] == "PRI" {
			table.key = append(table.key, c["name"])
		}
		tables[c["tbl"]] = table
	}
	for name, table := range tables {
		var list []string
		for _, c := range table.columns {
			expression := strings.ReplaceAll(expectedSQL(format, c), "@", "`"+c["name"]+"`")
			list = append(list, fmt.Sprintf("IF(`%s` IS NULL, 'NULL', CONCAT(%s)) AS `%[1]s`", c["name"], expression))
		}
		for _, row := range testbed.Query(t, conn, "SELECT "+strings.Join(list, ", ")+" FROM "+name) {
			table.rows = append(table.rows, describeRow(table, func(c testbed.Row) string { return row[c["name"]] }))
		}
	}
	return tables
}

// expectedSQL is the SQL that gives what receivedText should make of the column @.
func expectedSQL(format string, c testbed.Row) string {
	const sinceEpoch = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', @)"
	switch kind := c["type"]; {
	case kind == "bit" || kind == "float" || format == "canal" && (kind == "enum" || kind == "set") || format != "canal" && kind == "year":
		return "@ + 0"
	case kind == "geometry" && format == "maxwell":
		return "'SRID=', ST_SRID(@), ';', REPLACE(REPLACE(ST_AsText(@, 'axis-order=long-lat'), '(', ' ('), ',', ', ')"
	case kind == "geometry" || holdsBytes(kind):
		return "HEX(@)"
	case format != "debezium":
	case kind == "time":
		return "IF(@ < 0, -1, 1) * ((HOUR(@) * 3600 + MINUTE(@) * 60 + SECOND(@)) * 1000000 + MICROSECOND(@))"
	case kind == "date":
		return "IF(DAY(@) = 0, CONCAT(@), DATEDIFF(@, '1970-01-01'))"
	case kind == "datetime":
		return "IF(DAY(@) = 0, CONCAT(@), " + sinceEpoch + " DIV IF(" + c["digits"] + " > 3, 1, 1000))"
	case kind == "timestamp":
		return "IF(DAY(@) = 0, CONCAT(@), CONCAT(REPLACE(@, ' ', 'T'), 'Z'))"
	}
	return "CONVERT(@ USING utf8mb4)"
}

func holdsBytes(kind string) bool {
	return strings.HasSuffix(kind, "binary") || strings.HasSuffix(kind, "blob")
}

// receivedText undoes a format's encoding of a value.
func receivedText(t *testing.T, format string, c testbed.Row, value json.RawMessage) string {
	t.Helper()
	require.NotEmpty(t, value, "no column %s in a row of %s", c["name"], c["tbl"])
	kind, text := c["type"], string(value)
	var object struct {
		Exact string
		WKB   []byte
		SRID  uint32
	}
	switch {
	case text == "null":
		return "NULL"
	case strings.HasPrefix(text, `{"exact"`):
		require.NoError(t, json.Unmarshal(value, &object))
		return object.Exact
	case format == "maxwell" && kind == "json":
		return text
	case format == "maxwell" && kind == "set":
		var labels []string
		require.NoError(t, json.Unmarshal(value, &labels))
		return strings.Join(labels, ",")
	case format == "debezium" && kind == "geometry":
		require.NoError(t, json.Unmarshal(value, &object))
		return fmt.Sprintf("%X%X", []byte{byte(object.SRID), byte(object.SRID >> 8), 0, 0}, object.WKB)
	case text[0] == '"' || format == "canal":
		require.NoError(t, json.Unmarshal(value, &text))
	}
	data, _ := base64.StdEncoding.DecodeString(text)
	switch {
	case format == "canal" && (holdsBytes(kind) || kind == "geometry"):
		data = nil
		for _, r := range text {
			data = append(data, byte(r))
		}
		return fmt.Sprintf("%X", data)
	case holdsBytes(kind):
		return fmt.Sprintf("%X", data)
	case format == "debezium" && kind == "bit":
		slices.Reverse(data)
		return new(big.Int).SetBytes(data).String()
	case format == "debezium" && (kind == "decimal" || kind == "bigint") && strings.Trim(text, "-.0123456789") != "": // with a schema
		number := new(big.Int).SetBytes(data)
		if data[0] >= 0x80 {
			number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		scale, _ := strconv.Atoi(c["scale"])
		exact, _ := new(big.Rat).SetString(number.String() + "e-" + c["scale"])
		return exact.FloatString(scale)
	}
	return text
}

// describeRow returns a row as text, with floating-point numbers in one spelling.
func describeRow(table *sourceTable, value func(column testbed.Row) string) string {
	var parts []string
	for _, c := range table.columns {
		text := value(c)
		if bits, floats := map[string]int{"float": 32, "double": 64}[c["type"]]; floats && text != "NULL" {
			number, err := strconv.ParseFloat(text, bits)
			text = fmt.Sprint(number, err)
		}
		parts = append(parts, c["name"]+"="+text)
	}
	return strings.Join(parts, " ")
}

// replayMessages applies one ordered stream of messages, dropping repeats, and returns the rows of each table.
func replayMessages(t *testing.T, format string, messages [][]byte, like map[string]*sourceTable) map[string][]messageRow {
	t.Helper()
	// A table's rows are kept by key, or by all their values if it has none.
	state, seen := map[string]map[string][]messageRow{}, map[string]bool{}
	change := func(name string, before, after messageRow) {
		table := cmp.Or(like[name], &sourceTable{})
		identity := func(row messageRow) (text string) {
			for _, column := range table.key {
				text += string(row[column]) + ","
			}
			if text == "" {
				return fmt.Sprintf("%s", row)
			}
			return text
		}
		if state[name] == nil {
			state[name] = map[string][]messageRow{}
		}
		rows := state[name]
		if id := identity(before); before != nil && len(rows[id]) > 0 {
			rows[id] = rows[id][1:]
		}
		if id := identity(after); after != nil && table.key != nil {
			rows[id] = []messageRow{after}
		} else if after != nil {
			rows[id] = append(rows[id], after)
		}
	}
	rowsOf := func(name string) []messageRow { return slices.Concat(slices.Collect(maps.Values(state[name]))...) }
	for _, data := range messages {
		switch c := consume(t, format, data); {
		case seen[c.id]:
		case c.empties:
			seen[c.id], state[c.table] = true, nil
		case c.former != "" && c.former != c.table:
			for _, row := range rowsOf(c.former) {
				change(c.table, nil, row)
			}
			seen[c.id], state[c.former] = true, nil
		default:
			seen[c.id] = true
			change(c.table, c.before, c.after)
		}
	}
	tables := map[string][]messageRow{}
	for name := range state {
		if rows := rowsOf(name); len(rows) > 0 {
			tables[name] = rows
		}
	}
	return tables
}

// requireRebuilds requires that the streams, each replayed by itself, add up to the tables.
func requireRebuilds(t *testing.T, format string, streams [][][]byte, want map[string]*sourceTable) {
	t.Helper()
	got := map[string][]string{}
	for _, stream := range streams {
		for name, rows := range replayMessages(t, format, stream, want) {
			require.Contains(t, want, name, "rows of a table that the source lacks")
			for _, row := range rows {
				got[name] = append(got[name], describeRow(want[name], func(c testbed.Row) string { return receivedText(t, format, c, row[c["name"]]) }))
			}
		}
	}
	for name, table := range want {
		surplus := map[string]int{}
		for _, row := range got[name] {
			surplus[row]++
		}
		for _, row := range table.rows {
			surplus[row]--
		}
		for row, n := range surplus {
			if n != 0 {
				t.Errorf("%s, %s: the replay has %+d of %.400s", format, name, n, row)
			}
		}
	}
}
