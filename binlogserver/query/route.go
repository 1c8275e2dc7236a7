package query

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"binraft/internal/mysql/sqllex"
)

// Target says who answers a statement of a pass-through user.
type Target uint8

const (
	// Member statements concern the member's identity, log or clients.
	Member Target = iota
	// MemberFirst statements go to the source only if the member cannot answer.
	MemberFirst
	// Either statements go to the source if it is connected, and are otherwise MemberFirst.
	Either
	// Source statements need the source.
	Source
	// Both is the target of SET, which both sessions must know of.
	Both
	// Database is the target of USE, which the source checks.
	Database
	// Previous statements ask about the statement before, and follow it.
	Previous
)

// Route is where a statement goes, and as what.
type Route struct {
	Target Target
	// SQL has its versioned comments resolved and its hints removed, so that
	// the source runs just the text that was checked.
	SQL      string
	Database string // of USE
	// BeginsSnapshot marks FLUSH TABLES WITH READ LOCK, under which a client asks for its position.
	BeginsSnapshot bool
}

// SourceMayAnswer tells that the member need not see the statement.
func (r Route) SourceMayAnswer() bool { return r.Target == Source || r.Target == Either }

// intoFile disregards quotes and comments: where they end depends on the
// source session's sql_mode and character set.
var intoFile = regexp.MustCompile(`(?is)into.*(outfile|dumpfile)`)

// Route passes only reads and the statements of a snapshot. Every error is a *mysql.MyError.
func (s *Session) Route(sql string) (Route, error) {
	return routeOne(sql, versionNumber(s.backend.Server().Version))
}

func routeOne(sql string, version int) (Route, error) {
	cleaned, tokens, err := scan(sql, version)
	if err != nil || len(tokens) == 0 {
		return Route{}, err
	}
	if slices.ContainsFunc(tokens, func(t sqllex.Token) bool { return t.Is(";") }) {
		return Route{}, notPassed("several statements at once")
	}
	if intoFile.MatchString(cleaned) {
		return Route{}, notPassed("INTO OUTFILE or INTO DUMPFILE")
	}
	route := Route{SQL: cleaned}
	route.Target, err = route.choose(newCursor(cleaned, tokens))
	return route, err
}

func notPassed(what string) error {
	return errorf(mysql.ER_OPTION_PREVENTS_STATEMENT, "A binraft member passes only reads and snapshot statements to the source, and not %s. Send it to the source itself", what)
}

// choose goes by the first words where they show that a statement only
// reads, as the parser lacks many of MySQL's forms of those.
func (r *Route) choose(c *cursor) (Target, error) {
	switch {
	case c.Accept("KILL", ownProcedure):
		return Member, nil
	case c.Accept("SHOW"):
		return routeShow(c), nil
	case c.Accept("SELECT"):
		node, _ := parse(c.sql)
		return routeSelect(node), nil
	case c.Accept("COMMIT", "ROLLBACK"):
		return Either, nil
	case c.Accept("BEGIN", "START TRANSACTION"):
		for c.Accept("WORK", "WITH CONSISTENT SNAPSHOT", "READ ONLY", ",") {
		}
		return sourceIf(c.end() == nil, "a transaction that may write")
	case c.Accept("SAVEPOINT", "RELEASE SAVEPOINT", "UNLOCK", "LOCK INSTANCE FOR BACKUP", "CHECKSUM TABLE", "TABLE", "VALUES"):
		return Source, nil
	case c.Accept("FLUSH"):
		c.Accept("LOCAL", "NO_WRITE_TO_BINLOG")
		r.SQL = "FLUSH LOCAL " + c.remainder() // without LOCAL, the source would log a transaction
		ofTables := c.Accept("TABLES", "TABLE")
		for c.Ahead(3).Kind != sqllex.End { // past the names, to the last three words
			c.Take()
		}
		r.BeginsSnapshot = c.Accept("WITH READ LOCK")
		return sourceIf(ofTables && (r.BeginsSnapshot || c.AtEnd()), "a FLUSH other than FLUSH TABLES [WITH READ LOCK]")
	case c.Accept("LOCK TABLES", "LOCK TABLE"):
		for !c.AtEnd() && !c.Sees("WRITE") {
			c.Take()
		}
		return sourceIf(c.AtEnd(), "a lock for writing")
	}
	node, err := parse(c.sql)
	if err != nil {
		return Member, notPassed("a statement that it cannot parse")
	}
	switch node := node.(type) {
	case *ast.UseStmt:
		r.Database = node.DBName
		return Database, nil
	case *ast.SetStmt:
		return routeSet(node, c.sql)
	case *ast.SetRoleStmt:
		return Source, nil
	case *ast.ExplainStmt:
		return sourceIf(reads(node.Stmt), "EXPLAIN of a write")
	}
	return sourceIf(reads(node), "this statement")
}

