package query

import (
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"binraft/internal/mysql/sqllex"
)

func runShow(st *statement, node *ast.ShowStmt) (*table, error) {
	switch node.Tp {
	case ast.ShowVariables:
		in := anyScope
		if node.GlobalScope {
			in = globalScope
		}
		return showPairs(st, node, st.variableNames(in), func(name string) (value, error) { return shownVariable(st, name, in) })
	case ast.ShowStatus:
		return showPairs(st, node, []string{"Ssl_cipher", "Ssl_version", "Threads_connected", "Uptime"}, st.statusVariable)
	case ast.ShowMasterStatus, ast.ShowBinlogStatus:
		return showLogStatus(st)
	case ast.ShowProcessList:
		return showProcesses(st), nil
	case ast.ShowGrants:
		return showGrants(st, node)
	case ast.ShowDatabases:
		return newTable("Database"), nil
	}
	return nil, unanswered("this SHOW statement")
}

// showPairs lists the names that pass LIKE or WHERE, with their values. It reads
// a value only when it must, so a member that cannot tell its position still
// answers for the other variables.
func showPairs(st *statement, node *ast.ShowStmt, names []string, read func(name string) (value, error)) (*table, error) {
	rows := newTable("Variable_name", "Value")
	for _, name := range names {
		wanted, err := passesFilter(st, node, name, read)
		if err != nil {
			return nil, err
		}
		if !wanted {
			continue
		}
		v, err := read(name)
		if err != nil {
			return nil, err
		}
		rows.addRow(text(name), v)
	}
	return rows, nil
}

func passesFilter(st *statement, node *ast.ShowStmt, name string, read func(name string) (value, error)) (bool, error) {
	if node.Pattern != nil {
		pattern, err := st.eval(node.Pattern.Pattern)
		if err != nil {
			return false, err
		}
		return st.like(text(name), pattern, node.Pattern.Escape)
	}
	if node.Where == nil {
		return true, nil
	}
	st.column = func(column string) (value, bool, error) {
		if column == "value" {
			v, err := read(name)
			return v, true, err
		}
		return text(name), column == "variable_name", nil
	}
	condition, err := st.eval(node.Where)
	return condition.isTrue(), err
}

func shownVariable(st *statement, name string, in scope) (value, error) {
	v, err := st.systemVariable(name, in)
	switch {
	case !systemVariables[name].is(toggle):
		return text(v.text), err
	case v.isTrue():
		return text("ON"), err
	}
	return text("OFF"), err
}

func (st *statement) statusVariable(name string) (value, error) {
	switch name {
	case "Ssl_cipher":
		return text(st.client.TLSCipher), nil
	case "Ssl_version":
		return text(st.client.TLSVersion), nil
	case "Threads_connected":
		return text(integer(len(st.backend.Processes())).text), nil
	}
	return text(st.secondsSince(st.server.Started).text), nil
}

func (st *statement) secondsSince(t time.Time) value {
	return integer(max(0, int64(st.now.Sub(t)/time.Second)))
}

func showProcesses(st *statement) *table {
	rows := newTable("#Id", "User", "Host", "db", "Command", "#Time", "State", "Info")
	for _, p := range st.backend.Processes() {
		database := null
		if p.ID == st.client.ID {
			database = textOrNull(st.database)
		}
		rows.addRow(unsigned(p.ID), text(p.User), text(p.Host), database, text(p.Command), st.secondsSince(p.Since), text(p.State), null)
	}
	return rows
}

// showGrants gives what every account may do on a member, as a GRANT that tools can parse.
func showGrants(st *statement, node *ast.ShowStmt) (*table, error) {
	user := st.client.User
	if asked := node.User; asked != nil && !asked.CurrentUser && asked.Username != user {
		return nil, errorf(mysql.ER_DBACCESS_DENIED_ERROR, "Access denied for user '%s'@'%%': a member shows only a user's own grants", user)
	}
	rows := newTable("Grants for " + user + "@%")
	rows.addRow(text(fmt.Sprintf("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s@`%%`", sqllex.QuoteName(user))))
	return rows, nil
}

// showWarnings gives the error of the statement before; a member raises no warnings.
func showWarnings(st *statement, c *cursor) (*table, error) {
	rows := newTable("Level", "#Code", "Message")
	if skip, count := c.limit(); st.lastError != nil && skip == 0 && count > 0 {
		rows.addRow(text("Error"), integer(int(st.lastError.Code)), text(st.lastError.Message))
	}
	return rows, c.end()
}
