package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Every value that a rule withholds has the word secret in it.
const (
	createUsers = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20), ssn VARCHAR(20))"
	fillUsers   = "INSERT INTO users VALUES (1, 'ann', 'secret-1'), (9, 'secret-row', 'secret-9')"
	dropAndSift = "rules: [{table: '@.users', where: id < 9, columns: {ssn: null}}]"
	maskAndSift = `rules: [{table: '@.users', where: id < 9, columns: {ssn: '"***"'}}]`
)

func (b bed) testRuleFollows(t *testing.T) {
	s := b.scene(t, "follows", createUsers, fillUsers, "CREATE TABLE vault (id INT PRIMARY KEY, pin TEXT)", "INSERT INTO vault VALUES (1, 'secret-pin')",
		"CREATE TABLE _users_old LIKE users", "INSERT INTO _users_old SELECT * FROM users").job(dropAndSift, "exclude: ['@.vault']")
	s.run()
	s.exec("DROP TABLE _users_old",
		// As gh-ost does it, and as pt-online-schema-change does.
		"CREATE TABLE _users_gho LIKE users", "ALTER TABLE _users_gho ADD note INT", "INSERT INTO _users_gho SELECT *, 7 FROM users",
		"RENAME TABLE users TO _users_del, _users_gho TO users", "UPDATE _users_del SET name = CONCAT(name, '!')", "DROP TABLE _users_del",
		"CREATE TABLE _users_new (id INT PRIMARY KEY, name VARCHAR(20), ssn VARCHAR(20), note INT)", "INSERT INTO _users_new SELECT * FROM users",
		"CREATE TRIGGER copies AFTER INSERT ON users FOR EACH ROW REPLACE INTO _users_new (id, ssn) VALUES (NEW.id, NEW.ssn)",
		"RENAME TABLE users TO _users_old, _users_new TO users", "DROP TABLE _users_old",
		"CREATE TABLE _vault_gho LIKE vault", "INSERT INTO _vault_gho SELECT * FROM vault",
		// What changes only the dropped column is nobody's business.
		"ALTER TABLE users MODIFY ssn VARCHAR(30) DEFAULT 'secret-default'", "ALTER TABLE users ADD KEY (ssn)", "DROP INDEX ssn ON users",
		"CREATE TABLE archive LIKE users", "ALTER TABLE users RENAME TO members", "CREATE TABLE plain (id INT PRIMARY KEY, size INT)",
		"CREATE VIEW v AS SELECT id FROM members WHERE ssn = 'secret-view'")
	s.run()
	s.exec("INSERT INTO members VALUES (2, 'bob', 'secret-2', 0), (10, 'secret-row', NULL, 0)", "INSERT INTO archive SELECT * FROM members",
		"RENAME TABLE members TO people", "ALTER TABLE people ADD tail CHAR(9) AS (LEFT(ssn, 9)) STORED", "INSERT INTO plain VALUES (99, 5)")
	s.run()
	s.exec("INSERT INTO people (id, name, ssn) VALUES (3, 'cy', 'secret-3')")
	s.run()
	for _, withheld := range []string{"secret", "ssn", "vault", "_users_gho", "_users_del"} {
		require.NotContains(t, s.sent(), withheld)
	}
	for _, row := range []string{`"bob".*"table":"members"`, `"bob".*"table":"archive"`, `"cy".*"table":"people"`, `"ann","note":"7".*"table":"members"`, `"99".*"table":"plain"`} {
		require.Regexp(t, row, s.sent())
	}
}

