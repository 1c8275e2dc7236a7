package rules

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// existingRows keeps a job from resyncing a table that has rows.
const existingRows = "accept: [existing_rows]"

func (b bed) testEditedRules(t *testing.T) {
	s := b.scene(t, "edited", createUsers, fillUsers, "CREATE TABLE sums (id INT PRIMARY KEY, n INT)", "INSERT INTO sums VALUES (1, 1)",
		"CREATE TABLE blank (id INT PRIMARY KEY, pin INT)")
	const sums = "{table: '@.sums', columns: {n: n * 2}}"
	s.job(s.toCopy(), "rules: ["+sums+"]").run()
	s.edit(s.toCopy(), existingRows, "rules: ["+sums+", {table: '@.users', columns: {ssn: null}}]").stops("@.users has changed in `column ssn`", "changed_rules")
	s.stops("@.users has changed")
	s.edit(s.toCopy(), existingRows).stops("@.sums has changed in `column n`")

	// No row that is on the target changes with these.
	s.exec("CREATE TABLE later (id INT PRIMARY KEY)")
	s.edit(s.toCopy(), existingRows, "rules: [{table: '@.blank', columns: {pin: pin + 1}}, {table: '@.later', to: sooner}, {table: '@.users', columns: {ssn: ssn}}, "+sums+"]").run()

	require.NotContains(t, s.edit(s.toCopy(), "exclude: ['@.later']", "accept: [changed_rules]").run(), "resyncing")
	result := s.command("job", "check", s.Path, "--repair")
	require.Zero(t, result.ExitCode, result.Stdout+result.Stderr)
	s.edit(s.toCopy(), "exclude: ['@.later']").run()
	s.requireSame("TABLE @.sums")
}

func (b bed) testEditEndsStop(t *testing.T) {
	s := b.scene(t, "mended", "CREATE TABLE t (id INT PRIMARY KEY, n INT, m INT, ssn TEXT)", "INSERT INTO t VALUES (1, 1, 1, 'secret')")
	rule := func(columns string) string {
		return existingRows + "\nrules: [{table: '@.t', columns: {" + columns + "}}]"
	}
	s.job(s.toCopy(), rule("n: n * 2, ssn: null")).run()
	s.exec("INSERT INTO t VALUES (2, 2000000000, 1, 'secret')")
	s.stops("column n")
	s.edit(s.toCopy(), rule("n: n * 2, m: m * 2, ssn: null")).stops("has changed in `column m`")
	const capped = `n: "n > 1000000000 ? 0 : n * 2"`
	s.edit(s.toCopy(), rule(capped+", ssn: null")).run()
	require.Equal(t, "2,0", b.source.Value(t, "SELECT GROUP_CONCAT(n ORDER BY id) FROM mended_copy.t"))

	s.exec("ALTER TABLE t DROP ssn, ADD note INT")
	s.run()
	s.edit(s.toCopy(), rule(capped)).run()

	s.edit(s.toCopy(), rule(capped+", m: null")).stops("has changed in `column m`")
	b.source.Exec(t, "ALTER TABLE mended_copy.t DROP m")
	s.exec("INSERT INTO t VALUES (3, 3, 3, 3)")
	s.run()
	s.requireSame("SELECT id, note FROM @.t")
}

func (b bed) testMergedTableEnds(t *testing.T) {
	s := b.scene(t, "ending", "CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a", "CREATE TABLE c LIKE a", "CREATE TABLE d LIKE a",
		"INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (2)", "INSERT INTO c VALUES (3)")
	const merge = "rules: [{table: '@.*', to: whole}]"
	s.job(s.toCopy(), merge).run()
	s.exec("DROP TABLE a")
	require.Contains(t, s.run(), "ending.a is dropped")

	s.exec("DROP TABLE b")
	s.edit(s.toCopy(), merge, "accept: [kept_rows]").run()
	require.Equal(t, "2,3", b.source.Value(t, "SELECT GROUP_CONCAT(id ORDER BY id) FROM ending_copy.whole"))

	s.exec("DROP TABLE c, d")
	s.edit(s.toCopy(), merge).run()
	require.Empty(t, b.source.Query(t, "SHOW TABLES FROM ending_copy"))
}

func (b bed) testRefusedView(t *testing.T) {
	s := b.scene(t, "viewed", "CREATE TABLE t (id INT PRIMARY KEY) CHARSET latin1", "INSERT INTO t VALUES (1)", "CREATE DATABASE viewed_aside",
		"CREATE TABLE viewed_aside.u (id INT)", "SET NAMES utf8mb4 COLLATE utf8mb4_bin", "CREATE VIEW v AS SELECT id FROM viewed_aside.u", "CREATE VIEW w AS SELECT id FROM t")
	target := fmt.Sprintf("target: {url: %q}", b.folding.URL())
	s.job("mode: full", target).stops("view @.v", "missing_objects")
	s.stops("view @.v")
	b.folding.Exec(t, "CREATE DATABASE viewed_aside", "CREATE TABLE viewed_aside.u (id INT)")
	s.run()
	require.Equal(t, "1", b.folding.Value(t, "SELECT (SELECT COUNT(*) FROM viewed.v) + (SELECT COUNT(*) FROM viewed.w)"))

	b.folding.Exec(t, "DROP DATABASE viewed", "DROP DATABASE viewed_aside")
	s.job("mode: full", target, "accept: [missing_objects]").run()
}
