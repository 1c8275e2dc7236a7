package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/source"
)

// mend reads by queries what SHOW CREATE TABLE may have spoiled. It shows labels, and before MySQL 8.0.29
// defaults, in utf8mb3, with a question mark for what does not fit. It also rounds a FLOAT to six digits.
func mend(conn *source.Bulk, table *model.Table) error {
	for i, shown := range table.Columns {
		wide := slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", binary}, shown.Charset) || shown.Class() == model.Binary
		if shown.Type != "float" && (!wide || !strings.Contains(shown.Definition, "?")) {
			continue
		}
		c, err := reopen(shown)
		if err != nil {
			return err
		}
		m := mender{conn, table.Name, c}
		if slices.ContainsFunc(c.Labels, func(label string) bool { return strings.Contains(label, "?") }) {
			err = m.labels()
		}
		switch constant := strings.HasPrefix(c.defaultSQL, "'") || strings.HasPrefix(c.defaultSQL, "X'"); {
		case err != nil || !constant:
		case c.Type == "float":
			err = m.floatDefault()
		case !conn.AtLeast(8, 0, 29) && (strings.Contains(c.defaultSQL, "?") || c.defaultSQL[0] == 'X'):
			err = m.stringDefault()
		}
		if err != nil {
			return fmt.Errorf("SHOW CREATE TABLE may have spoiled column %s, and asking for its values failed: %w", c.Name, err)
		}
		table.Columns[i] = c.finished()
	}
	return nil
}

type mender struct {
	conn   *source.Bulk
	table  model.Name
	column *column
}

// labels stores each label's number in a column of the same type, and reads it back.
func (m mender) labels() error {
	c := m.column
	numbers := make([]string, len(c.Labels))
	for i := range numbers {
		if numbers[i] = strconv.Itoa(i + 1); c.Type == "set" {
			numbers[i] = strconv.FormatUint(1<<i, 10)
		}
	}
	found, err := m.fromCopy("("+strings.Join(numbers, "),(")+")", "v")
	if err != nil {
		return err
	}
	if len(found) != len(c.Labels) {
		return errors.New("the table has changed")
	}
	for i, row := range found {
		if c.Labels[i], err = c.read(literal{text: row[0], sent: row[0], charset: binary}); err != nil {
			return err
		}
	}
	return nil
}

// fromCopy fills a temporary copy of the column, named v, and returns an expression's value for each row.
func (m mender) fromCopy(values, expression string) ([][]string, error) {
	scratch := model.Name{Schema: m.table.Schema, Table: "binraft_column_copy"}.Quoted()
	create := fmt.Sprintf("CREATE TEMPORARY TABLE %s SELECT %s AS v FROM %s LIMIT 0", scratch, model.Quote(m.column.Name), m.table.Quoted())
	if _, err := m.conn.Run([]byte(create)); err != nil {
		return nil, fmt.Errorf("%w; grant CREATE TEMPORARY TABLES on %s", err, m.table.Schema)
	}
	found, err := rows(m.conn, fmt.Sprintf("INSERT INTO %s VALUES %s; SELECT %s, 1 FROM %[1]s ORDER BY v", scratch, values, expression))
	_, dropping := m.conn.Run([]byte("DROP TEMPORARY TABLE " + scratch))
	return found, errors.Join(err, dropping)
}

// askDefault finds nothing for a NOT NULL column of an empty table.
func (m mender) askDefault(suffix string) (value string, found bool, err error) {
	result, err := rows(m.conn, fmt.Sprintf("SELECT DEFAULT(t.%s)%s, ISNULL(CONCAT(DEFAULT(t.%[1]s))) FROM (SELECT 1) one LEFT JOIN %[3]s t ON TRUE LIMIT 1",
		model.Quote(m.column.Name), suffix, m.table.Quoted()))
	if err != nil || len(result) == 0 {
		return "", false, err
	}
	return result[0][0], result[0][1] == "0", nil
}

func (m mender) stringDefault() error {
	value, found, err := m.askDefault("")
	if err == nil && !found {
		var result [][]string
		if result, err = m.fromCopy("()", "v"); len(result) > 0 {
			value = result[0][0]
		}
	}
	m.column.defaultSQL = m.column.literalSQL(literal{text: value, sent: value, charset: binary})
	return err
}

// floatDefault keeps the six digits where the server gives no more.
func (m mender) floatDefault() error {
	if m.column.display != "" || m.column.defaultSQL == "'0'" {
		return nil
	}
	value, found, err := m.askDefault(" + 0e0")
	if number, notNumber := strconv.ParseFloat(value, 32); found && notNumber == nil {
		m.column.defaultSQL = quoteString(strconv.FormatFloat(number, 'g', -1, 32))
	}
	if source.Transient(err) {
		return err
	}
	return nil
}
