package message

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// canal is Canal's flat message, with one row in each. Its fields are in alphabetical order, as Canal's are.
type canal struct{ zone *time.Location }

// The numbers of java.sql.Types.
const (
	jdbcBit       = -7
	jdbcTinyInt   = -6
	jdbcBigInt    = -5
	jdbcVarBinary = -3
	jdbcBinary    = -2
	jdbcChar      = 1
	jdbcDecimal   = 3
	jdbcInteger   = 4
	jdbcSmallInt  = 5
	jdbcFloat     = 6
	jdbcReal      = 7
	jdbcDouble    = 8
	jdbcVarChar   = 12
	jdbcDate      = 91
	jdbcTime      = 92
	jdbcTimestamp = 93
	jdbcOther     = 1111
	jdbcBlob      = 2004
	jdbcClob      = 2005
	jdbcZoned     = 2014
)

func (f canal) describe(s *shape) {
	s.printIn(f.zone)
	var types object
	for _, c := range s.columns {
		types = append(types, c.Name, canalMySQLType(c.Column))
	}
	names := "null"
	if s.identity != nil {
		var inTableOrder []string
		for _, i := range slices.Sorted(slices.Values(s.identity)) {
			inTableOrder = append(inTableOrder, s.columns[i].Name)
		}
		names = encoded(inTableOrder)
	}
	s.head = `],"database":` + quoted(s.table.Name.Schema)
	s.middle = `,"isDdl":false,"mysqlType":` + encoded(types) + `,"old":`
	s.keyHead = `,"pkNames":` + names + `,"sql":"","sqlType":`
	s.tail = string(appendCanalTypes([]byte(s.keyHead), s, nil))
	s.keyNames = hashKeyNames(s)
}

func (canal) appendRow(buf []byte, e *rowEvent) (_ []byte, err error) {
	var lost losses
	s, row := e.shape, e.row()
	if buf, err = s.appendImage(append(buf, `{"data":[`...), row, nil, canalValue, "data", &lost); err != nil {
		return buf, err
	}
	buf = appendInt(append(buf, s.head...), `,"es":`, e.at.UnixMilli())
	buf = append(append(buf, `,"gtid":"`...), e.gtid...)
	buf = append(appendInt(buf, `","id":`, e.number), s.middle...)
	kind := "INSERT"
	if e.op == opUpdate {
		if buf, err = s.appendImage(append(buf, '['), e.before, e.after, canalValue, "old", &lost); err != nil {
			return buf, err
		}
		buf, kind = append(buf, ']'), "UPDATE"
	} else if buf = append(buf, "null"...); e.op == opDelete {
		kind = "DELETE"
	}
	if s.retypes(row) {
		buf = appendCanalTypes(append(buf, s.keyHead...), s, row)
	} else {
		buf = append(buf, s.tail...)
	}
	buf = strconv.AppendInt(buf, e.now.UnixMilli(), 10)
	buf = append(append(append(buf, `,"type":"`...), kind...), '"')
	return append(lost.appendTo(appendID(buf, e.id)), '}'), nil
}

// appendKey borrows Maxwell's form, as Canal's records have no key. A TIMESTAMP in it is in UTC, where no two are the same.
func (canal) appendKey(buf []byte, s *shape, row model.Row, id []byte) ([]byte, error) {
	return appendHashKey(buf, s, row, id, func(buf []byte, c *column, v model.Value) ([]byte, string, error) {
		if c.zone != nil {
			return appendString(buf, v.Text), "", nil
		}
		return canalValue(buf, c, v)
	})
}

func canalValue(buf []byte, c *column, v model.Value) ([]byte, string, error) {
	if c.class.HoldsBytes() {
		return appendLatin1(buf, v.Text), "", nil // canalText, without its copy
	} else if c.zone != nil {
		text, exact := localTime(v.Text, c.zone)
		return appendString(buf, text), exact, nil
	}
	text, err := canalText(c, v)
	return appendString(buf, text), "", err
}

// canalText returns a present value as Canal prints it, in a flat message and in an entry alike.
func canalText(c *column, v model.Value) (string, error) {
	switch c.class {
	case model.Text:
		return c.Show(v)
	case model.Binary, model.Geometry, model.Vector:
		return latin1(v.Text), nil
	case model.Float, model.Double:
		var scratch [32]byte
		text, err := appendFloatColumn(scratch[:0], c, v.Text)
		return string(text), err
	case model.Timestamp:
		if c.zone != nil {
			text, _ := localTime(v.Text, c.zone)
			return text, nil
		}
	case model.Year:
		if v.Text == "0" {
			return "0000", nil
		}
	}
	return v.Text, nil
}

// latin1 returns text with one character for each byte.
func latin1(data string) string {
	if model.IsASCII(data) {
		return data
	}
	var text strings.Builder
	text.Grow(len(data) * 3 / 2)
	for i := range len(data) {
		text.WriteRune(rune(data[i]))
	}
	return text.String()
}

// canalMySQLType is the type as SHOW CREATE TABLE spells it, which is where Canal reads it.
func canalMySQLType(c *model.Column) string {
	text, clauses := c.SQLType(), c.Clauses()
	if len(clauses.Digits) > 0 {
		var digits []string
		for _, n := range clauses.Digits {
			digits = append(digits, strconv.Itoa(n))
		}
		if text = c.Type + "(" + strings.Join(digits, ",") + ")"; c.Unsigned {
			text += " unsigned"
		}
	}
	if clauses.Zerofill {
		text += " zerofill"
	}
	return text
}

