package query

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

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

func (c *cursor) acceptAny(phrases ...string) bool { return slices.ContainsFunc(phrases, c.accept) }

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
