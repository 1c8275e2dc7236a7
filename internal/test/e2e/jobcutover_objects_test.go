package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// testObjects starts with accounts that have only the job's grants, and pastes what the one refusal says.
func (b checkBed) testObjects(t *testing.T) {
	b.fromURL = b.from.CreateAccount(t, testbed.Account{User: "mover", Password: "pw", Grants: []string{"job-source"}})
	b.toURL = b.to.CreateAccount(t, testbed.Account{User: "mover", Password: "pw", Grants: []string{"job-target"}})
	b.from.Exec(t, "CREATE DATABASE shop", "USE shop", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 2)",
		"CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n", "CREATE VIEW early AS SELECT twice(id) AS id FROM t", "CREATE VIEW unwanted AS SELECT 1",
		"CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 7", "SET time_zone = '+05:00'",
		"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM t", "CREATE EVENT paused ON SCHEDULE EVERY 1 DAY DISABLE DO DO 0")
	runner := b.plain(t, "objects", "shop")
	file := startRunner(t, runner)
	b.from.Exec(t, "USE shop", "CREATE VIEW late AS SELECT n FROM t", "INSERT INTO t VALUES (2, 0)")
	requireVerdict(t, 0, file)

	b.onBoth(t, "SET GLOBAL log_bin_trust_function_creators = 0")
	sourceHad := b.from.Executed(t)
	said := requireNoCutover(t, "to see events", file).Stderr
	require.Equal(t, sourceHad, b.from.Executed(t))
	for _, server := range []*testbed.MySQL{b.from, b.to} {
		require.Regexp(t, regexp.QuoteMeta(server.Addr)+" does not let .* log_bin_trust_function_creators = 1", said)
		grants := regexp.MustCompile("run on " + regexp.QuoteMeta(server.Addr) + ":((?:\n +GRANT .*;)+)").FindStringSubmatch(said)
		require.NotNil(t, grants, said)
		for _, grant := range regexp.MustCompile("GRANT .*;").FindAllString(grants[1], -1) {
			server.Exec(t, "SET sql_log_bin = 0", grant)
		}
	}
	b.onBoth(t, "SET GLOBAL log_bin_trust_function_creators = 1")

	// These have nothing to do with grants, and come in one message too.
	b.from.Exec(t, "USE shop", "CREATE TABLE _t_gho LIKE t", "CREATE TRIGGER pt_osc_shop_t_del AFTER DELETE ON t FOR EACH ROW DO 0",
		"CREATE DEFINER = nobody TRIGGER orphan AFTER UPDATE ON t FOR EACH ROW DO 0", "SET sql_log_bin = 0", "CREATE PROCEDURE stale() DO 2")
	b.to.Exec(t, "CREATE PROCEDURE shop.stale() DO 1")
	said = requireNoCutover(t, `"shop.unwnated" names no view`, file, "--leave-out", "shop.unwnated").Stderr
	for _, cause := range []string{"online schema change .* the table shop._t_gho", "online schema change .* the trigger shop.pt_osc_shop_t_del",
		"trigger shop.orphan .* definer `nobody`@`%` does not exist", "procedure shop.stale .* another definition"} {
		require.Regexp(t, cause, said)
	}
	require.NotContains(t, said, "GRANT")
	b.from.Exec(t, "USE shop", "DROP TABLE _t_gho", "DROP TRIGGER pt_osc_shop_t_del", "DROP TRIGGER orphan")
	b.to.Exec(t, "DROP PROCEDURE shop.stale", "DROP VIEW IF EXISTS shop.unwanted")

	result := requireCutOver(t, file, "--leave-out", "shop.unwanted")
	require.Equal(t, []string{"view shop.unwanted: --leave-out names it"}, result.LeftOut)
	b.requireSameObjects(t, "shop")
	const states = "SELECT GROUP_CONCAT(status ORDER BY event_name) FROM information_schema.events WHERE event_schema = 'shop'"
	require.Equal(t, "DISABLED,DISABLED", b.from.Value(t, states))
	require.Equal(t, "ENABLED,DISABLED", b.to.Value(t, states))
	b.requireSameRows(t, "SELECT * FROM shop.early, shop.late ORDER BY 1, 2")
	require.Empty(t, b.to.Query(t, "SHOW TABLES FROM shop LIKE 'unwanted'"))
}

