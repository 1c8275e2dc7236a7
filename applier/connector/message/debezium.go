package message

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"binraft/applier/model"
)

// debezium is the envelope of Debezium's MySQL connector, as Kafka Connect's JSON converter writes it.
type debezium struct {
	name   string
	schema bool
	// decimals is the decimal.handling.mode, and preciseUnsigned makes a precise decimal of every BIGINT UNSIGNED.
	decimals        string
	preciseUnsigned bool
}

// The values of decimal.handling.mode, but for double.
const decimalPrecise, decimalString = "precise", "string"

func (c *column) isUnsignedLong() bool { return c.Type == "bigint" && c.Unsigned }

func (d debezium) describe(s *shape) {
	for i := range s.columns {
		switch c := &s.columns[i]; {
		case c.class == model.Decimal:
			c.decimals = d.decimals
		case c.isUnsignedLong() && d.preciseUnsigned:
			c.decimals = decimalPrecise
		case c.isUnsignedLong() && d.schema && s.wide == nil:
			precise := d
			precise.preciseUnsigned, s.wide = true, newShape(s.table)
			precise.describe(s.wide)
		}
	}
	s.middle = d.sourceStart()
	s.tail = sourceNames(s.table.Name)
	s.head, s.keyHead = "{", "{"
	if d.schema {
		s.head = `{"schema":` + encoded(d.envelopeSchema(s)) + `,"payload":{`
		s.keyHead = `{"schema":` + encoded(d.keySchema(s)) + `,"payload":{`
	}
	for n, i := range s.identity {
		s.keyNames = append(s.keyNames, strings.Repeat(",", min(n, 1))+s.columns[i].field)
	}
}

func (d debezium) end(buf []byte) []byte {
	if d.schema {
		buf = append(buf, '}')
	}
	return append(buf, '}')
}

func (d debezium) appendRow(buf []byte, e *rowEvent) (_ []byte, err error) {
	s := e.shape
	if s.wide != nil && (s.overflows(e.before, nil) || s.overflows(e.after, nil)) {
		s = s.wide
	}
	// Debezium's consumers take a missing column for NULL.
	if !(&model.Change{Table: s.table, Before: e.before, After: e.after}).Complete() {
		return buf, errors.New("the log lacks columns of this row, and Debezium's format needs them all: set binlog_row_image = FULL on the source")
	}
	var lost losses
	image := func(field, name string, row model.Row) {
		if buf = append(buf, field...); row == nil {
			buf = append(buf, "null"...)
		} else if err == nil {
			buf, err = s.appendImage(buf, row, nil, debeziumValue, name, &lost)
		}
	}
	buf = append(buf, s.head...)
	image(`"before":`, "before", e.before)
	image(`,"after":`, "after", e.after)
	op := byte(e.op)
	if e.op == opInsert {
		op = 'c'
	}
	buf = appendSource(append(buf, `,"source":`...), s.middle, s.tail, e.origin, e.index)
	return d.end(lost.appendTo(appendOperation(buf, op, e.origin, e.id))), err
}

func (d debezium) appendKey(buf []byte, s *shape, row model.Row, _ []byte) ([]byte, error) {
	if s.identity == nil {
		return buf, nil
	} else if s.wide != nil && s.overflows(row, s.identity) {
		s = s.wide
	}
	buf, err := s.appendIdentity(append(buf, s.keyHead...), row, debeziumValue)
	return d.end(buf), err
}

// overflows tells a row with a value that Kafka Connect would wrap around, in the columns among, or in any if that is nil.
func (s *shape) overflows(row model.Row, among []int) bool {
	for i, v := range row {
		if s.columns[i].isUnsignedLong() && v.Kind == model.Present && (among == nil || slices.Contains(among, i)) {
			if _, err := strconv.ParseInt(v.Text, 10, 64); err != nil {
				return true
			}
		}
	}
	return false
}

func (d debezium) sourceStart() string {
	return `{"version":"binraft","connector":"mysql","name":` + quoted(d.name)
}

func sourceNames(name model.Name) string {
	return `,"db":` + quoted(name.Schema) + `,"sequence":null,"table":` + encoded(orNull(name.Table))
}

// debeziumOrigin is the text that all messages of an origin share.
type debeziumOrigin struct {
	// times and place stand before and after the table's names in source. now has the times of the envelope.
	times, place, now []byte
}

func (o *origin) forDebezium() *debeziumOrigin {
	if o.debezium != nil {
		return o.debezium
	}
	text := appendTimes(make([]byte, 0, 400), o.at)
	text = append(strconv.AppendBool(append(text, `,"snapshot":"`...), o.gtid == ""), '"')
	times := len(text)
	if text = appendUint(text, `,"server_id":`, uint64(o.serverID)); o.gtid == "" {
		text = append(text, `,"gtid":null`...)
	} else {
		text = append(append(append(text, `,"gtid":"`...), o.gtid...), '"')
	}
	text = appendUint(append(append(text, `,"file":"`...), o.file...), `","pos":`, o.offset)
	o.debezium = &debeziumOrigin{times: text[:times], place: text[times:], now: appendTimes(text, o.now)[len(text):]}
	return o.debezium
}

func appendSource(buf []byte, start, names string, from *origin, index int) []byte {
	shared := from.forDebezium()
	buf = append(append(append(append(buf, start...), shared.times...), names...), shared.place...)
	if from.gtid == "" {
		index = 0
	}
	if buf = appendInt(buf, `,"row":`, int64(index)); from.thread == 0 {
		return append(buf, `,"thread":null,"query":null}`...)
	}
	return append(appendUint(buf, `,"thread":`, uint64(from.thread)), `,"query":null}`...)
}

func appendTimes(buf []byte, at time.Time) []byte {
	buf = appendInt(buf, `,"ts_ms":`, at.UnixMilli())
	return appendInt(appendInt(buf, `,"ts_us":`, at.UnixMicro()), `,"ts_ns":`, at.UnixNano())
}

func appendOperation(buf []byte, op byte, from *origin, id []byte) []byte {
	buf = append(append(buf, `,"transaction":null,"op":"`...), op, '"')
	return appendID(append(buf, from.forDebezium().now...), id)
}

func (d debezium) table(e *tableEvent) (key, value []byte) {
	source := appendSource(nil, d.sourceStart(), sourceNames(e.name), e.origin, 0)
	keyFields := object{"databaseName", e.name.Schema}
	if d.schema {
		keyFields = object{"schema", changeKeySchema(), "payload", keyFields}
	}
	// Debezium's own truncate has no key, which a compacted topic refuses.
	if key = appendAny(nil, keyFields); e.kind == model.TruncateTable {
		s := newShape(cmp.Or(e.after, e.before))
		d.describe(s)
		value = append([]byte(s.head+`"before":null,"after":null,"source":`), source...)
		return key, d.end(appendOperation(value, 't', e.origin, []byte(e.id)))
	}
	sql := e.sql
	if e.kind == model.DropTable {
		sql = "DROP TABLE " + e.name.Quoted()
	}
	fields := object{
		"source", raw(source), "ts_ms", e.now.UnixMilli(), "databaseName", e.name.Schema, "schemaName", nil,
		"ddl", sql, "tableChanges", tableChanges(e), "message_id", e.id,
	}
	if d.schema {
		fields = object{"schema", changeSchema(), "payload", fields}
	}
	return key, appendAny(nil, fields)
}
