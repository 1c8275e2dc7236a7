package message

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"binraft/applier/model"
)

// The numbers of the fields in Canal's EntryProtocol.proto, each after the name of its message.
const (
	entryHeader, entryType, entryStoreValue = 1, 2, 3

	headerVersion, headerFile, headerOffset, headerServerID, headerEncoding, headerTime = 1, 2, 3, 4, 5, 6
	headerSource, headerSchema, headerTable, headerLength, headerEventType              = 7, 8, 9, 10, 11
	headerProps, headerGTID                                                             = 12, 13

	changeTableID, changeEventType, changeIsDDL, changeSQL, changeRows, changeDDLSchema = 1, 2, 10, 11, 12, 14

	rowBefore, rowAfter = 1, 2

	columnIndex, columnSQLType, columnName, columnIsKey, columnUpdated, columnIsNull, columnValue, columnMySQLType = 1, 2, 3, 4, 5, 6, 8, 10

	pairKey, pairValue            = 1, 2
	beginThread, endTransactionID = 4, 2
)

// Values of that file's EntryType, EventType and Type.
const (
	typeBegin, typeRowData, typeEnd       = 1, 2, 3
	eventInsert, eventUpdate, eventDelete = 1, 2, 3
	sourceMySQL                           = 2
)

// statementEvents has the EventType of each name that canalEventType gives.
var statementEvents = map[string]uint64{"CREATE": 4, "ALTER": 5, "ERASE": 6, "QUERY": 7, "TRUNCATE": 8, "RENAME": 9, "CINDEX": 10, "DINDEX": 11}

func appendNumberField(buf []byte, field protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(buf, field, protowire.VarintType), number)
}

// appendTextField writes empty text too. Canal's classes tell a field that is empty or false from one that is not set, and so can a program.
func appendTextField(buf []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(buf, field, protowire.BytesType), text)
}

// openField begins a nested message, whose content follows from start on. It leaves one byte for the length.
func openField(buf []byte, field protowire.Number) (_ []byte, start int) {
	buf = append(protowire.AppendTag(buf, field, protowire.BytesType), 0)
	return buf, len(buf)
}

// closeField fills in the length of a nested message, and moves its content if that takes more than one byte.
func closeField(buf []byte, start int) []byte {
	size := len(buf) - start
	if size < 0x80 {
		buf[start-1] = byte(size)
		return buf
	}
	var scratch [10]byte
	return slices.Replace(buf, start-1, start, protowire.AppendVarint(scratch[:0], uint64(size))...)
}

// validText mends a name or a statement, as the client refuses a whole batch for one string that is not UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// entryShape caches the fields that are the same for every row of a table.
type entryShape struct {
	*shape
	// id differs between tables and between their definitions, as the number in a table map does.
	id uint32
	// names has the header's schema and table. fields has all of each column that does not depend on its value, and sqlTypes the usual one.
	names    []byte
	fields   [][]byte
	sqlTypes []int64
}

func newEntryShape(s *shape) *entryShape {
	e := &entryShape{shape: s, names: appendNames(nil, s.table.Name)}
	var primary []int
	if keys := s.table.Keys; len(keys) > 0 && keys[0].Primary {
		primary = s.table.Positions(keys[0])
	}
	e.id = crc32.ChecksumIEEE(e.names)
	for i := range s.columns {
		c := &s.columns[i]
		fields := appendTextField(appendNumberField(nil, columnIndex, uint64(i)), columnName, validText(c.Name))
		fields = appendNumberField(fields, columnIsKey, protowire.EncodeBool(slices.Contains(primary, i)))
		fields = appendTextField(fields, columnMySQLType, validText(canalMySQLType(c.Column)))
		e.fields, e.sqlTypes = append(e.fields, fields), append(e.sqlTypes, canalType(c, model.Value{}))
		e.id = crc32.Update(e.id, crc32.IEEETable, fields)
	}
	return e
}

func appendNames(buf []byte, name model.Name) []byte {
	return appendTextField(appendTextField(buf, headerSchema, validText(name.Schema)), headerTable, validText(name.Table))
}

// appendRow appends a RowData to a RowChange.
func (s *entryShape) appendRow(buf []byte, c *model.Change) (_ []byte, err error) {
	buf, start := openField(buf, changeRows)
	for i := range c.Before {
		if buf, err = s.appendColumn(buf, rowBefore, i, &c.Before[i], false); err != nil {
			return buf, err
		}
	}
	for i := range c.After {
		if buf, err = s.appendColumn(buf, rowAfter, i, &c.After[i], c.Before == nil || c.Before[i] != c.After[i]); err != nil {
			return buf, err
		}
	}
	return closeField(buf, start), nil
}

