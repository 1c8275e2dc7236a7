package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// deleteKeys keeps a list of keys within the memory that the optimizer grants a range. Past that it scans the table.
const deleteKeys = 500

// verb says what a write of whole rows expects to find.
type verb int

const (
	insert    verb = iota
	update         // each row must be there, and differ
	overwrite      // whatever is there
)

// putRows writes complete rows, many to a statement.
func (s *session) putRows(b *binding, how verb, rows []model.Row) error {
	head, tail := "INSERT", ""
	if how == overwrite && b.replaceable {
		head = "REPLACE"
	} else if how != insert {
		tail = b.onDuplicate
	}
	for len(rows) > 0 {
		s.start(head + b.columnList)
		count := 0
		for ; count < len(rows) && (count == 0 || !s.full()); count++ {
			if count > 0 {
				s.sql = append(s.sql, ',')
			}
			s.values(b, rows[count], b.written)
		}
		s.sql, rows = append(s.sql, tail...), rows[count:]
		// A row that is changed counts twice, and one that is inserted once.
		if err := s.finish(exactlyIf(how == update, 2*count)); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) values(b *binding, row model.Row, columns []int) {
	s.sql = append(s.sql, '(')
	for j, i := range columns {
		if j > 0 {
			s.sql = append(s.sql, ',')
		}
		if row[i].Kind == model.Absent {
			s.sql = append(s.sql, "DEFAULT"...)
		} else {
			s.sql = b.layout.Columns[i].AppendSQL(s.sql, row[i])
		}
	}
	s.sql = append(s.sql, ')')
}

func (s *session) deleteRows(b *binding, rows []model.Row, mustExist bool) error {
	for some := range slices.Chunk(rows, deleteKeys) {
		s.start("DELETE FROM " + b.name + " WHERE ")
		if i := b.identity[0]; len(b.identity) == 1 {
			s.sql = append(append(s.sql, b.column(i)...), " IN ("...)
			for _, row := range some {
				s.sql = append(b.layout.Columns[i].AppendSQL(s.sql, row[i]), ',')
			}
			s.sql[len(s.sql)-1] = ')'
		} else {
			for j, row := range some {
				if j > 0 {
					s.sql = append(s.sql, " OR "...)
				}
				s.match(b, row, b.identity, false)
			}
		}
		if err := s.finish(exactlyIf(mustExist, len(some))); err != nil {
			return err
		}
	}
	return nil
}

// match appends the condition that a row has these values: by the columns' collations, or else to the byte.
func (s *session) match(b *binding, row model.Row, columns []int, bytewise bool) {
	s.sql = append(s.sql, "TRUE"...)
	for _, i := range columns {
		column, name := &b.layout.Columns[i], b.column(i)
		switch class := column.Class(); {
		case row[i].Kind == model.Null:
			s.sql = fmt.Appendf(s.sql, " AND %s IS NULL", name)
		case class == model.JSON:
			s.sql = append(column.AppendSQL(fmt.Appendf(s.sql, " AND CAST(%s AS BINARY) = CAST(", name), row[i]), " AS BINARY)"...)
		case class == model.Geometry || class == model.Vector:
			s.sql = column.AppendSQL(fmt.Appendf(s.sql, " AND CAST(%s AS BINARY) = ", name), row[i])
		default:
			s.sql = column.AppendSQL(fmt.Appendf(s.sql, " AND %s = ", name), row[i])
			if bytewise && class == model.Text {
				s.sql = sqllex.AppendString(fmt.Appendf(s.sql, " AND CAST(%s AS BINARY) = _binary", name), row[i].Text)
			}
		}
	}
}

// where finds the one row that a before image shows: by the target's key, by the source's, or by all that the image has.
func (s *session) where(b *binding, row model.Row) {
	unknown := func(i int) bool { return !row[i].Known() }
	s.sql = append(s.sql, " WHERE "...)
	if b.identity != nil && !slices.ContainsFunc(b.identity, unknown) {
		s.match(b, row, b.identity, false)
	} else if key := b.given.Identity(); key != nil && !slices.ContainsFunc(key, unknown) {
		s.match(b, row, key, false)
	} else {
		s.match(b, row, slices.DeleteFunc(slices.Clone(b.written), unknown), true)
	}
	s.sql = append(s.sql, " LIMIT 1"...)
}

// putNet writes net changes, deletes first, and returns how many rows that took.
func (s *session) putNet(net *schedule.Net, bindings map[*model.Table]*binding) (rows int, err error) {
	tables := net.Tables()
	for _, t := range tables {
		b := bindings[t.Table]
		if err = s.deleteRows(b, t.Removes, false); err == nil {
			err = s.deleteRows(b, t.Deletes, true)
		}
		if err != nil {
			return 0, err
		}
	}
	for _, t := range tables {
		for _, list := range [...]struct {
			how  verb
			rows []model.Row
		}{{overwrite, t.Upserts}, {update, t.Updates}, {insert, t.Inserts}} {
			if err := s.putRows(bindings[t.Table], list.how, list.rows); err != nil {
				return 0, err
			}
		}
		rows += t.Len()
	}
	return rows, nil
}

// putChange writes one change as the statement that it is.
func (s *session) putChange(b *binding, change *model.Change) error {
	if b.cascades(change) {
		return s.between("SET foreign_key_checks = 1", "SET foreign_key_checks = 0", func() error { return s.putCheckingEnums(b, change) })
	}
	return s.putCheckingEnums(b, change)
}

func (s *session) putCheckingEnums(b *binding, change *model.Change) error {
	if !b.hasInvalidEnum(change.After) {
		return s.putStatement(b, change)
	}
	return s.between(nonStrictMode, strictMode, func() error {
		if err := s.putStatement(b, change); err != nil {
			return err
		}
		if err := s.send(); err != nil {
			return err
		}
		// Each invalid ENUM value gives a warning. Any other warning means that the server changed a value.
		warnings, err := s.conn.Query("SHOW WARNINGS")
		for _, warning := range warnings {
			about := func(i int) bool {
				return change.After[i].Text == "0" && strings.Contains(warning["message"], "'"+b.layout.Columns[i].Name+"'")
			}
			if !slices.ContainsFunc(b.enums, about) && !strings.Contains(warning["message"], "deprecated") {
				return &mysql.MyError{Code: mysql.WARN_DATA_TRUNCATED, State: "01000", Message: warning["message"]}
			}
		}
		return err
	})
}

func (s *session) between(set, restore string, put func() error) error {
	if err := s.add(set); err != nil {
		return err
	}
	if err := put(); err != nil {
		return err
	}
	return s.add(restore)
}

func (s *session) putStatement(b *binding, change *model.Change) error {
	switch {
	case change.After == nil:
		s.start("DELETE FROM " + b.name)
		s.where(b, change.Before)
	case change.Upsert && b.identity != nil && change.Complete() && !b.cascades(change):
		if change.Before != nil && differ(change.Before, change.After, b.identity) {
			if err := s.deleteRows(b, []model.Row{change.Before}, false); err != nil {
				return err
			}
		}
		return s.putRows(b, overwrite, []model.Row{change.After})
	case change.Before == nil:
		s.start("INSERT" + b.columnList)
		s.values(b, change.After, b.written)
	default:
		s.start("UPDATE " + b.name + " SET ")
		s.assign(b, change.After)
		s.where(b, change.Before)
	}
	return s.finish(exactlyIf(!change.Upsert, 1))
}

func (s *session) assign(b *binding, row model.Row) {
	for _, i := range b.written {
		name := b.column(i)
		switch s.sql = append(append(s.sql, name...), " = "...); row[i].Kind {
		case model.Absent:
			s.sql = append(s.sql, name...) // which also keeps ON UPDATE CURRENT_TIMESTAMP still
		case model.Patch:
			s.sql = append(s.sql, row[i].Text+name+row[i].SQL...)
		default:
			s.sql = b.layout.Columns[i].AppendSQL(s.sql, row[i])
		}
		s.sql = append(s.sql, ',')
	}
	s.sql = s.sql[:len(s.sql)-1]
}

// differ tells whether an update may change one of the columns.
func differ(before, after model.Row, columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool { return i < 0 || before[i] != after[i] })
}

// cascades tells a change whose effect on other rows the target must work out itself.
func (b *binding) cascades(change *model.Change) bool {
	return change.Cascades && len(b.referenced) > 0 && change.Before != nil &&
		(change.After == nil || differ(change.Before, change.After, b.referenced))
}

// merges tells a change that may be merged with others, and be written as another kind of statement.
func (b *binding) merges(change *model.Change) bool {
	if b.identity == nil || b.triggered || b.cascades(change) || b.hasInvalidEnum(change.After) || !change.Complete() {
		return false
	}
	for _, i := range b.identity {
		if change.Before != nil && !change.Before[i].Known() || change.After != nil && !change.After[i].Known() {
			return false
		}
	}
	return !b.extraColumns || change.Before == nil || change.After == nil || !differ(change.Before, change.After, b.unique)
}
