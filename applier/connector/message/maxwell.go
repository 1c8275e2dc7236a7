package message

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// maxwell is Maxwell's JSON, with its options for position, GTID and server id switched on.
type maxwell struct {
	// bootstrap tells copied rows from inserted ones, which Flink's format then refuses.
	bootstrap bool
}

func (maxwell) describe(s *shape) {
	s.head = string(appendHashKeyStart(nil, s.table.Name)) + `,"type":"`
	s.keyNames = hashKeyNames(s)
}

func (m maxwell) appendRow(buf []byte, e *rowEvent) (_ []byte, err error) {
	kind := "insert"
	switch {
	case e.op == opCopy && m.bootstrap:
		kind = "bootstrap-insert"
	case e.op == opUpdate:
		kind = "update"
	case e.op == opDelete:
		kind = "delete"
	}
	buf = appendInt(append(append(buf, e.shape.head...), kind...), `","ts":`, e.at.Unix())
	if e.op != opCopy {
		if e.xid != 0 {
			buf = appendUint(buf, `,"xid":`, e.xid)
		}
		if e.commit {
			buf = append(buf, `,"commit":true`...)
		} else {
			buf = appendInt(buf, `,"xoffset":`, int64(e.index))
		}
		buf = appendUint(append(append(buf, `,"position":"`...), e.file...), ":", e.offset)
		buf = append(append(buf, `","gtid":"`...), e.gtid...)
		buf = appendUint(buf, `","server_id":`, uint64(e.serverID))
	}
	var lost losses
	if buf, err = e.shape.appendImage(append(buf, `,"data":`...), e.row(), nil, maxwellValue, "data", &lost); err != nil {
		return buf, err
	}
	// Flink's format needs an old even if no column that the message has is changed.
	if e.op == opUpdate {
		if buf, err = e.shape.appendImage(append(buf, `,"old":`...), e.before, e.after, maxwellValue, "old", &lost); err != nil {
			return buf, err
		}
	}
	return append(lost.appendTo(appendID(buf, e.id)), '}'), nil
}

func (maxwell) appendKey(buf []byte, s *shape, row model.Row, id []byte) ([]byte, error) {
	return appendHashKey(buf, s, row, id, maxwellValue)
}

// appendHashKey gives each message of a table without a key its own, so that compaction keeps them all.
func appendHashKey(buf []byte, s *shape, row model.Row, id []byte, value valueFunc) ([]byte, error) {
	buf, err := s.appendIdentity(appendHashKeyStart(buf, s.table.Name), row, value)
	if s.identity == nil {
		buf = append(append(append(buf, `,"_uuid":"`...), id...), '"')
	}
	return append(buf, '}'), err
}

func appendHashKeyStart(buf []byte, name model.Name) []byte {
	buf = appendString(append(buf, `{"database":`...), name.Schema)
	return appendString(append(buf, `,"table":`...), name.Table)
}

func tableKey(name model.Name) []byte { return append(appendHashKeyStart(nil, name), '}') }

func hashKeyNames(s *shape) (names []string) {
	for _, name := range identityNames(s.table) {
		names = append(names, ","+quoted("pk."+strings.ToLower(name))+":")
	}
	return names
}

func maxwellValue(buf []byte, c *column, v model.Value) (_ []byte, exact string, err error) {
	switch c.class {
	case model.Integer, model.Decimal, model.Bit, model.Year:
		buf = append(buf, v.Text...)
	case model.Float, model.Double:
		buf, err = appendFloatColumn(buf, c, v.Text)
	case model.Binary:
		buf = appendBase64(buf, []byte(v.Text))
	case model.Vector:
		buf, err = appendVector(buf, c, v.Text)
	case model.Set:
		return appendLabels(buf, c, v)
	case model.JSON:
		if v.Text == "null" {
			exact = v.Text // or it would be taken for SQL's NULL
		}
		// A line break in valid JSON is only white space.
		buf = append(buf, strings.ReplaceAll(strings.ReplaceAll(v.Text, "\n", " "), "\r", " ")...)
	case model.Geometry:
		srid, text, err := wellKnownText(v.Text)
		if err != nil {
			return buf, "", fmt.Errorf("column %s: %w", c.Name, err)
		} else if srid != 0 {
			exact = fmt.Sprintf("SRID=%d;%s", srid, text)
		}
		buf = appendString(buf, text)
	default:
		return appendShown(buf, c, v)
	}
	return buf, exact, err
}

