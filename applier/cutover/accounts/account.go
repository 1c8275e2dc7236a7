// Package accounts finds the MySQL accounts that have grants on a job's schemas, tells what a target lacks of them, and carries them there.
//
// A Book is one server's grant tables. Compare takes the sources' grants through the job's rules and holds them against a
// target's Book, which gives a Plan. Only grants within the job's schemas are ever carried, and an account that the target has keeps its login.
// Password hashes go into CREATE USER alone, and into no message.
package accounts

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// Name is an account or a role.
type Name struct{ User, Host string }

// String is the name as SQL.
func (n Name) String() string { return sqllex.QuoteString(n.User) + "@" + sqllex.QuoteString(n.Host) }

func (n Name) compare(other Name) int {
	return cmp.Or(cmp.Compare(n.User, other.User), cmp.Compare(n.Host, other.Host))
}

// is tells whether text, as USER or USER@HOST, means this account.
func (n Name) is(text string) bool { return text == n.User || text == n.User+"@"+n.Host }

// isBuiltIn tells the accounts that come with a server, its package or its hosting.
func (n Name) isBuiltIn() bool {
	return strings.HasPrefix(n.User, "mysql.") || slices.Contains([]string{"root", "mysqlxsys", "debian-sys-maint", "rdsadmin"}, n.User)
}

func sortedNames[V any](byName map[Name]V) []Name {
	return slices.SortedFunc(maps.Keys(byName), Name.compare)
}

// object is what a grant is on. Without a name it is a schema, and without that the whole server.
type object struct {
	// routine is PROCEDURE, FUNCTION or empty.
	routine, schema, name, column string
}

func (o object) compare(other object) int {
	return cmp.Or(cmp.Compare(o.schema, other.schema), cmp.Compare(o.routine, other.routine), cmp.Compare(o.name, other.name), cmp.Compare(o.column, other.column))
}

// privileges has the names that GRANT takes. GRANT OPTION is one of them.
type privileges map[string]bool

const grantOption = "GRANT OPTION"

func (p privileges) sorted() []string { return slices.Sorted(maps.Keys(p)) }

// grantSet is privileges by object.
type grantSet map[object]privileges

func (s grantSet) add(on object, names ...string) {
	for _, name := range names {
		if s[on] == nil {
			s[on] = privileges{}
		}
		s[on][name] = true
	}
}

func (s grantSet) objects() []object { return slices.SortedFunc(maps.Keys(s), object.compare) }

// clause is the part of a GRANT between that word and TO.
func clause(on object, names []string) string {
	part := func(name string) string {
		if name == "" {
			return "*"
		}
		return sqllex.QuoteName(name)
	}
	columns := ""
	if on.column != "" {
		columns = " (" + part(on.column) + ")"
	}
	return strings.Join(names, columns+", ") + columns + " ON " + strings.TrimSpace(on.routine+" "+part(on.schema)+"."+part(on.name))
}

func (s grantSet) clauses() (all []string) {
	for _, on := range s.objects() {
		all = append(all, clause(on, s[on].sorted()))
	}
	return all
}

// account is a user or a role on one server.
type account struct {
	Name
	login login
	// granted has patterns for whole schemas, and names as Book.key gives them. revoked has the partial revokes.
	granted, revoked grantSet
	// roles tells of each role that it holds whether that is WITH ADMIN OPTION.
	roles    map[Name]bool
	defaults []Name
}

// isSystem tells an account that administers others. A cutover never creates or changes one.
func (a *account) isSystem() bool { return a.isBuiltIn() || a.granted[object{}]["SYSTEM_USER"] }

// These can be granted on a table, on a routine, and on a schema.
var (
	tablePrivileges   = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "REFERENCES", "INDEX", "ALTER", "CREATE VIEW", "SHOW VIEW", "TRIGGER", grantOption}
	routinePrivileges = []string{"EXECUTE", "ALTER ROUTINE", grantOption}
	schemaPrivileges  = slices.Concat(tablePrivileges, []string{"CREATE TEMPORARY TABLES", "LOCK TABLES", "CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE", "EVENT"})
)

func isTablePrivilege(name string) bool   { return slices.Contains(tablePrivileges, name) }
func isRoutinePrivilege(name string) bool { return slices.Contains(routinePrivileges, name) }
func isSchemaPrivilege(name string) bool  { return slices.Contains(schemaPrivileges, name) }

// privilegeName turns a word of the grant tables, such as show_view or Show view, into the privilege's name.
func privilegeName(word string) string {
	name := strings.ToUpper(strings.ReplaceAll(word, "_", " "))
	return cmp.Or(map[string]string{"GRANT": grantOption, "CREATE TMP TABLE": "CREATE TEMPORARY TABLES", "SHOW DB": "SHOW DATABASES",
		"REPL SLAVE": "REPLICATION SLAVE", "REPL CLIENT": "REPLICATION CLIENT"}[name], name)
}