func (b bed) testStopsBeforeLeak(t *testing.T) {
	const partitioned = " PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN MAXVALUE)"
	for name, c := range map[string]struct {
		rule, statement, then, says string
		before                      []string
	}{
		"selected": {dropAndSift, "CREATE TABLE report SELECT ssn AS x FROM users", "DO 0", "created from a SELECT", nil},
		"alike":    {dropAndSift, "CREATE TABLE twin (id INT, name TEXT, ssn TEXT)", "INSERT INTO twin SELECT * FROM users", "twin may get the rows", nil},
		"grown": {dropAndSift, "ALTER TABLE twin ADD ssn TEXT", "INSERT INTO twin SELECT * FROM users", "twin may get the rows",
			[]string{"CREATE TABLE twin (id INT, name TEXT)"}},
		"changed":  {maskAndSift, "ALTER TABLE users CHANGE ssn tax VARCHAR(20)", "UPDATE users SET name = 'x' WHERE id = 1", "column tax", nil},
		"replaced": {dropAndSift, "ALTER TABLE users RENAME COLUMN ssn TO tax, ADD ssn INT", "UPDATE users SET name = 'x' WHERE id = 1", "column tax", nil},
		"derived":  {dropAndSift, "ALTER TABLE users ADD tail TEXT DEFAULT (ssn)", "UPDATE users SET name = 'x' WHERE id = 1", "takes its default from ssn", nil},
		"exchanged": {"rules: [{table: '@.users', where: id < 9}]", "ALTER TABLE users EXCHANGE PARTITION p WITH TABLE stage", "DELETE FROM stage", "stage may get the rows",
			[]string{"CREATE TABLE stage LIKE users", "ALTER TABLE users" + partitioned, "UPDATE users SET ssn = NULL"}},
		"adopted": {dropAndSift + "\nexclude: ['@.built']", "RENAME TABLE built TO twin", "UPDATE twin SET name = 'x'", "twin may get the rows",
			[]string{"CREATE TABLE built SELECT * FROM users"}},
		"rebuilt": {maskAndSift + "\ntables: ['@.users']", "RENAME TABLE users TO gone, built TO users", "UPDATE users SET name = 'x' WHERE id = 1", "may now be tax",
			[]string{"CREATE TABLE built SELECT id, name, ssn AS tax FROM users"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := b.scene(t, "leak_"+name, append([]string{createUsers, fillUsers}, c.before...)...).job(c.rule)
			s.run()
			statement := b.source.Commit(t, "USE "+s.schema, c.statement)
			s.exec(c.then)
			s.stops(c.says)
			s.Add(t, fmt.Sprintf("skip: %q", statement))
			s.try()
			require.NotContains(t, s.sent(), "secret")
		})
	}
	t.Run("but a swap of tables with two rules is a resync", func(t *testing.T) {
		s := b.scene(t, "leak_swapped", createUsers, fillUsers, "CREATE TABLE staff LIKE users", "DELETE FROM users WHERE id = 9")
		s.job("rules: [{table: '@.users', columns: {ssn: null}}, {table: '@.staff', to: crew}]").run()
		s.exec("RENAME TABLE users TO spare, staff TO users, spare TO staff", "UPDATE staff SET name = 'x'")
		require.Contains(t, s.run(), "has another rule")
		require.Regexp(t, `"name":"x".*"table":"crew"`, s.sent())
		require.NotContains(t, s.sent(), "secret")
	})
	t.Run("until the job file decides", func(t *testing.T) {
		s := b.scene(t, "decided", createUsers, fillUsers).job("tables: ['@.*']", "target: {url: 'stdout:'}", "rules:", "  - {table: '@.users', columns: {ssn: null}}")
		s.run()
		s.exec("CREATE TABLE report SELECT 'public' AS x", "DROP TABLE report")
		s.stops("table: @.report")
		s.Add(t, "  - table: decided.report")
		result := s.try()
		require.Contains(t, result.Stdout, "public", result.Stderr)
	})
}

func (b bed) testEarlierName(t *testing.T) {
	s := b.scene(t, "earlier")
	start := b.source.Executed(t)
	s.exec("CREATE TABLE first (id INT PRIMARY KEY, name TEXT, ssn TEXT)", "INSERT INTO first VALUES (1, 'ann', 'secret')", "ALTER TABLE first RENAME TO users")
	s.job(dropAndSift, "mode: incremental", fmt.Sprintf("start_from: %q", start)).run()
	require.Contains(t, s.sent(), "ann")
	require.NotContains(t, s.sent(), "secret")

	s.exec("ALTER TABLE users RENAME COLUMN ssn TO tax")
	s.job(`rules: [{table: '@.users', columns: {tax: '"***"'}}]`, "mode: incremental", fmt.Sprintf("start_from: %q", start)).stops("was called ssn")
}

