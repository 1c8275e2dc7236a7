package rules

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (b bed) testSchemaDefault(t *testing.T) {
	for _, name := range []string{"all", "full", "made"} {
		t.Run(name, func(t *testing.T) {
			s := b.scene(t, "default_"+name, "ALTER DATABASE COLLATE utf8mb4_unicode_ci", "CREATE TABLE a (id INT PRIMARY KEY) CHARSET latin1",
				"CREATE FUNCTION echo(word VARCHAR(9)) RETURNS INT DETERMINISTIC RETURN LENGTH(word)")
			mode, want := name, "utf8mb4_unicode_ci"
			if name == "made" {
				mode, want = "all", "latin1_swedish_ci"
				b.folding.Exec(t, "CREATE DATABASE default_made CHARSET latin1")
			}
			s.job("mode: "+mode, fmt.Sprintf("target: {url: %q}", b.folding.URL())).run()
			require.Equal(t, want, b.folding.Value(t, "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = '"+s.schema+"'"))
			require.Equal(t, "6", b.folding.Value(t, s.fill("SELECT @.echo(_utf8mb4 X'E8AEA2E58D95')")))
		})
	}
}

func (b bed) testFills(t *testing.T) {
	const (
		keyless = "CREATE TABLE t (a INT NOT NULL, b INT NOT NULL, at DATETIME DEFAULT '2030-07-01 12:00', KEY (a, b))"
		keyed   = "CREATE TABLE t (a INT PRIMARY KEY, b INT NOT NULL, at DATETIME DEFAULT '2030-07-01 12:00')"
		rows    = "INSERT INTO t (a, b) VALUES (3, 0), (1, 0), (2, 20)"
		counter = "ALTER TABLE t ADD id INT AUTO_INCREMENT UNIQUE FIRST"
	)
	for name, c := range map[string]struct {
		before, alter []string
		// cause is that of the resync which the job must need, and want what its target must then have.
		rule, cause, want string
	}{
		"keyless":  {before: []string{keyless, rows}, alter: []string{counter, "DELETE FROM t WHERE a = 3"}, cause: "are numbered in the order"},
		"zeros":    {before: []string{keyless, rows}, alter: []string{"ALTER TABLE t MODIFY b INT AUTO_INCREMENT UNIQUE"}, cause: "are numbered in the order"},
		"counted":  {before: []string{keyed, counter, rows}, alter: []string{"ALTER TABLE t DROP id, ADD n INT AUTO_INCREMENT UNIQUE"}, cause: "are numbered in the order"},
		"filtered": {before: []string{keyed, rows}, alter: []string{"ALTER TABLE t MODIFY at DATE"}, rule: `rules: [{table: '@.t', where: 'at > "2030-07-01 00"'}]`, cause: "column at", want: "TABLE @.t LIMIT 0"},
		"merged": {before: []string{keyed, rows, "CREATE TABLE u LIKE t"}, alter: []string{"ALTER TABLE u ADD born DATETIME(6) DEFAULT NOW(6)", "ALTER TABLE t ADD born DATETIME(6) DEFAULT NOW(6)"},
			rule: "rules: [{table: '@.*', to: t}]", cause: "the time of the statement"},
		"keyed":  {before: []string{keyed, rows}, alter: []string{counter, "DELETE FROM t WHERE a = 3"}},
		"empty":  {before: []string{keyless}, alter: []string{counter, rows}},
		"dumped": {before: []string{keyless, rows}, alter: []string{"ALTER TABLE t MODIFY a INT AUTO_INCREMENT"}},
		"locale": {before: []string{keyed, rows}, alter: []string{"SET lc_time_names = de_DE", "ALTER TABLE t ADD day TEXT DEFAULT (DAYNAME(at))"}},
		"zoned":  {before: []string{keyed, rows}, alter: []string{"SET time_zone = SYSTEM", "ALTER TABLE t MODIFY at TIMESTAMP NULL"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := b.scene(t, "fill_"+name, c.before...)
			s.job(c.rule, s.toCopy()).run()
			s.exec(c.alter...)
			said := s.run()
			require.Equal(t, c.cause != "", strings.Contains(said, "resyncing"), said)
			require.Contains(t, said, c.cause)
			require.ElementsMatch(t, b.source.Query(t, s.fill(cmp.Or(c.want, "TABLE @.t"))), b.source.Query(t, "TABLE "+s.schema+"_copy.t"))
		})
	}
	t.Run("in another zone", func(t *testing.T) {
		s := b.scene(t, "fill_summer", keyed+" CHARSET latin1", rows)
		s.job(fmt.Sprintf("target: {url: %q}", b.folding.URL())).run()
		s.exec("SET time_zone = SYSTEM", "ALTER TABLE t MODIFY at TIMESTAMP NULL")
		require.Contains(t, s.run(), "summer time")
		const instants = "SELECT a, UNIX_TIMESTAMP(at) FROM fill_summer.t ORDER BY a"
		require.Equal(t, b.source.Query(t, instants), b.folding.Query(t, instants))
	})
	t.Run("in messages", func(t *testing.T) {
		s := b.scene(t, "fill_messages", keyless, rows).job()
		s.run()
		s.exec(counter)
		require.Contains(t, s.run(), "no message would have them")
		require.Regexp(t, `(?s)"TRUNCATE".*"ALTER".*\{"id":"3","a":"2"`, s.sent())
	})
}

func (b bed) testKeywordColumn(t *testing.T) {
	s := b.scene(t, "keywords", "CREATE TABLE t (id INT PRIMARY KEY, `date` INT, `day` INT, at DATETIME, due DATETIME AS (at + INTERVAL 1 DAY), "+
		"KEY by_date ((CAST(at AS DATE))), CONSTRAINT recent CHECK (CAST(at AS DATE) > DATE '2000-01-01'), CONSTRAINT positive CHECK (date > 0))")
	s.job("rules: [{table: '@.t', columns: {date: null, day: null}}]", s.toCopy()).run()
	s.exec("ALTER TABLE t ADD CONSTRAINT early CHECK (CAST(at AS DATE) < '2100-01-01')")
	s.run()
	definition := b.source.Row(t, "SHOW CREATE TABLE keywords_copy.t")["Create Table"]
	for _, kept := range []string{"`due`", "`by_date`", "`recent`", "`early`"} {
		require.Contains(t, definition, kept)
	}
	require.NotContains(t, definition, "`positive`")
}
