package sqllex

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// describe gives each token as the initial of its kind and its text.
func describe(tokens []Token) string {
	var parts []string
	for _, t := range tokens {
		parts = append(parts, fmt.Sprintf("%c:%s", "EWQSHBNYC"[t.Kind], t.Text))
	}
	return strings.Join(parts, " ")
}

func TestTokens(t *testing.T) {
	for _, test := range []struct {
		dialect   Dialect
		sql, want string
	}{
		{Dialect{}, "a`b``c`'d''\\n\\%\\q'\"e\"||-", "W:a Q:b`c S:d'\n\\%q S:e Y:|| Y:-"},
		{Dialect{}, "x'4a' 0x141 B'01' 0b10 0xg 0X41", "H:J H:\x01A B:01 B:10 W:0xg W:0X41"},
		{Dialect{}, "1 1.5 .5 1e-3 1.e2 2fa t.1e2 t .5", "N:1 N:1.5 N:.5 N:1e-3 N:1.e2 W:2fa W:t Y:. W:1e2 W:t N:.5"},
		{Dialect{}, "a # b\nc -- d\ne --f /* ' */ g --", "W:a W:c W:e Y:- Y:- W:f W:g"},
		{Dialect{}, "/*!99999 a */ /*!100000 b*/ /*!400001*/ /*!12*/ */", "W:a W:b N:1 N:12 Y:* Y:/"},
		{Dialect{Version: 80402}, "/*!80402 a */ /*!80403 b */ /*!100000 c */ /*! d */", "W:a W:d"},
		{Dialect{Mode: ANSIQuotes}, `"a""\" 'b'`, `Q:a"\ S:b`},
		{Dialect{Mode: NoBackslashEscapes}, `'a\' b`, `S:a\ W:b`},
		{Dialect{Charset: "sjis"}, "'\x95\\' '\xb1\\''", "S:\x95\\ S:\xb1'"},
		{Dialect{Charset: "gbk"}, "`\x81`` \x81`", "Q:\x81` W:\x81`"},
	} {
		assert.Equal(t, test.want, describe(Tokens(test.sql, test.dialect)), test.sql)
	}
}

func TestFaults(t *testing.T) {
	for sql, want := range map[string]error{"'a": ErrOpenQuote, `'a\'`: ErrOpenQuote, "`a``": ErrOpenQuote, "/*/": ErrOpenComment, "x'g'": ErrWrongDigit, "b'2'": ErrWrongDigit} {
		token, err := New(sql, Dialect{}).Next()
		assert.ErrorIs(t, err, want, sql)
		assert.Equal(t, len(sql), token.End, sql)
	}
}

func TestPlainTextCostsNoAllocation(t *testing.T) {
	count := 0
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		l := Lexer{sql: "/* a */ ALTER /*!50100 TABLE */ `shop`.t ADD c DECIMAL(5,2) DEFAULT 1.5 COMMENT 'in euros'"}
		for token, _ := l.Next(); token.Kind != End; token, _ = l.Next() {
			count++
		}
	}))
	assert.Equal(t, 11*17, count)
}

func TestCursor(t *testing.T) {
	c := NewCursor("primary key (a, (b)) `KEY` 'secret'", Dialect{})
	assert.False(t, c.Sees("PRIMARY INDEX", "PRIM", "PRIMARYKEY"))
	assert.Equal(t, "PRIMARY KEY", c.OneOf("KEY", "PRIMARY KEY", "PRIMARY"))
	rewind := c.Mark()
	assert.Equal(t, "W:a Y:, Y:( W:b Y:)", describe(c.Group()))
	assert.False(t, c.Accept("KEY"), "a quoted name is no keyword")
	c.Take()
	c.Expect("KEY")
	assert.EqualError(t, c.Err, "the literal at byte 27 is not understood")
	assert.True(t, c.AtEnd())
	rewind()
	assert.True(t, c.Accept("( a"))
}

// FuzzLexer requires that tokens cover a text in order, and that a token and any quoted text read back as they were.
func FuzzLexer(f *testing.F) {
	for _, seed := range []string{"CREATE /*!50100 TABLE */ `a``b`.1c (d INT DEFAULT -1.5e3) # e", `_latin1'a\'' "b" x'4' 0b1 || /* c`, "'\x95\\' \x81`\x00"} {
		f.Add(seed, uint64(0), "", 0)
		f.Add(seed, ^uint64(0), "sjis", 50000)
	}
	f.Fuzz(func(t *testing.T, sql string, mode uint64, charset string, version int) {
		for l, done := New(sql, Dialect{mode, charset, version}), 0; ; {
			token, err := l.Scan()
			require.Empty(t, strings.TrimFunc(sql[done:token.Start], func(r rune) bool { return r <= ' ' }))
			if done = token.End; token.Kind == End {
				require.Len(t, sql, done)
				break
			}
			require.Greater(t, token.End, token.Start)
			if err == nil && (token.IsLiteral() || token.Kind == QuotedName) {
				again := Tokens(token.SQL(), Dialect{})
				require.Len(t, again, 1)
				require.Equal(t, token.Text, again[0].Text)
			}
		}
		require.Equal(t, sql, UnquoteName(QuoteName(sql)))
		quoted := Tokens(QuoteName(sql)+" "+string(AppendString(nil, sql)), Dialect{})
		require.Equal(t, "Q:"+sql+" S:"+sql, describe(quoted))
	})
}
