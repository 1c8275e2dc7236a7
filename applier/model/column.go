package model

import (
	"fmt"
	"strings"
)

// Values of Column.Generated.
const (
	Virtual = "virtual"
	Stored  = "stored"
)

// Column is a column of a table.
type Column struct {
	// ID is unique in its table, and stays the same when the column is renamed or moved.
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Type is MySQL's DATA_TYPE: "int", "varchar", "mediumblob", "point" and so on.
	Type string `json:"type"`
	// Length is in characters for CHAR and VARCHAR, bytes for BINARY and VARBINARY,
	// bits for BIT, digits for DECIMAL and dimensions for VECTOR. It is 1 for TINYINT(1).
	Length int `json:"length,omitempty"`
	// Scale is the digits after the point of a DECIMAL, TIME, DATETIME or TIMESTAMP.
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
	// Charset and Collation are set for text, ENUM and SET. utf8 is spelled utf8mb3.
	Charset       string   `json:"charset,omitempty"`
	Collation     string   `json:"collation,omitempty"`
	Labels        []string `json:"labels,omitempty"` // of an ENUM or SET, in UTF-8
	Generated     string   `json:"generated,omitempty"`
	AutoIncrement bool     `json:"auto_increment,omitempty"`
	Invisible     bool     `json:"invisible,omitempty"`
	// Definition is the SQL after the name in CREATE TABLE, as Define writes it: print or compare it, and
	// ask Clauses what it says. It is empty for a column that no MySQL defined.
	Definition string `json:"definition,omitempty"`

	clauses *Clauses
}

// SQLType is the type as MySQL 8 spells COLUMN_TYPE, such as "decimal(10,2) unsigned".
func (c *Column) SQLType() string {
	text := c.Type
	switch class := c.Class(); {
	case class == Decimal:
		text += fmt.Sprintf("(%d,%d)", c.Length, c.Scale)
	case class.HasLabels():
		escape := strings.NewReplacer("'", "''", `\`, `\\`)
		labels := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			labels[i] = "'" + escape.Replace(label) + "'"
		}
		text += "(" + strings.Join(labels, ",") + ")"
	case c.Scale > 0:
		text += fmt.Sprintf("(%d)", c.Scale)
	case c.Length > 0 || c.TypeInfo().HasLength():
		text += fmt.Sprintf("(%d)", c.Length)
	}
	if c.Unsigned {
		text += " unsigned"
	}
	return text
}
