package model

import (
	"slices"

	"binraft/internal/mysql/sqllex"
)

// An ALTER TABLE is logged as a statement, without the values that it gives to existing rows. A target
// that repeats it gets the same only where they follow from the rows and from the session in the log.

// NoAutoValueOnZero is a bit of sql_mode.
const NoAutoValueOnZero = 1 << 19

// FillsOf returns the columns of an ALTER whose values a target may compute otherwise. Merged tells that the target runs it for several tables at once.
func FillsOf(before, after *Table, session *Session, merged bool) (fills []Fill) {
	for i := range after.Columns {
		column, old := &after.Columns[i], before.ColumnByID(after.Columns[i].ID)
		if old != nil && old.Definition == column.Definition {
			continue
		}
		fill := Fill{Column: column.Name}
		var computation Expression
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
				if fill.Rows = sqllex.QuoteName(old.Name) + " IS NULL"; session.SQLMode&NoAutoValueOnZero == 0 {
					fill.Rows += " OR " + sqllex.QuoteName(old.Name) + " = 0"
				}
			}
		case local != "":
			fill.Cause = "come from " + local + "()"
		case merged && (clock || old != nil && old.Nullable && !column.Nullable && column.Class() == Timestamp):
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
func storedInKeyOrder(table *Table) bool {
	return table.Engine == "innodb" && len(table.Keys) > 0 && table.Identity() != nil && slices.Equal(table.Positions(table.Keys[0]), table.Identity()) &&
		!slices.ContainsFunc(table.Keys[0].Parts, func(part KeyPart) bool { return part.Prefix > 0 }) &&
		!slices.ContainsFunc(table.Columns, func(c Column) bool { return c.AutoIncrement })
}

// dependsOnZone tells values that pass between an instant and a wall clock's reading.
func dependsOnZone(before *Table, old, column *Column, computation Expression, clock bool) bool {
	instant := column.Class() == Timestamp
	switch {
	case computation.SQL == "":
		return old != nil && (old.Class() == Timestamp) != instant
	case clock:
		return !instant
	}
	return instant || computation.FirstCall("FROM_UNIXTIME", "CONVERT_TZ") != "" || slices.ContainsFunc(computation.Inputs(), func(name string) bool {
		i := before.Index(name)
		return i >= 0 && before.Columns[i].Class() == Timestamp
	})
}
