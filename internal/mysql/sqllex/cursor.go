package sqllex

import "fmt"

// Limits of a statement, each beyond what MySQL itself takes.
const (
	maxTokens  = 1 << 20
	maxNesting = 1000
)

// Cursor steps through tokens. It cuts them on demand, so that a statement of no interest costs only its first words.
// A phrase, as its methods take it, is keywords and symbols between single spaces: "PRIMARY KEY", "ALGORITHM =".
type Cursor struct {
	// Err is the first failure. While it is set every token is End, so that loops end and a parser checks once.
	Err error

	lexer  *Lexer
	tokens []Token
	next   int
}

// NewCursor returns a cursor at the start of a text.
func NewCursor(sql string, dialect Dialect) *Cursor { return &Cursor{lexer: New(sql, dialect)} }

// CursorOver returns a cursor at the first of these tokens.
func CursorOver(tokens []Token) *Cursor { return &Cursor{lexer: &Lexer{}, tokens: tokens} }

// Ahead returns the token that comes n after the next.
func (c *Cursor) Ahead(n int) Token {
	for c.Err == nil && len(c.tokens) <= c.next+n {
		t, err := c.lexer.Next()
		if c.Err = err; t.Kind == End || err != nil {
			return Token{}
		}
		if c.tokens = append(c.tokens, t); len(c.tokens) > maxTokens {
			c.Fail("it has over %d tokens", maxTokens)
		}
	}
	if c.Err != nil {
		return Token{}
	}
	return c.tokens[c.next+n]
}

// Peek returns the next token.
func (c *Cursor) Peek() Token { return c.Ahead(0) }

// Take returns the next token and moves past it. At the end it fails.
func (c *Cursor) Take() Token {
	t := c.Peek()
	if t.Kind == End {
		c.Unexpected()
	} else {
		c.next++
	}
	return t
}

// Offset is where the last token taken ends.
func (c *Cursor) Offset() int {
	if c.next == 0 {
		return 0
	}
	return c.tokens[c.next-1].End
}

// AtEnd tells the end of the text, or a semicolon.
func (c *Cursor) AtEnd() bool { return c.Peek().Kind == End || c.Peek().Is(";") }

// match returns the first of the phrases that comes next and its number of tokens, or "" and 0.
func (c *Cursor) match(phrases []string) (string, int) {
	first := c.Peek()
	for _, phrase := range phrases {
		for t, rest, count := first, phrase, 1; len(t.Text) <= len(rest); count++ {
			size := len(t.Text)
			if size < len(rest) && rest[size] != ' ' || !t.Is(rest[:size]) {
				break
			} else if size == len(rest) {
				return phrase, count
			}
			t, rest = c.Ahead(count), rest[size+1:]
		}
	}
	return "", 0
}

// Sees tells whether one of the phrases comes next.
func (c *Cursor) Sees(phrases ...string) bool {
	_, count := c.match(phrases)
	return count > 0
}

// OneOf takes and returns the first of the phrases that comes next, or returns "".
func (c *Cursor) OneOf(phrases ...string) string {
	phrase, count := c.match(phrases)
	c.next += count
	return phrase
}

// Accept takes one of the phrases, if it comes next.
func (c *Cursor) Accept(phrases ...string) bool { return c.OneOf(phrases...) != "" }

// Expect takes a phrase, or fails.
func (c *Cursor) Expect(phrase string) {
	if !c.Accept(phrase) {
		c.Unexpected()
	}
}

// List calls item for each item of a list in parentheses.
func (c *Cursor) List(item func()) {
	c.Expect("(")
	for more := true; more; more = c.Accept(",") {
		item()
	}
	c.Expect(")")
}

// Group takes a pair of parentheses and returns what they hold.
func (c *Cursor) Group() []Token {
	c.Expect("(")
	start := c.next
	for depth := 1; c.Err == nil; {
		if t := c.Take(); t.Is("(") {
			if depth++; depth > maxNesting {
				c.Fail("it nests over %d parentheses", maxNesting)
			}
		} else if t.Is(")") {
			if depth--; depth == 0 {
				return c.tokens[start : c.next-1]
			}
		}
	}
	return nil
}

// Mark returns a function that brings the cursor back to this place, and clears Err.
func (c *Cursor) Mark() (rewind func()) {
	next := c.next
	return func() { c.next, c.Err = next, nil }
}

// Fail sets Err, unless it is set.
func (c *Cursor) Fail(format string, args ...any) {
	if c.Err == nil {
		c.Err = fmt.Errorf(format, args...)
	}
}

// Unexpected fails at the next token. It shows no literal, which may be a password.
func (c *Cursor) Unexpected() {
	switch t := c.Peek(); {
	case t.Kind == End:
		c.Fail("it ends too early")
	case t.IsLiteral():
		c.Fail("the literal at byte %d is not understood", t.Start)
	default:
		c.Fail("%.40q at byte %d is not understood", t.Text, t.Start)
	}
}
