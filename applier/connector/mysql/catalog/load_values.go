package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// readLostValues reads by queries what SHOW CREATE TABLE may have spoiled. It shows labels, and before MySQL 8.0.29
// defaults, in utf8mb3, with a question mark for what does not fit. It also rounds a FLOAT to six digits.
func readLostValues(conn *client.Bulk, table *model.Table) error {
	for i, shown := range table.Columns {
		wide := slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", binary}, shown.Charset) || shown.Class() == model.Binary
		if shown.Type != "float" && (!wide || !strings.Contains(shown.Definition, "?")) {
			continue
		}
		var err error
		c := editable(shown)
		r := valueReader{conn, table.Name, c}
		if slices.ContainsFunc(c.Labels, func(label string) bool { return strings.Contains(label, "?") }) {
			err = r.labels()
		}
		switch value := c.clauses.Default.Constant; {
		case err != nil || value == nil || value.Kind != sqllex.String && value.Kind != sqllex.Hex || value.Charset != "":
		case strings.HasPrefix(c.clauses.Default.SQL, "("): // DEFAULT() cannot ask for an expression
		case c.Type == "float":
			err = r.floatDefault()
		case !conn.AtLeast(8, 0, 29) && (strings.Contains(value.Text, "?") || value.Kind == sqllex.Hex):
			err = r.stringDefault()
		}
		if err != nil {
			return fmt.Errorf("SHOW CREATE TABLE may have spoiled column %s, and asking for its values failed: %w", c.Name, err)
		}
		table.Columns[i] = c.finished()
	}
	return nil
}

type valueReader struct {
	conn   *client.Bulk
	table  model.Name
	column *column
}

// inCopy has read look at a temporary copy of the column that holds these rows.
func (r valueReader) inCopy(values string, read func(model.Name) error) error {
	scratch := model.Name{Schema: r.table.Schema, Table: "binraft_column_copy"}
	_, err := r.conn.Run(fmt.Appendf(nil, "CREATE TEMPORARY TABLE %s SELECT %s FROM %s LIMIT 0", scratch.Quoted(), sqllex.QuoteName(r.column.Name), r.table.Quoted()))
	if err != nil {
		return fmt.Errorf("%w; grant CREATE TEMPORARY TABLES on %s", err, r.table.Schema)
	}
	if _, err = r.conn.Run(fmt.Appendf(nil, "INSERT INTO %s VALUES %s", scratch.Quoted(), values)); err == nil {
		err = read(scratch)
	}
	_, dropping := r.conn.Run([]byte("DROP TEMPORARY TABLE " + scratch.Quoted()))
	return errors.Join(err, dropping)
}

// labels stores each label's number in a copy, and reads it back. An account that may not make one can still read the labels in use.
func (r valueReader) labels() error {
	numbers := make([]string, len(r.column.Labels))
	for i := range numbers {
		numbers[i] = "(" + r.number(i) + ")"
	}
	refusal := r.inCopy(strings.Join(numbers, ","), r.labelsIn)
	if refusal == nil || client.Retryable(refusal) {
		return refusal
	}
	if err := r.labelsIn(r.table); err != nil {
		return fmt.Errorf("%w, and a copy failed: %v", err, refusal)
	}
	return nil
}

// number is the value of the label at a position.
func (r valueReader) number(position int) string {
	if r.column.Type == "set" {
		return strconv.FormatUint(1<<position, 10)
	}
	return strconv.Itoa(position + 1)
}

// labelsIn reads each label with a question mark from a row that has just that label.
func (r valueReader) labelsIn(table model.Name) error {
	c := r.column
	for i, label := range c.Labels {
		if !strings.Contains(label, "?") {
			continue
		}
		found, err := rows(r.conn, fmt.Sprintf("SELECT %s, 1 FROM %s WHERE %[1]s | 0 = %[3]s LIMIT 1", sqllex.QuoteName(c.Name), table.Quoted(), r.number(i)))
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("no row has the label %q", label)
		}
		if c.Labels[i], err = c.read(literal{text: found[0][0], sent: found[0][0], charset: binary}); err != nil {
			return err
		}
	}
	return nil
}

// askDefault returns the column's default, with an operation applied. Of an empty table, MySQL 5.7 may not tell it.
func (r valueReader) askDefault(operation string) (value string, err error) {
	ask := func(query string, table model.Name) error {
		found, err := rows(r.conn, fmt.Sprintf(query, "DEFAULT("+sqllex.QuoteName(r.column.Name)+")"+operation, table.Quoted()))
		if len(found) > 0 {
			value = found[0][0]
		}
		return err
	}
	const fromRow, fromAggregate = "SELECT %s, 1 FROM %s LIMIT 1", "SELECT %s, COUNT(*) FROM %s"
	if err = ask(fromRow, r.table); err == nil && value == "" {
		err = ask(fromAggregate, r.table)
	}
	if err == nil && value == "" {
		err = r.inCopy("()", func(scratch model.Name) error { return ask(fromRow, scratch) })
	}
	return value, err
}

func (r valueReader) stringDefault() error {
	value, err := r.askDefault("")
	r.column.setDefault(r.column.literalSQL(literal{text: value, sent: value, charset: binary}))
	return err
}

func (r valueReader) floatDefault() error {
	if r.column.clauses.Digits != nil || r.column.clauses.Default.SQL == "'0'" {
		return nil
	}
	value, err := r.askDefault(" + 0e0")
	if client.Retryable(err) {
		return err
	}
	// Six digits are no reason to give up a table, so they stay where no more can be read.
	if err == nil {
		r.column.setDefault(sqllex.QuoteString(value))
	}
	return nil
}
