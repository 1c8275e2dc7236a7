package decode

import (
	"cmp"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
)

// column describes the field, given its character set, which is empty for bytes and for other types than strings.
func (f field) column(charset string) model.Column {
	code := f.code
	switch code { // the formats from before MySQL 5.6
	case mysql.MYSQL_TYPE_TIME:
		code = mysql.MYSQL_TYPE_TIME2
	case mysql.MYSQL_TYPE_DATETIME:
		code = mysql.MYSQL_TYPE_DATETIME2
	case mysql.MYSQL_TYPE_TIMESTAMP:
		code = mysql.MYSQL_TYPE_TIMESTAMP2
	}
	// Text and bytes share their codes, as do the four sizes of a BLOB.
	t := model.FindType(func(t model.Type) bool {
		return t.Code == code && (t.Class != model.Text || charset != "") && (!t.IsLOB() || t.Bits == 8*f.prefix)
	})
	c := model.Column{Type: cmp.Or(t.Name, "array"), Length: f.length, Scale: f.scale, Charset: charset}
	if t.Class == model.Text {
		c.Length /= catalog.CharsetWidth(charset)
	}
	return c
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
			if part.Expression.SQL != "" {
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
