package model

import (
	"fmt"
	"slices"
	"strings"
)

// DDLKind is what a statement does.
type DDLKind string

// CREATE INDEX and DROP INDEX count as AlterTable, as does an ALTER TABLE that also renames.
const (
	CreateDatabase DDLKind = "create database"
	AlterDatabase  DDLKind = "alter database"
	DropDatabase   DDLKind = "drop database"
	CreateTable    DDLKind = "create table"
	AlterTable     DDLKind = "alter table"
	RenameTable    DDLKind = "rename table"
	TruncateTable  DDLKind = "truncate table"
	DropTable      DDLKind = "drop table"
	// DefineObject creates, alters or drops a view, routine, trigger or event.
	DefineObject DDLKind = "define object"
)

// DDL is a statement that changes definitions.
type DDL struct {
	Kind DDLKind
	// SQL is the statement in UTF-8, to be read under Session.
	SQL     string
	Session Session
	// Conditional tells IF EXISTS or IF NOT EXISTS, with which a statement is logged even if it does nothing.
	Conditional bool
	// Database is the schema that a statement on a database or an object concerns.
	Database string
	// Collation is the database's default after CreateDatabase or AlterDatabase, or at a DefineObject. It is empty if it is not known.
	Collation string
	// Object is "view", "procedure", "function", "trigger" or "event".
	Object string
	// Objects names those of a DefineObject, and Redefines tells that it is more than a plain CREATE.
	Objects   []Name
	Redefines bool
	// Drops tells a DefineObject that is a DROP.
	Drops bool
	// Template is the table that a CreateTable names after LIKE.
	Template *Table
	// Strays has, for a CreateTable, the job's foreign keys that have followed their parent to an end under another name.
	// A target that altered the parent in place still has such a key under the parent's first name, which may be the new table's.
	Strays []ChildKey
	// FromQuery tells a CREATE TABLE ... SELECT that was logged as a statement. The log has neither its definition nor its rows.
	FromQuery bool
	// Tables has a step for each table, in the statement's order. DropDatabase lists those that it drops.
	Tables []TableChange
	// Columns names every column that an AlterTable mentions.
	Columns []string
	// MovesRows tells an AlterTable that drops, truncates or exchanges a partition, or imports or discards a tablespace.
	// Tablespace tells the last two, whose rows are in a file and not in the log.
	MovesRows, Tablespace bool
	// AutoIncrement is the table option of that name in a CreateTable or an AlterTable, which no definition keeps, or 0.
	AutoIncrement uint64
	// Fills has the columns whose values an AlterTable computes, and that a target which repeats it may compute otherwise.
	Fills []Fill
	// Again tells that an earlier attempt of the job may have run it already, on a target that does not record what it has applied.
	Again bool
}

// Brief is the start of the statement on one line, for messages.
func (d *DDL) Brief() string { return fmt.Sprintf("%.200s", strings.Join(strings.Fields(d.SQL), " ")) }

// Fill is a column that an ALTER TABLE gives values which the log does not have. A table without rows has none to get wrong.
type Fill struct {
	Column string
	// Cause completes "its values ...".
	Cause string
	// Rows, if set, is a WHERE condition for the rows that get a value, on the table as it was before the statement.
	Rows string
	// ByOrder tells values that are the same wherever the rows are stored in the same order, and ByZone wherever the system's time zone is.
	ByOrder, ByZone bool
}

// TableChange is a table before and after a statement. A created one has no Before, and a dropped one no After.
type TableChange struct{ Before, After *Table }

// Session is the state of the session that ran a statement, as far as it decides the outcome.
type Session struct {
	// Thread is the session's id on its server.
	Thread  uint32
	Schema  string
	SQLMode uint64
	// SQLModeNames is set in place of SQLMode for a statement that is not from the log.
	SQLModeNames string
	// Micros is the statement's time since 1970, which fills a new column whose default is the time.
	Micros   int64
	TimeZone string // empty if the statement used none
	// SystemOffset, such as "+08:00", is what the time zone SYSTEM meant on the source when the job began.
	SystemOffset string
	// SystemZone is that zone's offsets in minutes in some winters and summers, between commas, or empty if they are not known.
	SystemZone string
	// TimeNames is the number of lc_time_names.
	TimeNames int
	// ConnectionCollation, ServerCollation and UTF8MB4Collation are names, or empty if the log has none.
	ConnectionCollation, ServerCollation, UTF8MB4Collation string
	// ImplicitTimestamps is explicit_defaults_for_timestamp = OFF.
	ImplicitTimestamps bool
	// NoForeignKeyChecks is foreign_key_checks = OFF.
	NoForeignKeyChecks bool
	// AutoIncrementStep and AutoIncrementOffset are 0 where they have their defaults.
	AutoIncrementStep, AutoIncrementOffset int
}

// ZoneShifts tells that the statement used the time zone SYSTEM, and that no one offset stands for it.
func (s *Session) ZoneShifts() bool {
	return s.TimeZone == "SYSTEM" && len(slices.Compact(strings.Split(s.SystemZone, ","))) > 1
}