func appendLabels(buf []byte, c *column, v model.Value) ([]byte, string, error) {
	bits, err := strconv.ParseUint(v.Text, 10, 64)
	if err != nil || bits>>len(c.Labels) != 0 {
		return buf, "", fmt.Errorf("column %s has no labels for the bits %s", c.Name, v.Text)
	}
	buf = append(buf, '[')
	for i, label := range c.Labels {
		if bits>>i&1 != 0 {
			if buf = appendString(buf, label); bits>>i > 1 {
				buf = append(buf, ',')
			}
		}
	}
	return append(buf, ']'), "", nil
}

func (maxwell) table(e *tableEvent) (key, value []byte) {
	named := func(kind string, name model.Name) object {
		return object{"type", kind, "database", name.Schema, "table", name.Table}
	}
	var fields object
	switch e.kind {
	case model.CreateDatabase:
		fields = object{"type", "database-create", "database", e.name.Schema, "charset", charsetOf(e.collation)}
	case model.AlterDatabase:
		fields = object{"type", "database-alter", "database", e.name.Schema, "charset", charsetOf(e.collation)}
	case model.DropDatabase:
		fields = object{"type", "database-drop", "database", e.name.Schema}
	case model.CreateTable:
		fields = append(named("table-create", e.name), "def", maxwellDefinition(e.after))
	case model.AlterTable, model.RenameTable:
		fields = append(named("table-alter", e.before.Name), "old", maxwellDefinition(e.before), "def", maxwellDefinition(e.after))
	case model.DropTable:
		fields = named("table-drop", e.name)
	case model.TruncateTable:
		fields = named("table-truncate", e.name)
	default:
		return nil, nil
	}
	fields = append(fields, "ts", e.at.UnixMilli(), "sql", e.sql)
	if e.gtid != "" {
		fields = append(fields, "position", e.position(), "gtid", e.gtid)
	}
	return tableKey(e.name), appendAny(nil, append(fields, "message_id", e.id))
}

func maxwellDefinition(table *model.Table) object {
	var columns []object
	for _, c := range newShape(table).columns {
		fields := object{"type", c.Type, "name", c.Name}
		switch c.class {
		case model.Integer:
			fields = append(fields, "signed", !c.Unsigned)
		case model.Text:
			fields = append(fields, "charset", c.Charset)
		case model.Binary:
			fields = append(fields, "charset", "binary")
		case model.Enum, model.Set:
			fields = append(fields, "enum-values", c.Labels)
		case model.Time, model.DateTime, model.Timestamp:
			fields = append(fields, "column-length", c.Scale)
		}
		columns = append(columns, fields)
	}
	var primary []string
	if slices.ContainsFunc(table.Keys, func(key model.Key) bool { return key.Primary }) {
		primary = identityNames(table)
	}
	return object{
		"database", table.Name.Schema, "charset", charsetOf(table.Collation), "table", table.Name.Table,
		"columns", columns, "primary-key", primary,
	}
}

// bootstrapMark is the message that opens or closes the copy of a table. Stage is "start" or "complete".
func bootstrapMark(name model.Name, stage string, from origin) Message {
	id := from.prefix + stage
	value := object{"database", name.Schema, "table", name.Table, "type", "bootstrap-" + stage, "ts", from.at.Unix(), "data", object{}, "message_id", id}
	return Message{Kind: WholeTable, Table: name, ID: []byte(id), Key: tableKey(name), Value: appendAny(nil, value)}
}

// Objects encodes rows as plain JSON objects. The zero value is ready, and safe for concurrent use.
type Objects struct{ shapes shapes }

// Append appends the known columns of a row, with Maxwell's values, but for a geometry, which keeps its SRID.
func (o *Objects) Append(buf []byte, table *model.Table, row model.Row) ([]byte, error) {
	return o.shapes.of(table, maxwell{}).appendImage(buf, row, nil, plainValue, "", nil)
}

// Forget drops what is cached of tables. Call it after DDL.
func (o *Objects) Forget() { o.shapes.forget() }

func plainValue(buf []byte, c *column, v model.Value) ([]byte, string, error) {
	longer, exact, err := maxwellValue(buf, c, v)
	if exact != "" && c.class == model.Geometry {
		return appendString(buf, exact), "", err
	}
	return longer, "", err
}