func (s *entryShape) appendColumn(buf []byte, image protowire.Number, i int, v *model.Value, updated bool) ([]byte, error) {
	c := &s.columns[i]
	switch v.Kind {
	case model.Absent:
		return buf, nil
	case model.Patch:
		return buf, fmt.Errorf("the log has only a partial update of column %s: set binlog_row_image = FULL or binlog_row_value_options = '' on the source", c.Name)
	}
	sqlType := s.sqlTypes[i]
	if c.retypes(*v) {
		sqlType = canalType(c, *v)
	}
	buf, start := openField(buf, image)
	buf = appendNumberField(append(buf, s.fields[i]...), columnSQLType, uint64(sqlType))
	buf = appendNumberField(buf, columnUpdated, protowire.EncodeBool(updated))
	if buf = appendNumberField(buf, columnIsNull, protowire.EncodeBool(v.Kind == model.Null)); v.Kind == model.Present {
		text, err := canalText(c, *v)
		if err != nil {
			return buf, err
		}
		buf = appendTextField(buf, columnValue, text)
	}
	return closeField(buf, start), nil
}

// entryOrigin is what the headers of one transaction, or of one copied page, share.
type entryOrigin struct {
	fields []byte
	// offset is where the transaction starts in the log, and 0 for what is not from there.
	offset uint64
}

func (o *entryOrigin) set(t *model.Transaction) {
	buf := appendNumberField(o.fields[:0], headerVersion, 1)
	buf = appendNumberField(appendTextField(buf, headerEncoding, "UTF-8"), headerSource, sourceMySQL)
	buf, o.offset = appendNumberField(buf, headerTime, uint64(t.Time.UnixMilli())), 0
	if !t.GTID.IsZero() {
		id := t.GTID.String()
		buf = appendNumberField(appendTextField(buf, headerFile, t.File), headerServerID, uint64(t.ServerID))
		buf, o.offset = appendProp(appendTextField(buf, headerGTID, id), "curtGtid", id), t.Offset
	}
	o.fields = buf
}

func appendProp(buf []byte, key, value string) []byte {
	buf, start := openField(buf, headerProps)
	return closeField(appendTextField(appendTextField(buf, pairKey, key), pairValue, value), start)
}

// header is the rest of an entry's header.
type header struct {
	// step is added to the transaction's offset, so that a program which remembers a position can tell its entries apart.
	step      int
	names     []byte
	eventType uint64
	rows      int
}

// closeEntry ends an entry whose storeValue began at start. The header comes after that, as it counts the rows.
func (o *entryOrigin) closeEntry(buf []byte, start int, kind uint64, h header) []byte {
	size := len(buf) - start
	buf, start = openField(appendNumberField(closeField(buf, start), entryType, kind), entryHeader)
	if buf = append(append(buf, o.fields...), h.names...); h.names == nil {
		buf = appendNames(buf, model.Name{})
	}
	buf = appendNumberField(buf, headerLength, uint64(size))
	if o.offset > 0 {
		buf = appendNumberField(buf, headerOffset, o.offset+uint64(h.step))
	}
	if h.eventType > 0 {
		buf = appendNumberField(buf, headerEventType, h.eventType)
	}
	if h.rows > 0 {
		buf = appendProp(buf, "rowsCount", strconv.Itoa(h.rows))
	}
	return closeField(buf, start)
}

func (o *entryOrigin) appendBegin(buf []byte, t *model.Transaction, step int) []byte {
	buf, start := openField(buf, entryStoreValue)
	return o.closeEntry(appendNumberField(buf, beginThread, uint64(t.Thread)), start, typeBegin, header{step: step})
}

func (o *entryOrigin) appendEnd(buf []byte, t *model.Transaction, step int) []byte {
	buf, start := openField(buf, entryStoreValue)
	return o.closeEntry(appendTextField(buf, endTransactionID, strconv.FormatUint(t.XID, 10)), start, typeEnd, header{step: step})
}

// appendStatement takes the schema that was the default of the statement's session.
func (o *entryOrigin) appendStatement(buf []byte, e *tableEvent, schema string, step int) []byte {
	eventType := statementEvents[canalEventType(e)]
	buf, start := openField(buf, entryStoreValue)
	buf = appendNumberField(appendNumberField(buf, changeEventType, eventType), changeIsDDL, 1)
	if buf = appendTextField(buf, changeSQL, validText(e.sql)); schema != "" {
		buf = appendTextField(buf, changeDDLSchema, validText(schema))
	}
	names := appendNames(nil, e.name)
	if e.name.Table == "" {
		names = appendTextField(nil, headerSchema, validText(e.name.Schema))
	}
	return o.closeEntry(buf, start, typeRowData, header{step: step, names: names, eventType: eventType})
}

func rowEventType(c *model.Change) uint64 {
	if c.Before == nil {
		return eventInsert
	} else if c.After == nil {
		return eventDelete
	}
	return eventUpdate
}