func (b bed) testDatabaseFollows(t *testing.T) {
	s := b.scene(t, "kept", createUsers, fillUsers)
	s.job(dropAndSift, s.toCopy()).run()
	s.exec("CREATE TABLE _users_gho LIKE users", "ALTER TABLE _users_gho ADD note INT", "INSERT INTO _users_gho SELECT *, 7 FROM users",
		"RENAME TABLE users TO _users_del, _users_gho TO users", "DROP TABLE _users_del", "ALTER TABLE users RENAME TO members", "INSERT INTO members VALUES (2, 'bob', 'secret', 8)")
	s.run()
	result := s.command("job", "check", s.Path, "--repair")
	require.Zero(t, result.ExitCode, result.Stdout+result.Stderr)
	require.Equal(t, b.source.Query(t, "SELECT id, name, note FROM kept.members WHERE id < 9"), b.source.Query(t, "TABLE kept_copy.members"))
}

func (b bed) testOtherTables(t *testing.T) {
	b.source.Exec(t, "CREATE DATABASE private_schema", "CREATE TABLE private_schema.t (id INT)")
	s := b.scene(t, "others", "CREATE TABLE pub (id INT PRIMARY KEY, n INT)", "CREATE TABLE private (id INT PRIMARY KEY)", "CREATE TABLE private2 LIKE private")
	s.job("tables: ['@.pub*']").run()
	start := b.source.Executed(t)
	s.exec("CREATE TRIGGER private_trigger BEFORE INSERT ON private FOR EACH ROW SET NEW.id = 1", "DROP TRIGGER private_trigger",
		"CREATE TRIGGER audits AFTER INSERT ON pub FOR EACH ROW INSERT INTO private VALUES (NEW.id)",
		"CREATE TRIGGER own BEFORE INSERT ON pub FOR EACH ROW SET NEW.n = 1", "DROP TRIGGER own",
		"CREATE VIEW private_view AS SELECT p.id FROM pub p, private_schema.t", "CREATE VIEW open_view AS SELECT p.id FROM pub p",
		"CREATE PROCEDURE dynamic() BEGIN PREPARE s FROM 'DELETE FROM private'; EXECUTE s; END",
		"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM private",
		"CREATE TABLE pub2 LIKE private", "CREATE TABLE pub3 (id INT, a INT REFERENCES private (id), FOREIGN KEY (id) REFERENCES private (id))",
		"ALTER TABLE pub ADD m INT, ADD CONSTRAINT to_private FOREIGN KEY (n) REFERENCES private (id)",
		"RENAME TABLE pub2 TO pub4, private2 TO private3, private_view TO private_view2", "DROP VIEW open_view, private_view2", "DROP TABLE pub, pub3, private", "DROP DATABASE others")
	s.run()
	tail := s.command("tail", "--binlog", b.cluster.BinlogURL(), "--tables", "others.pub*", "--start-from", start.String(), "--until", b.source.Executed(t).String())
	require.Zero(t, tail.ExitCode, tail.Stderr)
	for _, output := range []string{s.sent(), tail.Stdout} {
		require.NotContains(t, output, "private")
		for _, kept := range []string{"TRIGGER `?own`? BEFORE", "DROP TRIGGER .?own", "VIEW `open_view` AS", "DROP VIEW IF EXISTS `others`.`open_view`",
			"ADD m INT, ADD KEY", "CREATE TABLE `others`.`pub2`", "RENAME TABLE `others`.`pub2` TO `others`.`pub4`", "DROP TABLE `others`.`pub`"} {
			require.Regexp(t, kept, output)
		}
	}
	require.NotContains(t, s.sent(), "DROP DATABASE")
}

func (b bed) testRejectsWithhold(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects")
	s := b.scene(t, "rejected", "CREATE TABLE users (ssn VARCHAR(20) PRIMARY KEY, name TEXT, pin TEXT)",
		"INSERT INTO users VALUES ('secret-1', 'ann', 'secret-pin'), ('secret-2', 'ann', 'secret-pin')")
	s.job("rules: [{table: '@.users', columns: {pin: null, ssn: {value: upper(ssn), type: int}}}]", "error_limit: 3", "reject_file: "+path).run()
	s.exec("INSERT INTO users VALUES ('secret-3', 'bob', 'secret-pin'), ('secret-4', 'cy', 'secret-pin')")
	result := s.try()
	require.Contains(t, result.Stderr, "raise error_limit from 3")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Regexp(t, `(?s)"ann".*"ann".*"bob"`, string(kept))
	require.NotContains(t, strings.ToLower(string(kept)+result.Stderr+result.Stdout), "secret")
}
