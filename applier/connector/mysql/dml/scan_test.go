package dml

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// describe gives a body as "writes | reads | calls", without the schema s. A write has the letters of its events.
func describe(b Body) string {
	var words []string
	add := func(prefix string, name model.Name, suffix string) {
		words = append(words, prefix+strings.TrimPrefix(name.String(), "s.")+suffix)
	}
	for _, w := range b.Writes {
		events := ""
		for i, letter := range "IUD" {
			if w.Events&(Insert<<i) != 0 {
				events += string(letter)
			}
		}
		add(events+":", w.Table, strings.TrimSuffix("?"+w.Column, "?"))
	}
	words = append(words, "|")
	for _, name := range b.Reads {
		add("", name, "")
	}
	words = append(words, "|")
	for _, call := range b.Calls {
		add("", call.Routine, "")
	}
	if b.Opaque {
		return "opaque"
	}
	return strings.Join(words, " ")
}

var statements = map[string]string{
	"INSERT t SELECT 1 FROM u WINDOW a AS (), b AS ()":                                                                         "I:t | u |",
	"INSERT LOW_PRIORITY IGNORE o.t(a, b) VALUES (1, 'UPDATE u SET'), (NOW(), F (2))":                                          "I:o.t | | f",
	"INSERT INTO t PARTITION (p) SELECT * FROM u, w ON DUPLICATE KEY UPDATE a = 1, b = VALUES(b)":                              "I:t U:t | u w |",
	"REPLACE t SET a = REPLACE(INSERT(a, 1, 1, ''), @update, o.delete), b = (TABLE u)":                                         "ID:t | u |",
	"/*!50000 INSERT INTO t */ /* , u */ (SELECT EXTRACT(DAY FROM d) FROM DUAL) # FROM w":                                      "I:t | |",
	"INSERT t SELECT STRAIGHT_JOIN a, b FROM u x USE INDEX FOR JOIN (i), w IGNORE KEY FOR ORDER BY (j), y ORDER BY a, b":       "I:t | u w y |",
	"INSERT t SELECT 1 FROM u a, w b FOR UPDATE OF a, b":                                                                       "I:t | u w |",
	"INSERT t SELECT 1 FROM { OJ u LEFT JOIN w ON g(1) }, (SELECT 1 FROM y) d, JSON_TABLE(h(), '$' COLUMNS(a INT PATH '$')) j": "I:t | u w y | g h columns",
	"UPDATE t SET a = (SELECT 1 FROM u), b = 2 ORDER BY a, b":                                                                  "U:t | t u |",
	"UPDATE t u JOIN u AS t ON t.a = u.a SET u.a = 1":                                                                          "U:t | t u |",
	"UPDATE o.t, (t, u) SET s.t.a = 1, o.t.b = 2":                                                                              "U:t U:o.t | o.t t u |",
	"UPDATE t, (SELECT * FROM w) d, u SET a = IF(1, 2, 3), u.b = 1":                                                            "U:t?a U:u?a U:u | t w u |",
	"WITH t AS (SELECT * FROM t), c(a) AS (SELECT * FROM t) UPDATE u, c, t SET b = 1":                                          "U:u?b | t u |",
	"WITH RECURSIVE c AS (SELECT 1 UNION SELECT 1 FROM c) DELETE FROM t WHERE a IN (TABLE c)":                                  "D:t | |",
	"DELETE QUICK IGNORE FROM o.t AS x PARTITION (p) ORDER BY a, b LIMIT 1":                                                    "D:o.t | |",
	"DELETE a.*, o.u FROM t a STRAIGHT_JOIN o.u JOIN w USING (id)":                                                             "D:t D:o.u | t o.u w |",
	"DELETE FROM t USING u AS t, t AS u":                                                                                       "D:u | u t |",
	"LOAD XML LOCAL INFILE 'INTO' REPLACE INTO TABLE `t` (@a) SET b = f(@a)":                                                   "ID:t | | f",
	"SELECT `o`.`F`(1)":             "| | o.f",
	"DO now (), `concat`(1)":        "| | now concat",
	"CALL o.p":                      "| | o.p",
	"INSERT INTO t VALUES ('a":      "opaque",
	"INSERT INTO `\xff` SET a = 1":  "opaque",
	"INSERT INTO t VALUES ('\xff')": "I:t | |",
	"DO " + strings.Repeat("(", 2000) + strings.Repeat(")", 2000): "opaque",
}

