// Package grants tells what a MySQL account may do, and collects all that a preflight finds
// missing, on any number of servers, into one error with the GRANT statements to paste.
//
//	var report grants.Report
//	report.Check(conn, grants.Need{Privilege: "TRIGGER", On: grants.Schema("shop"), Reason: "to see triggers"})
//	report.Refuse("%s has binlog_format=MIXED; set it to ROW", conn.Addr())
//	return report.Err()
package grants

import (
	"slices"
	"strings"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// Conn is a *client.Conn or a *client.Bulk. For names outside ASCII, its session must speak UTF-8.
type Conn interface {
	Addr() string
	Version() string
	Query(statement string) ([]client.Row, error)
}

// Object is what a privilege is on. The zero value is the whole server. Its names are never patterns.
type Object struct{ Schema, Table string }

// Schema is all of a schema, with the tables that it has yet to get.
func Schema(schema string) Object { return Object{Schema: schema} }

// Table is all columns of one table.
func Table(schema, table string) Object { return Object{Schema: schema, Table: table} }

// String is the object as GRANT writes it.
func (o Object) String() string {
	part := func(name string) string {
		if name == "" {
			return "*"
		}
		return sqllex.QuoteName(name)
	}
	return part(o.Schema) + "." + part(o.Table)
}

// Need is a privilege that some work needs.
type Need struct {
	// Privilege is in capitals, as MySQL 8.4 names it. On an older server, the privilege that it has in its place is asked for,
	// and whatever includes it will do: SUPER for most dynamic privileges, RELOAD for FLUSH_TABLES.
	Privilege string
	On        Object
	// Or lists other needs that do as well. They are accepted, and never proposed.
	Or []Need
	// Reason follows the privilege in the report, as in "to see triggers".
	Reason string
}

// Each makes a need of each privilege.
func Each(on Object, reason string, privileges ...string) []Need {
	needs := make([]Need, len(privileges))
	for i, privilege := range privileges {
		needs[i] = Need{Privilege: privilege, On: on, Reason: reason}
	}
	return needs
}

// OnTable asks for privileges on a table's schema, and accepts them on the table alone.
func OnTable(schema, table, reason string, privileges ...string) []Need {
	needs := Each(Schema(schema), reason, privileges...)
	for i := range needs {
		needs[i].Or = []Need{{Privilege: needs[i].Privilege, On: Table(schema, table)}}
	}
	return needs
}

// forVersion returns the need as a server of that version knows it, or false if the work needs no privilege there.
func (n Need) forVersion(version string) (Need, bool) {
	before := func(major, minor, patch int) bool { return !client.VersionAtLeast(version, major, minor, patch) }
	switch n.Privilege {
	case "SHOW_ROUTINE":
		if before(8, 0, 0) {
			n.Privilege, n.On = "SELECT", Table("mysql", "proc")
		} else if before(8, 0, 20) {
			n.Privilege = "SELECT"
		}
	case "SET_ANY_DEFINER", "ALLOW_NONEXISTENT_DEFINER":
		if before(8, 2, 0) {
			n.Privilege = "SET_USER_ID"
		}
	case "SESSION_VARIABLES_ADMIN":
		if before(8, 0, 14) {
			n.Privilege = "SYSTEM_VARIABLES_ADMIN"
		}
	case "FLUSH_TABLES":
		if before(8, 0, 23) {
			n.Privilege = "RELOAD"
		}
	case "SYSTEM_USER":
		return n, !before(8, 0, 16)
	case "XA_RECOVER_ADMIN":
		return n, !before(8, 0, 0)
	}
	if before(8, 0, 0) && isDynamic(n.Privilege) {
		n.Privilege = "SUPER"
	}
	return n, true
}

// isDynamic goes by MySQL's naming: the static privileges have spaces, and the dynamic ones underscores.
func isDynamic(privilege string) bool { return strings.Contains(privilege, "_") }

// includedIn lists the global privileges that allow all that the given one does.
func includedIn(privilege string) []string {
	switch privilege {
	case "SESSION_VARIABLES_ADMIN":
		return []string{"SYSTEM_VARIABLES_ADMIN", "SUPER"}
	case "SET_ANY_DEFINER", "ALLOW_NONEXISTENT_DEFINER":
		return []string{"SET_USER_ID", "SUPER"}
	case "SYSTEM_VARIABLES_ADMIN", "REPLICATION_SLAVE_ADMIN", "CONNECTION_ADMIN", "BINLOG_ADMIN", "GROUP_REPLICATION_ADMIN", "SET_USER_ID", "REPLICATION CLIENT":
		return []string{"SUPER"}
	case "FLUSH_TABLES":
		return []string{"RELOAD"}
	case "SHOW_ROUTINE":
		return []string{"SELECT"}
	}
	return nil
}

// privileges is a list as SHOW GRANTS gives it.
type privileges []string

const all = "ALL PRIVILEGES"

func (p privileges) has(privilege string) bool {
	// MySQL 8 lists dynamic privileges by name, also after GRANT ALL.
	return slices.Contains(p, privilege) || slices.Contains(p, all) && !isDynamic(privilege) && privilege != "GRANT OPTION"
}