func sourceIf(allowed bool, otherwise string) (Target, error) {
	if !allowed {
		return Member, notPassed(otherwise)
	}
	return Source, nil
}

func reads(node ast.StmtNode) bool {
	switch node.(type) {
	case *ast.SelectStmt, *ast.SetOprStmt, *ast.ShowStmt: // DESCRIBE holds a SHOW
		return true
	}
	return false
}

func routeShow(c *cursor) Target {
	if c.Accept("WARNINGS", "ERRORS", "COUNT") {
		return Previous
	}
	c.Accept("GLOBAL", "SESSION", "LOCAL", "FULL")
	if c.Accept("VARIABLES", "STATUS", "PROCESSLIST", "BINARY", "BINLOG", "MASTER", "REPLICA", "REPLICAS", "SLAVE") {
		return Member
	}
	return Source
}

func routeSelect(node ast.StmtNode) Target {
	query, parsed := node.(*ast.SelectStmt)
	if !parsed || query.From != nil {
		return Source
	}
	found := memberUses{target: Either}
	query.Accept(&found)
	if found.assigns && found.target == Either {
		return Source
	}
	return found.target
}

// memberUses finds the variables and functions in a SELECT without tables that the member has to answer.
type memberUses struct {
	target  Target
	assigns bool
}

func (m *memberUses) Enter(node ast.Node) (ast.Node, bool) {
	switch node := node.(type) {
	case *ast.VariableExpr:
		name := strings.ToLower(node.Name)
		m.assigns = m.assigns || node.Value != nil
		if node.IsSystem && isIdentity(name) || !node.IsSystem && isDumpVariable(name) {
			m.target = Member
		} else if node.IsSystem && systemVariables[name].is(fixed) {
			m.target = min(m.target, MemberFirst)
		}
	case *ast.FuncCallExpr:
		if node.FnName.L == "connection_id" || node.FnName.L == "version" {
			m.target = min(m.target, MemberFirst)
		}
	}
	return node, false
}

func (m *memberUses) Leave(node ast.Node) (ast.Node, bool) { return node, true }

// isIdentity names the system variables whose value on the source would mislead a reader of the member.
func isIdentity(name string) bool {
	return slices.Contains([]string{"server_id", "server_uuid", "gtid_purged", "binlog_checksum"}, name) || strings.HasPrefix(name, "rpl_semi_sync")
}

// isDumpVariable names the user variables with which a client prepares a dump.
func isDumpVariable(name string) bool {
	switch name {
	case "source_binlog_checksum", "master_binlog_checksum", "source_heartbeat_period", "master_heartbeat_period", "replica_uuid", "slave_uuid":
		return true
	}
	return false
}

var (
	// plainName leaves out scopes that the parser takes for part of a name, such as @@persist.
	plainName = regexp.MustCompile(`^[a-z0-9_]+$`)
	// unsureQuoting finds what may end a quoted text elsewhere for the source than for the parser.
	unsureQuoting = regexp.MustCompile(`[\\$]|[^\t\n\r -~]`)
)

func routeSet(node *ast.SetStmt, sql string) (Target, error) {
	if strings.Contains(sql, ",") && unsureQuoting.MatchString(sql) {
		return Member, notPassed("a SET that has both a comma and a backslash, a $ or a character outside ASCII")
	}
	target := Member
	for _, a := range node.Variables {
		name := currentName(strings.ToLower(a.Name))
		if a.IsGlobal || a.IsInstance {
			return Member, notPassed("SET GLOBAL")
		}
		if a.IsSystem && !maySet(name, a.Value) {
			return Member, notPassed("this SET of " + brief(name))
		}
		if a.IsSystem || !isDumpVariable(name) {
			target = Both
		}
	}
	return target, nil
}

// maySet refuses the session variables through which a read-only session could change the source.
func maySet(name string, value ast.ExprNode) bool {
	switch name {
	case "transaction_read_only":
		literal, isLiteral := value.(ast.ValueExpr)
		return isLiteral && slices.Contains([]any{int64(1), "1", "ON"}, literal.GetValue())
	case "gtid_next", "gtid_next_list", "password", "debug", "debug_sync", "pseudo_replica_mode", "pseudo_slave_mode":
		return false
	}
	return plainName.MatchString(name)
}
