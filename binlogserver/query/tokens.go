package query

import (
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
)

// runByTokens answers the statements that the parser lacks, wholly or in some
// of their forms.
func runByTokens(st *statement, c *cursor) (rows *table, matched bool, err error) {
	switch {
	case c.Accept("SHOW BINARY LOGS", "SHOW MASTER LOGS"):
		if err = c.end(); err == nil {
			rows, err = showBinaryLogs(st)
		}
	case c.Accept("SHOW BINLOG EVENTS"):
		rows, err = showBinlogEvents(st, c)
	case c.Accept("SHOW REPLICAS"):
		rows, err = showReplicas(st, currentTerms), c.end()
	case c.Accept("SHOW SLAVE HOSTS"):
		rows, err = showReplicas(st, formerTerms), c.end()
	case c.Accept("SHOW REPLICA STATUS"):
		rows, err = showReplicaStatus(c, currentTerms)
	case c.Accept("SHOW SLAVE STATUS"):
		rows, err = showReplicaStatus(c, formerTerms)
	case c.Accept("SHOW WARNINGS", "SHOW ERRORS"):
		rows, err = showWarnings(st, c)
	case c.Accept("SHOW SCHEMAS"):
		rows, err = st.run("SHOW DATABASES " + c.remainder())
	case c.Accept("SHOW LOCAL"):
		rows, err = st.run("SHOW SESSION " + c.remainder())
	case c.Accept("BEGIN WORK", "COMMIT WORK", "ROLLBACK WORK"):
		err = c.end()
	case c.Accept("KILL"):
		err = runKill(st, c)
	case c.Accept(ownProcedure):
		rows, err = callProcedure(st, c)
	default:
		return nil, false, nil
	}
	return rows, true, err
}

// runKill takes any expression, as MySQL does; the parser takes only a number.
func runKill(st *statement, c *cursor) error {
	queryOnly := !c.Accept("CONNECTION") && c.Accept("QUERY")
	v, err := st.evalText(c.remainder())
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(v.text, 10, 32)
	if err != nil {
		return errorf(mysql.ER_NO_SUCH_THREAD, "Unknown thread id: %s", brief(v.String()))
	}
	return st.backend.Kill(uint32(id), queryOnly)
}

// evalText evaluates one expression that is given as SQL.
func (st *statement) evalText(sql string) (value, error) {
	node, err := parse("DO " + sql)
	if err != nil {
		return null, err
	}
	do, ok := node.(*ast.DoStmt)
	if !ok || len(do.Exprs) != 1 {
		return null, syntaxError("one value is expected")
	}
	return st.eval(do.Exprs[0])
}

// ownProcedure starts the statements with which a job talks to the cluster.
const ownProcedure = "CALL binraft ."

// callProcedure takes string literals only, and answers with at most one row.
func callProcedure(st *statement, c *cursor) (*table, error) {
	name := strings.ToLower(c.written())
	var arguments []string
	if c.Accept("(") && !c.Accept(")") {
		for more := true; more; more = c.Accept(",") {
			arguments = append(arguments, c.quoted())
		}
		if !c.Accept(")") {
			c.expected("a closing parenthesis")
		}
	}
	if err := c.end(); err != nil {
		return nil, err
	}
	cells, err := st.backend.Call(brief(name), arguments)
	if err != nil || len(cells) == 0 {
		return nil, err
	}
	rows, values := newTable(), make([]value, len(cells))
	for i, cell := range cells {
		values[i] = text(cell.Text)
		rows.addColumn(cell.Column, values[i])
	}
	rows.addRow(values...)
	return rows, nil
}
