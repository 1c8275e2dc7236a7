package query

import (
	"math"
	"strconv"

	"binraft/internal/mysql/sqllex"
)

// cursor reads the statements that are answered or routed by their tokens. After a
// mismatch it reads zero values, and end reports the first mismatch in MySQL's words.
type cursor struct {
	*sqllex.Cursor
	sql string
	err error
}

func newCursor(sql string, tokens []sqllex.Token) *cursor {
	return &cursor{Cursor: sqllex.CursorOver(tokens), sql: sql}
}

func (c *cursor) remainder() string { return c.sql[c.Offset():] }

// written takes a token, and returns it with any quotes.
func (c *cursor) written() string {
	t := c.Take()
	return c.sql[t.Start:t.End]
}

func (c *cursor) expected(what string) {
	if c.err == nil {
		c.err = syntaxError(what + " is expected")
	}
}

func (c *cursor) number() uint64 {
	n, err := strconv.ParseUint(c.written(), 10, 64)
	if err != nil {
		c.expected("a number")
	}
	return n
}

// quoted takes a string literal.
func (c *cursor) quoted() string {
	t := c.Take()
	if t.Kind != sqllex.String {
		c.expected("a name in quotes")
	}
	return t.Text
}

// limit takes an optional LIMIT clause.
func (c *cursor) limit() (skip, count uint64) {
	if !c.Accept("LIMIT") {
		return 0, math.MaxUint64
	}
	first := c.number()
	switch {
	case c.Accept(","):
		return first, c.number()
	case c.Accept("OFFSET"):
		return c.number(), first
	}
	return 0, first
}

func (c *cursor) end() error {
	if c.Peek().Kind != sqllex.End {
		c.expected("the end of the statement")
	}
	return c.err
}
