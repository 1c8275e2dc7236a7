package decode

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
)

// column describes the field, given its character set, which is empty for bytes and for other types than strings.
func (f field) column(charset string) model.Column {
	c := model.Column{Type: typeName(f.code), Length: f.length, Scale: f.scale, Charset: charset}
	switch f.code {
	case mysql.MYSQL_TYPE_BLOB:
		if charset != "" {
			c.Type = "text"
		}
		c.Type = [...]string{1: "tiny", 3: "medium", 4: "long"}[f.prefix] + c.Type
	case mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_VARCHAR:
		if charset != "" {
			c.Type, c.Length = strings.Replace(c.Type, "binary", "char", 1), f.length/widestCharacter(charset)
		}
	}
	return c
}

func typeName(code byte) string {
	switch code {
	case mysql.MYSQL_TYPE_TINY:
		return "tinyint"
	case mysql.MYSQL_TYPE_SHORT:
		return "smallint"
	case mysql.MYSQL_TYPE_INT24:
		return "mediumint"
	case mysql.MYSQL_TYPE_LONG:
		return "int"
	case mysql.MYSQL_TYPE_LONGLONG:
		return "bigint"
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return "decimal"
	case mysql.MYSQL_TYPE_FLOAT:
		return "float"
	case mysql.MYSQL_TYPE_DOUBLE:
		return "double"
	case mysql.MYSQL_TYPE_BIT:
		return "bit"
	case mysql.MYSQL_TYPE_YEAR:
		return "year"
	case mysql.MYSQL_TYPE_DATE:
		return "date"
	case mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_TIME2:
		return "time"
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_DATETIME2:
		return "datetime"
	case mysql.MYSQL_TYPE_TIMESTAMP, mysql.MYSQL_TYPE_TIMESTAMP2:
		return "timestamp"
	case mysql.MYSQL_TYPE_STRING:
		return "binary"
	case mysql.MYSQL_TYPE_VARCHAR:
		return "varbinary"
	case mysql.MYSQL_TYPE_BLOB:
		return "blob"
	case mysql.MYSQL_TYPE_ENUM:
		return "enum"
	case mysql.MYSQL_TYPE_SET:
		return "set"
	case mysql.MYSQL_TYPE_JSON:
		return "json"
	case mysql.MYSQL_TYPE_GEOMETRY:
		return "geometry"
	case mysql.MYSQL_TYPE_VECTOR:
		return "vector"
	}
	return "array"
}

// widestCharacter is the bytes that a column reserves for each character.
func widestCharacter(charset string) int {
	switch charset {
	case "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return 4
	case "utf8mb3", "ujis", "eucjpms":
		return 3
	case "ucs2", "big5", "sjis", "cp932", "euckr", "gb2312", "gbk":
		return 2
	}
	return 1
}

// match requires that the log's rows are those of the definition.
func (m *TableMap) match(table *model.Table) error {
	if table.Unknown != "" {
		return fmt.Errorf("the definition of %s is unknown: %s", m.Name, table.Unknown)
	}
	const advice = "was the table altered with sql_log_bin = 0?"
	hidden := 0
	for _, key := range table.Keys {
		for _, part := range key.Parts {
			if part.Expression != "" {
				hidden++
			}
		}
	}
	if extra := len(m.fields) - len(table.Columns); extra < 0 {
		return fmt.Errorf("the log lacks column %s of %s; %s", table.Columns[len(m.fields)].Name, m.Name, advice)
	} else if extra > hidden {
		return fmt.Errorf("%s has %d columns in the log, and %d in its definition; %s", m.Name, len(m.fields), len(table.Columns), advice)
	}
	if i := m.unreadable(); i >= 0 {
		name := "number " + fmt.Sprint(i+1)
		if i < len(table.Columns) {
			name = table.Columns[i].Name
		}
		return fmt.Errorf("column %s of %s is stored as type %d, which cannot be decoded; ALTER TABLE ... FORCE updates an old format", name, m.Name, m.fields[i].code)
	}
	for i := range table.Columns {
		defined := &table.Columns[i]
		if logged := m.fields[i].column(defined.Charset); !sameLayout(&logged, defined) {
			return fmt.Errorf("column %s of %s is %s in the log, and %s in its definition; %s", defined.Name, m.Name, logged.SQLType(), defined.SQLType(), advice)
		}
	}
	return nil
}

func sameLayout(logged, defined *model.Column) bool {
	switch class := defined.Class(); class {
	case model.Geometry:
		return logged.Class() == class
	case model.Decimal, model.Bit, model.Time, model.DateTime, model.Timestamp, model.Text, model.Binary:
		return logged.Type == defined.Type && logged.Length == defined.Length && logged.Scale == defined.Scale
	}
	return logged.Type == defined.Type
}
