package query

import (
	"math"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
)

// runByTokens answers the statements that the parser lacks, wholly or in some
// of their forms.
func (st *statement) runByTokens(c *cursor) (rows *table, matched bool, err error) {
	switch {
	case c.accept("SHOW BINARY LOGS"), c.accept("SHOW MASTER LOGS"):
		if err = c.end(); err == nil {
			rows, err = st.showBinaryLogs()
		}
	case c.accept("SHOW BINLOG EVENTS"):
		rows, err = st.showBinlogEvents(c)
	case c.accept("SHOW REPLICAS"):
		rows, err = st.showReplicas(currentTerms), c.end()
	case c.accept("SHOW SLAVE HOSTS"):
		rows, err = st.showReplicas(formerTerms), c.end()
	case c.accept("SHOW REPLICA STATUS"):
		rows, err = showReplicaStatus(c, currentTerms)
	case c.accept("SHOW SLAVE STATUS"):
		rows, err = showReplicaStatus(c, formerTerms)
	case c.accept("SHOW WARNINGS"), c.accept("SHOW ERRORS"):
		rows, err = st.showWarnings(c)
	case c.accept("SHOW SCHEMAS"):
		rows, err = st.run("SHOW DATABASES " + c.remainder())
	case c.accept("SHOW LOCAL"):
		rows, err = st.run("SHOW SESSION " + c.remainder())
	case c.accept("BEGIN WORK"), c.accept("COMMIT WORK"), c.accept("ROLLBACK WORK"):
		err = c.end()
	case c.accept("KILL"):
		err = st.kill(c)
	case c.accept(ownProcedure):
		rows, err = st.callProcedure(c)
	default:
		return nil, false, nil
	}
	return rows, true, err
}

// kill takes any expression, as MySQL does; the parser takes only a number.
func (st *statement) kill(c *cursor) error {
	queryOnly := !c.accept("CONNECTION") && c.accept("QUERY")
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

// cursor reads a statement's tokens in order. After a mismatch it reads zero
// values, and end reports the first mismatch.
type cursor struct {
	sql    string
	rest   []token
	offset int // the end of the last token taken
	err    error
}

// accept takes the space-separated words if they all come next.
func (c *cursor) accept(words string) bool {
	count := 0
	for word := range strings.SplitSeq(words, " ") {
		if count == len(c.rest) || !strings.EqualFold(c.rest[count].text, word) {
			return false
		}
		count++
	}
	c.offset, c.rest = c.rest[count-1].end, c.rest[count:]
	return true
}

func (c *cursor) take() string {
	if len(c.rest) == 0 {
		return ""
	}
	next := c.rest[0]
	c.offset, c.rest = next.end, c.rest[1:]
	return next.text
}

func (c *cursor) remainder() string { return c.sql[c.offset:] }

func (c *cursor) expected(what string) {
	if c.err == nil {
		c.err = syntaxError(what + " is expected")
	}
}

func (c *cursor) number() uint64 {
	n, err := strconv.ParseUint(c.take(), 10, 64)
	if err != nil {
		c.expected("a number")
	}
	return n
}

// quoted takes a string literal, and leaves its escapes to the parser.
func (c *cursor) quoted() string {
	if node, err := parse("DO " + c.take()); err == nil {
		if literal, ok := node.(*ast.DoStmt).Exprs[0].(ast.ValueExpr); ok {
			if text, ok := literal.GetValue().(string); ok {
				return text
			}
		}
	}
	c.expected("a name in quotes")
	return ""
}

// limit takes an optional LIMIT clause.
func (c *cursor) limit() (skip, count uint64) {
	if !c.accept("LIMIT") {
		return 0, math.MaxUint64
	}
	first := c.number()
	switch {
	case c.accept(","):
		return first, c.number()
	case c.accept("OFFSET"):
		return c.number(), first
	}
	return 0, first
}

func (c *cursor) end() error {
	if len(c.rest) > 0 {
		c.expected("the end of the statement")
	}
	return c.err
}