// appendCanalTypes appends the value of sqlType, and what follows it up to the value of ts.
func appendCanalTypes(buf []byte, s *shape, row model.Row) []byte {
	buf = append(buf, '{')
	for i := range s.columns {
		if i > 0 {
			buf = append(buf, ',')
		}
		var v model.Value
		if row != nil {
			v = row[i]
		}
		buf = appendInt(buf, s.columns[i].field, canalType(&s.columns[i], v))
	}
	return append(appendString(append(buf, `},"table":`...), s.table.Name.Table), `,"ts":`...)
}

// retypes tells whether one of the row's values has another sqlType than is usual for its column.
func (s *shape) retypes(row model.Row) bool {
	for i := range s.columns {
		if s.columns[i].retypes(row[i]) {
			return true
		}
	}
	return false
}

// retypes tells an unsigned value that the signed type cannot hold, and a NULL of the two types for which Canal then names another.
func (c *column) retypes(v model.Value) bool {
	if v.Kind == model.Null {
		return c.class == model.JSON || c.class == model.Set
	} else if c.class != model.Integer || !c.Unsigned || v.Kind != model.Present {
		return false
	}
	number, _ := strconv.ParseUint(v.Text, 10, 64)
	return number >= 1<<(8<<integerRank(c)-1)
}

// canalTypes has the JDBC type of each class whose types all share one, unless that is VARCHAR.
var canalTypes = map[model.Class]int64{
	model.Decimal: jdbcDecimal, model.Float: jdbcReal, model.Double: jdbcDouble, model.Bit: jdbcBit, model.Set: jdbcBit, model.Enum: jdbcInteger,
	model.Date: jdbcDate, model.Time: jdbcTime, model.DateTime: jdbcTimestamp, model.Timestamp: jdbcTimestamp,
	model.Binary: jdbcBlob, model.Geometry: jdbcBlob, model.Vector: jdbcBlob,
}

// canalType returns the sqlType of a value. An absent one has what is usual for its column.
func canalType(c *column, v model.Value) int64 {
	switch c.class {
	case model.JSON:
		if c.retypes(v) {
			return jdbcOther
		}
	case model.Set:
		if c.retypes(v) {
			return jdbcBlob
		}
	case model.Integer:
		ladder := [...]int64{jdbcTinyInt, jdbcSmallInt, jdbcInteger, jdbcBigInt, jdbcDecimal}
		if c.retypes(v) {
			return ladder[integerRank(c)+1]
		}
		return ladder[integerRank(c)]
	case model.Text:
		if c.Type == "char" {
			return jdbcChar
		} else if c.Type != "varchar" {
			return jdbcClob
		}
	}
	return cmp.Or(canalTypes[c.class], jdbcVarChar)
}

// integerRank is 0 to 3 for the integer types that fit 8, 16, 32 and 64 signed bits.
func integerRank(c *column) int { return bits.Len(uint(c.TypeInfo().Bits-1) / 8) }

func (canal) table(e *tableEvent) (key, value []byte) {
	return tableKey(e.name), appendAny(nil, object{
		"data", nil, "database", e.name.Schema, "es", e.at.UnixMilli(), "gtid", e.gtid, "id", e.number, "isDdl", true,
		"mysqlType", nil, "old", nil, "pkNames", nil, "sql", e.sql, "sqlType", nil, "table", e.name.Table,
		"ts", e.now.UnixMilli(), "type", canalEventType(e), "message_id", e.id,
	})
}

func canalEventType(e *tableEvent) string {
	if e.kind != model.AlterTable {
		names := map[model.DDLKind]string{model.CreateTable: "CREATE", model.DropTable: "ERASE", model.TruncateTable: "TRUNCATE", model.RenameTable: "RENAME"}
		return cmp.Or(names[e.kind], "QUERY")
	} else if e.renames() {
		return "RENAME"
	}
	in := sqllex.NewCursor(e.sql, sqllex.Dialect{})
	if in.Accept("CREATE") {
		return "CINDEX"
	} else if in.Accept("DROP") {
		return "DINDEX"
	}
	// Canal names an ALTER TABLE after its first clause. That would hide a change of the columns in a later one.
	sameColumn := func(a, b model.Column) bool { return a.Name == b.Name && a.SQLType() == b.SQLType() }
	if !in.Accept("ALTER TABLE") || !slices.EqualFunc(e.before.Columns, e.after.Columns, sameColumn) {
		return "ALTER"
	}
	if in.Take(); in.Accept(".") {
		in.Take()
	}
	if in.Accept("DROP INDEX", "DROP KEY", "DROP CONSTRAINT") {
		return "DINDEX"
	} else if !in.Accept("ADD") {
		return "ALTER"
	}
	if in.Accept("CONSTRAINT") && !in.Sees("UNIQUE", "PRIMARY") {
		in.Take()
	}
	if in.Sees("INDEX", "KEY", "UNIQUE", "PRIMARY", "FULLTEXT", "SPATIAL") {
		return "CINDEX"
	}
	return "ALTER"
}
