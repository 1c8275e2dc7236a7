package jsondoc

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc/packed"
	"binraft/internal/mysql/sqllex"
)

// typedScalar is a scalar whose type or digits would be lost if MySQL parsed its text.
type typedScalar struct {
	start int
	kind  kind
}

// valueOf returns the value of well-formed text, given its typed scalars in order.
func valueOf(text string, typed []typedScalar) model.Value {
	value := model.Of(text)
	if len(typed) == 0 {
		return value
	}
	e := expression{text: text, typed: typed, sql: make([]byte, 0, 2*len(text))}
	if text[0] == '[' || text[0] == '{' {
		e.value(0)
	} else {
		e.sql = append(appendScalar(append(e.sql, "CAST("...), text, typed[0].kind), " AS JSON)"...)
	}
	value.SQL = string(e.sql)
	return value
}

// expression builds SQL that makes a document. Whatever has no typed scalar inside stays text.
type expression struct {
	text  string
	typed []typedScalar // those that lie ahead
	sql   []byte
}

func (e *expression) value(start int) (end int) {
	end = valueEnd(e.text, start)
	switch {
	case len(e.typed) == 0 || e.typed[0].start >= end:
		e.sql = append(sqllex.AppendString(append(e.sql, "CAST("...), e.text[start:end]), " AS JSON)"...)
	case e.typed[0].start == start:
		e.sql, e.typed = appendScalar(e.sql, e.text[start:end], e.typed[0].kind), e.typed[1:]
	default:
		e.members(start, end)
	}
	return end
}

func (e *expression) members(start, end int) {
	object := e.text[start] == '{'
	if object {
		e.sql = append(e.sql, "JSON_OBJECT("...)
	} else {
		e.sql = append(e.sql, "JSON_ARRAY("...)
	}
	for at := start + 1; at < end; at += len(", ") {
		if object {
			keyEnd := StringEnd(e.text, at)
			e.sql = append(sqllex.AppendString(e.sql, string(unquote(e.text[at:keyEnd]))), ',')
			at = keyEnd + len(": ")
		}
		at = e.value(at)
		e.sql = append(e.sql, ',')
	}
	e.sql[len(e.sql)-1] = ')'
}

func appendScalar(sql []byte, text string, k kind) []byte {
	cast := func(text, sqlType string) []byte {
		return append(append(append(sqllex.AppendString(append(sql, "CAST("...), text), " AS "...), sqlType...), ')')
	}
	inner := strings.Trim(text, `"`)
	switch k {
	case signed:
		return cast(text, "SIGNED")
	case unsigned:
		return cast(text, "UNSIGNED")
	case double:
		// SQL's own parser rounds correctly.
		number, _ := strconv.ParseFloat(text, 64)
		return strconv.AppendFloat(sql, number, 'e', -1, 64)
	case decimal:
		// With a point, even a last one, a number is a DECIMAL that has the scale it is written in.
		if sql = append(sql, strings.Map(keepNumeric, text)...); !strings.Contains(text, ".") {
			sql = append(sql, '.')
		}
		return sql
	case date:
		return cast(inner, "DATE")
	case clock:
		return appendTime(sql, inner)
	case dateTime:
		return cast(inner, "DATETIME(6)")
	case timestamp:
		return appendColumn(sql, "TIMESTAMP(6)", sqllex.AppendString(nil, text))
	}
	return appendBytes(sql, text)
}

func keepNumeric(r rune) rune {
	if r == '-' || r == '.' || r >= '0' && r <= '9' {
		return r
	}
	return -1
}

// appendTime allows for servers up to 8.4, which take each 32 hours for a day when a TIME goes into a document.
func appendTime(sql []byte, text string) []byte {
	const mistakenDay, day = 32, 24
	digits, negative := strings.CutPrefix(text, "-")
	digits, rest, _ := strings.Cut(digits, ":")
	literal := sqllex.AppendString(nil, text)
	if hours, _ := strconv.Atoi(digits); hours >= mistakenDay {
		hours += (hours - (mistakenDay - day)) / day * (mistakenDay - day)
		if negative {
			hours = -hours
		}
		literal = fmt.Appendf(nil, "IF(JSON_UNQUOTE(CAST(TIME'32:00:00' AS JSON)) LIKE '32%%',%s,%s)",
			literal, sqllex.AppendString(nil, strconv.Itoa(hours)+":"+rest))
	}
	return fmt.Appendf(sql, "CAST(%s AS TIME(6))", literal)
}

// parseOpaque is the inverse of appendOpaque. It also takes the bare line ends of older servers.
func parseOpaque(text string) (fieldType byte, data []byte, ok bool) {
	number, encoded, _ := strings.Cut(strings.TrimPrefix(text, opaquePrefix), ":")
	code, codeErr := strconv.ParseUint(number, 10, 8)
	data, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(strings.TrimSuffix(encoded, `"`), `\n`, ""))
	return byte(code), data, codeErr == nil && err == nil
}

// appendBytes keeps the type of the column that the bytes came from, which is part of the document.
func appendBytes(sql []byte, text string) []byte {
	fieldType, data, _ := parseOpaque(text)
	literal := sqllex.AppendString([]byte("_binary"), string(data))
	var sqlType string
	switch fieldType {
	case mysql.MYSQL_TYPE_BIT:
		return appendColumn(sql, fmt.Sprintf("BIT(%d)", 8*len(data)), fmt.Appendf(nil, "CAST(%d AS JSON)", packed.BigEndian(data)))
	case mysql.MYSQL_TYPE_STRING:
		sqlType = fmt.Sprintf("BINARY(%d)", len(data))
	case mysql.MYSQL_TYPE_TINY_BLOB:
		sqlType = "TINYBLOB"
	case mysql.MYSQL_TYPE_BLOB:
		sqlType = "BLOB"
	case mysql.MYSQL_TYPE_MEDIUM_BLOB:
		sqlType = "MEDIUMBLOB"
	case mysql.MYSQL_TYPE_LONG_BLOB:
		sqlType = "LONGBLOB"
	case mysql.MYSQL_TYPE_VAR_STRING: // the result of a function in MySQL 5.7. Later ones make it a VARCHAR.
		return fmt.Appendf(sql, "CONCAT(%s)", literal)
	default:
		return append(sql, literal...)
	}
	return appendColumn(sql, sqlType, fmt.Appendf(nil, "CAST(%s AS JSON)", literal))
}

// appendColumn passes a scalar through a column, for the types that CAST lacks.
func appendColumn(sql []byte, sqlType string, document []byte) []byte {
	return fmt.Appendf(sql, "(SELECT CAST(v AS JSON) FROM JSON_TABLE(%s,'$' COLUMNS(v %s PATH '$' ERROR ON ERROR)) AS typed)", document, sqlType)
}