// testFilteredLog restarts the source, and so comes last.
func (b checkBed) testFilteredLog(t *testing.T) {
	b.from.Exec(t, "CREATE DATABASE hidden", "CREATE TABLE hidden.t (id INT PRIMARY KEY)")
	runner := b.plain(t, "hidden", "hidden")
	runner.RunUntil(t, b.from.Executed(t))
	b.from.Options.Flags = append(b.from.Options.Flags, "--binlog-ignore-db=hidden", "--log-bin-trust-function-creators")
	b.from.Restart(t)
	said := requireNoCutover(t, "binlog-ignore-db=hidden", runner.Path).Stderr
	require.Contains(t, said, "cannot be cut over yet")
	b.from.Exec(t, "REVOKE REPLICATION CLIENT ON *.* FROM migrate@'127.0.0.1'")
	requireNoCutover(t, "GRANT REPLICATION CLIENT", runner.Path)
}

func (b checkBed) requireSameObjects(t *testing.T, schema string) {
	t.Helper()
	for _, query := range []string{
		"SELECT routine_name, definer, routine_definition FROM information_schema.routines WHERE routine_schema = '%s' ORDER BY 1",
		"SELECT table_name, definer, view_definition FROM information_schema.views WHERE table_schema = '%s' AND table_name != 'unwanted' ORDER BY 1",
		"SELECT trigger_name, definer, action_statement FROM information_schema.triggers WHERE trigger_schema = '%s' AND trigger_name NOT LIKE 'binraft%%' ORDER BY 1",
		"SELECT event_name, definer, time_zone, starts, event_definition FROM information_schema.events WHERE event_schema = '%s' ORDER BY 1",
	} {
		query = fmt.Sprintf(query, schema)
		require.NotEmpty(t, b.from.Query(t, query))
		b.requireSameRows(t, query)
	}
}

// testObjectsBesideRule has the manual's accounts carry every kind of object, with root as its definer.
func (b checkBed) testObjectsBesideRule(t *testing.T) {
	b.from.Exec(t, "CREATE DATABASE ruled", "USE ruled", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE people (id INT AUTO_INCREMENT PRIMARY KEY, ssn INT) AUTO_INCREMENT = 70",
		"CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 7", "CREATE TRIGGER spy AFTER INSERT ON t FOR EACH ROW UPDATE people SET ssn = 1",
		"CREATE FUNCTION unit() RETURNS INT RETURN 1", "CREATE VIEW v AS SELECT unit() + n FROM t", "CREATE EVENT e ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM t")
	file := b.file(t, "ruled", `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+"\ntables: [ruled.*]\nrules: [{table: ruled.people, columns: {ssn: null, id: id + 1000}}]")
	require.NotContains(t, requireNoCutover(t, "it names ruled.people", file).Stderr, "ruled.stamp")
	b.from.Exec(t, "DROP TRIGGER ruled.spy")
	require.Equal(t, []string{"function ruled.unit", "view ruled.v", "event ruled.e"}, requireCutOver(t, file).Created)
	b.requireSameObjects(t, "ruled")
	b.to.Exec(t, "INSERT INTO ruled.people VALUES ()")
	require.Equal(t, "1070", b.to.Value(t, "SELECT id FROM ruled.people"), "a computed id goes on after the source's counter")
}

// testLeftOutChange has a routine that was rewritten for the target, so that only the checkpoint can tell that it is out of date.
func (b checkBed) testLeftOutChange(t *testing.T) {
	b.from.Exec(t, "CREATE DATABASE `a.b:c`", "USE `a.b:c`", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE PROCEDURE p() UPDATE t SET n = 1")
	runner := b.job(t, "odd", `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+"\ntables: ['a?b:c.*']\nrules: [{table: 'a?b:c.t', columns: {m: n, n: null}}]")
	file := startRunner(t, runner)
	b.to.Exec(t, "CREATE PROCEDURE `a.b:c`.p() UPDATE t SET m = 1")
	b.from.Exec(t, "USE `a.b:c`", "DROP PROCEDURE p", "CREATE PROCEDURE p() UPDATE t SET n = 2")
	requireNoCutover(t, "older form", file)
}
