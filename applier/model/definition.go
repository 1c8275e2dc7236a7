package model

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// Clauses is what a column's definition says beyond the fields of Column.
type Clauses struct {
	// Digits is the M and D of a FLOAT(M,D) or DOUBLE(M,D), to which MySQL rounds its values, or the width of a ZEROFILL integer.
	Digits   []int
	Zerofill bool
	// Expression generates the column.
	Expression Expression
	// Default is none for DEFAULT NULL too. An expression has its parentheses.
	Default Expression
	// OnUpdate is SQL. So is Attributes, which is all that has no bearing on values: COMMENT, SRID and the like.
	OnUpdate, Attributes string
}

// Clauses returns the rest of the column's definition, which is empty if it has none.
func (c *Column) Clauses() Clauses {
	if c.Definition == "" || c.clauses == nil {
		return Clauses{}
	}
	return *c.clauses
}

// Computation returns the expression that generates the column, or else its default.
func (c *Column) Computation() Expression {
	clauses := c.Clauses()
	if clauses.Expression.SQL != "" {
		return clauses.Expression
	}
	return clauses.Default
}

// Undefine takes away the column's Definition and Clauses.
func (c *Column) Undefine() { c.Definition, c.clauses = "", nil }

// Define sets the column's Clauses, and writes its Definition from them and from its fields.
// Checkpoints store that text, so readClauses has to read whatever is written here.
func (c *Column) Define(clauses Clauses) {
	parts := []string{c.definedType(clauses.Digits)}
	add := func(wanted bool, sql string) {
		if wanted {
			parts = append(parts, sql)
		}
	}
	add(clauses.Zerofill, "zerofill")
	add(c.Charset != "", "CHARACTER SET "+c.Charset)
	add(c.Collation != "", "COLLATE "+CollationSQL(c.Collation))
	add(clauses.Expression.SQL != "", "GENERATED ALWAYS AS ("+clauses.Expression.SQL+") "+strings.ToUpper(c.Generated))
	add(!c.Nullable, "NOT NULL")
	add(c.Nullable && (c.Type == "timestamp" || c.AutoIncrement), "NULL")
	add(clauses.Default.SQL != "", "DEFAULT "+clauses.Default.SQL)
	add(clauses.OnUpdate != "", "ON UPDATE "+clauses.OnUpdate)
	add(c.AutoIncrement, "AUTO_INCREMENT")
	add(c.Invisible, "INVISIBLE")
	add(clauses.Attributes != "", clauses.Attributes)
	c.Definition, c.clauses = strings.Join(parts, " "), &clauses
}

// definedType is SQLType as CREATE TABLE takes it on every version of MySQL.
func (c *Column) definedType(digits []int) string {
	var arguments []string
	for _, n := range digits {
		arguments = append(arguments, strconv.Itoa(n))
	}
	for _, label := range c.Labels {
		if c.Charset == "binary" && !IsASCII(label) {
			arguments = append(arguments, sqllex.QuoteBytes(label))
		} else {
			arguments = append(arguments, sqllex.QuoteString(label))
		}
	}
	switch {
	case c.Type == "geomcollection":
		return "geometrycollection" // which MySQL 5.7 knows too
	case arguments == nil:
		return c.SQLType()
	case c.Unsigned:
		return c.Type + "(" + strings.Join(arguments, ",") + ") unsigned"
	}
	return c.Type + "(" + strings.Join(arguments, ",") + ")"
}

// CollationSQL quotes the one collation whose name is a reserved word.
func CollationSQL(collation string) string {
	if collation == "binary" {
		return "'binary'"
	}
	return collation
}

// CurrentTimestamp is the SQL for the present time, as the column's DEFAULT or ON UPDATE has it.
func (c *Column) CurrentTimestamp() string {
	if c.Scale > 0 {
		return fmt.Sprintf("CURRENT_TIMESTAMP(%d)", c.Scale)
	}
	return "CURRENT_TIMESTAMP"
}

// UnmarshalJSON also restores the columns' Clauses, which are stored only as their Definitions.
func (t *Table) UnmarshalJSON(data []byte) error {
	type stored Table
	err := json.Unmarshal(data, (*stored)(t))
	for i := range t.Columns {
		if c := &t.Columns[i]; c.Definition != "" {
			c.readClauses()
		}
	}
	return err
}

// readClauses is the inverse of Define.
func (c *Column) readClauses() {
	c.clauses = new(Clauses)
	in := sqllex.NewCursor(c.Definition, sqllex.Dialect{})
	// operand takes a literal with its sign or its prefix, a function, or a pair of parentheses.
	operand := func() string {
		start := in.Peek().Start
		if !in.Sees("(") {
			if first := in.Take(); first.Is("+", "-") || first.Kind == sqllex.Word && in.Peek().IsLiteral() {
				in.Take()
			}
		}
		if in.Sees("(") {
			in.Group()
		}
		return c.Definition[start:in.Offset()]
	}
	var arguments []sqllex.Token
	if in.Take(); in.Sees("(") {
		arguments = in.Group()
	}
	for !in.AtEnd() && c.clauses.Attributes == "" {
		switch {
		case in.Accept("ZEROFILL"):
			c.clauses.Zerofill = true
		case in.Accept("CHARACTER SET", "COLLATE"):
			in.Take()
		case in.Accept("GENERATED ALWAYS AS"):
			c.clauses.Expression = ParseExpression(strings.TrimSuffix(strings.TrimPrefix(operand(), "("), ")"))
		case in.Accept("DEFAULT"):
			c.clauses.Default = ParseExpression(operand())
		case in.Accept("ON UPDATE"):
			c.clauses.OnUpdate = operand()
		case !in.Accept("UNSIGNED", "VIRTUAL", "STORED", "NOT NULL", "NULL", "AUTO_INCREMENT", "INVISIBLE"):
			c.clauses.Attributes = c.Definition[in.Peek().Start:]
		}
	}
	class := c.Class()
	for i := 0; i < len(arguments); i += 2 { // between the commas
		if class == Float || class == Double || class == Integer && c.clauses.Zerofill {
			n, _ := strconv.Atoi(arguments[i].Text)
			c.clauses.Digits = append(c.clauses.Digits, n)
		} else if c.Charset == "binary" && i/2 < len(c.Labels) {
			c.Labels[i/2] = arguments[i].Text // JSON spoils labels that are not UTF-8
		}
	}
}