func TestParse(t *testing.T) {
	for sql, want := range statements {
		assert.Equal(t, want, describe(Parse(sql, Syntax{Schema: "s"}).Body), sql)
	}
	assert.Equal(t, "U:o.t | o.t u |", describe(Parse(`UPDATE "O"."T" A, U SET a.b = '\'`,
		Syntax{Schema: "S", IgnoresCase: true, Dialect: sqllex.Dialect{Mode: sqllex.ANSIQuotes | sqllex.NoBackslashEscapes}}).Body))
	assert.Equal(t, "I:表 | u |", describe(Parse("INSERT \x95\x5c SELECT '\x95\x5c' FROM u", Syntax{Schema: "s", Dialect: sqllex.Dialect{Charset: "sjis"}}).Body))
	assert.False(t, Parse("WITH unused AS (SELECT * FROM t) DELETE FROM u", Syntax{Schema: "s"}).Opens)
}

func TestBodiesOfPrograms(t *testing.T) {
	var s Schema
	s.Define("trigger", "x", "CREATE DEFINER=a@trigger TRIGGER IF NOT EXISTS s.x BEFORE UPDATE ON t FOR EACH ROW FOLLOWS y BEGIN "+
		"DECLARE c CURSOR FOR SELECT a FROM u FOR UPDATE; DECLARE CONTINUE HANDLER FOR NOT FOUND DELETE FROM w; FETCH NEXT FROM c INTO a, b; "+
		"IF EXISTS (SELECT 1 FROM y) THEN UPDATE z SET a = CASE WHEN b THEN 1 END; ELSE CALL p(1); END IF; END", Syntax{Schema: "other"})
	assert.Equal(t, []any{"t", Update, "D:w U:z | u y z | p"}, []any{s.Triggers["x"].Table, s.Triggers["x"].Events, describe(s.Triggers["x"].Body)})

	s.Define("view", "v", "CREATE OR REPLACE VIEW o.v (a) AS (SELECT a FROM (t JOIN u) WHERE a IN (SELECT a FROM w)) WITH CHECK OPTION", Syntax{Schema: "s"})
	assert.Equal(t, "| t u w |", describe(s.Views["v"]))
	assert.Equal(t, []model.Name{{Schema: "s", Table: "t"}, {Schema: "s", Table: "u"}}, s.Views["v"].Outer)

	s.Define("function", "F", "", Syntax{})
	assert.True(t, s.Functions["f"].Opaque)
}

func FuzzParse(f *testing.F) {
	for sql := range statements {
		f.Add(sql, uint64(0))
	}
	f.Fuzz(func(t *testing.T, sql string, mode uint64) {
		syntax := Syntax{Schema: "s", Dialect: sqllex.Dialect{Mode: mode}}
		statement := Parse(sql, syntax)
		if first := newTokens(sql, syntax); first.next.Is("DELETE") && first.second.Is("FROM") && !strings.Contains(strings.ToUpper(sql), "USING") {
			require.True(t, statement.Opaque || len(statement.Writes) > 0)
		}
		// The same text is the body of all that it can reach, and a trace still ends.
		s := &Schema{Known: knownTable | KnownRoutines}
		s.Define("view", "u", "VIEW u "+sql, syntax)
		s.Define("function", "f", "FUNCTION f "+sql, syntax)
		s.Define("trigger", "x", "TRIGGER x AFTER INSERT ON t "+sql, syntax)
		_, err := json.Marshal(s)
		require.NoError(t, err)
		_, doubts := Trace(statement, Server{Programs: Programs{"s": s}, Fold: syntax.fold, ForeignKeys: true,
			Temporary: func(model.Name) bool { return false }, Accessed: func(string) bool { return true }})
		require.True(t, !statement.Opaque || len(doubts) > 0)
	})
}
