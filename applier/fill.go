package applier

import (
	"fmt"
	"slices"

	"binraft/applier/model"
)

// An ALTER TABLE is logged as a statement, without the values that it gives to existing rows. A target
// that repeats it gets the same only where they follow from the rows and from the session in the log.

// noAutoValueOnZero is a bit of sql_mode.
const noAutoValueOnZero = 1 << 19

// fillsOf returns the columns of an ALTER whose values a target may compute otherwise. Merged tells that the target runs it for several tables at once.
func fillsOf(before, after *model.Table, session *model.Session, merged bool) (fills []model.Fill) {
	for i := range after.Columns {
		column, old := &after.Columns[i], before.ColumnByID(after.Columns[i].ID)
		if old != nil && old.Definition == column.Definition {
			continue
		}
		fill := model.Fill{Column: column.Name}
		var computation model.Expression
		if old == nil || column.Generated != "" {
			computation = column.Computation()
		}
		// These depend on the server, on chance, or on a variable that the log does not have.
		local := computation.FirstCall("UUID", "UUID_SHORT", "RAND", "RANDOM_BYTES", "SYSDATE", "CONNECTION_ID", "USER", "CURRENT_USER", "SESSION_USER",
			"SYSTEM_USER", "CURRENT_ROLE", "DATABASE", "SCHEMA", "VERSION", "ICU_VERSION", "LAST_INSERT_ID", "FOUND_ROWS", "ROW_COUNT", "AES_ENCRYPT", "AES_DECRYPT")
		clock := computation.FirstCall("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP", "CURDATE", "CURRENT_DATE", "CURTIME", "CURRENT_TIME",
			"UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP", "UNIX_TIMESTAMP") != ""
		switch {
		case column.AutoIncrement && (old == nil || !old.AutoIncrement):
			fill.Cause, fill.ByOrder = "are numbered in the order in which a server happens to store the rows", storedInKeyOrder(before)
			if old != nil {
				if fill.Rows = model.Quote(old.Name) + " IS NULL"; session.SQLMode&noAutoValueOnZero == 0 {
					fill.Rows += " OR " + model.Quote(old.Name) + " = 0"
				}
			}
		case local != "":
			fill.Cause = "come from " + local + "()"
		case merged && (clock || old != nil && old.Nullable && !column.Nullable && column.Class() == model.Timestamp):
			fill.Cause = "are the time of the statement, which is another for each of the tables that merge"
		case session.ZoneShifts() && dependsOnZone(before, old, column, computation, clock):
			fill.Cause, fill.ByZone = "depend on the summer time of the source's system time zone", true
		default:
			continue
		}
		fills = append(fills, fill)
	}
	return fills
}

// storedInKeyOrder tells a table whose rows an ALTER numbers from 1 in the order of its key.
func storedInKeyOrder(table *model.Table) bool {
	return table.Engine == "innodb" && len(table.Keys) > 0 && table.Identity() != nil && slices.Equal(table.Positions(table.Keys[0]), table.Identity()) &&
		!slices.ContainsFunc(table.Keys[0].Parts, func(part model.KeyPart) bool { return part.Prefix > 0 }) &&
		!slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement })
}

// dependsOnZone tells values that pass between an instant and a wall clock's reading.
func dependsOnZone(before *model.Table, old, column *model.Column, computation model.Expression, clock bool) bool {
	instant := column.Class() == model.Timestamp
	switch {
	case computation.SQL == "":
		return old != nil && (old.Class() == model.Timestamp) != instant
	case clock:
		return !instant
	}
	return instant || computation.FirstCall("FROM_UNIXTIME", "CONVERT_TZ") != "" || slices.ContainsFunc(computation.Inputs(), func(name string) bool {
		i := before.Index(name)
		return i >= 0 && before.Columns[i].Class() == model.Timestamp
	})
}

// vetFillsOfMessages refuses numbers that no message would ever bring, and by which later messages may name their rows.
// Other values a consumer can work out from the statement, or learns with a row's next change.
func vetFillsOfMessages(before, after *model.Table, fills []model.Fill) error {
	for _, fill := range fills {
		column := &after.Columns[after.Index(fill.Column)]
		// A key has no NULL and at most one zero, and dumps make a key AUTO_INCREMENT after they have loaded its rows.
		wasKey := slices.ContainsFunc(before.Identity(), func(i int) bool { return before.Columns[i].ID == column.ID })
		if column.AutoIncrement && !wasKey {
			return fmt.Errorf("column %s of %s becomes AUTO_INCREMENT, and no message would have the numbers that its rows get", fill.Column, before.Name)
		}
	}
	return nil
}

// keepsValues tells a change of a column's definition after which a rule's expression reads every value as before.
func keepsValues(old, now *model.Column) bool {
	switch class := old.Class(); {
	case now == nil || now.Class() != class || now.Name != old.Name || now.Charset != old.Charset || now.Scale != old.Scale:
		return false
	case now.Generated != "":
		return old.Generated != "" && old.Computation().SQL == now.Computation().SQL
	case class.HasLabels():
		return len(now.Labels) >= len(old.Labels) && slices.Equal(old.Labels, now.Labels[:len(old.Labels)])
	case now.Type == "binary" || now.Type == "char":
		return old.Type == now.Type && (now.Type == "char" || old.Length == now.Length) // padding comes or goes
	}
	return true
}
