package unattended

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// work is what a DBA does on the source once a job has copied the tables of the setup.
type work struct {
	name        string
	setup, then []string
	// tables is the job file's, if not the whole schema. equal names the tables that the targets must have in the end.
	tables, equal string
	// resyncs tells the targets on which the job must need one, or is "all".
	resyncs string
}

// testOrdinaryWork takes a job through work that is no reason for it to stop. targetsOf picks the kinds of target for a case.
func (b *bed) testOrdinaryWork(t *testing.T, targetsOf func(number int) []string) {
	for i, w := range []work{
		{name: "a counter is added", equal: "t", resyncs: "all",
			setup: []string{"CREATE TABLE t (a INT NOT NULL, b INT NOT NULL, KEY (a, b))", "INSERT INTO t VALUES (7, 1), (2, 2), (5, 3)"},
			then:  []string{"ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY FIRST", "DELETE FROM t WHERE a = 7"}},
		{name: "a partition is exchanged with a stranger", tables: "@.t", equal: "t", resyncs: "all",
			setup: []string{"CREATE TABLE t (day INT PRIMARY KEY) PARTITION BY RANGE (day) (PARTITION early VALUES LESS THAN (9), PARTITION late VALUES LESS THAN (99))",
				"CREATE TABLE x (day INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (50)", "INSERT INTO x VALUES (4)"},
			then: []string{"ALTER TABLE t EXCHANGE PARTITION early WITH TABLE x"}},
		{name: "a template is elsewhere", equal: "t u", resyncs: "all",
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE @aside.model (id INT PRIMARY KEY, name VARCHAR(9), KEY (name))"},
			then:  []string{"CREATE TABLE u LIKE @aside.model", "INSERT INTO u VALUES (1, 'one')", "ALTER TABLE u ADD n INT", "INSERT INTO u VALUES (2, 'two', 2)"}},
		{name: "a table is swapped in from another schema", tables: "@.t", equal: "t", resyncs: "all",
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY, gone INT)", "INSERT INTO t VALUES (1, 1)", "CREATE TABLE @aside.next (id INT PRIMARY KEY, n INT)", "INSERT INTO @aside.next VALUES (2, 2)"},
			then:  []string{"RENAME TABLE t TO @aside.last, @aside.next TO t", "INSERT INTO t VALUES (3, 3)"}},
		{name: "a statement writes the table", equal: "t", resyncs: "all",
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1), (2, 2)"},
			then:  []string{"SET binlog_format = STATEMENT", "UPDATE t SET n = n * 10", "DELETE FROM t WHERE id = 1"}},
		{name: "a statement only reads the table", tables: "@.t", equal: "t",
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE x (id INT PRIMARY KEY, n INT)"},
			then:  []string{"SET binlog_format = STATEMENT", "REPLACE INTO x SELECT 1, COUNT(*) FROM t", "SET binlog_format = ROW", "INSERT INTO t VALUES (1)"}},
		{name: "only MySQL knows the new values", equal: "t", resyncs: toPostgres,
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(5,2))", "INSERT INTO t VALUES (1, 1.25)"},
			then:  []string{"ALTER TABLE t MODIFY n DECIMAL(5,1), ADD gen INT AS (id * 2) STORED", "INSERT INTO t (id, n) VALUES (2, 2)"}},
		{name: "DDL is kept out of the log", equal: "t", resyncs: "all",
			setup: []string{"CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)"},
			then:  []string{"SET sql_log_bin = 0", "ALTER TABLE t ADD note VARCHAR(9) DEFAULT 'none' FIRST", "SET sql_log_bin = 1", "INSERT INTO t VALUES ('two', 2)"}},
	} {
		for _, target := range targetsOf(i) {
			t.Run(w.name+"/"+target, func(t *testing.T) {
				t.Parallel()
				w.run(b.scene(t, fmt.Sprint("work", i, target), []string{target}, w.setup...))
			})
		}
	}
}

func (w work) run(s *scene) {
	s.t.Helper()
	s.write(fmt.Sprintf("tables: [%q]", cmp.Or(w.tables, "@.*"))).follow()
	s.exec(w.then...)
	s.run()
	s.requireEqual(strings.Fields(w.equal))
	require.Equal(s.t, w.resyncs == "all" || w.resyncs == s.targets[0], strings.Contains(s.Log(), "resyncing"), s.Log())
}

func (b *bed) testKeepsNeeding(t *testing.T) {
	s := b.scene(t, "needy", []string{toMySQL}, "CREATE TABLE beat (id INT PRIMARY KEY, n INT)", "INSERT INTO beat VALUES (1, 0)")
	s.write("resync_limit: 2").follow()
	for n := 1; n <= 2; n++ {
		s.exec("SET binlog_format = STATEMENT", "UPDATE beat SET n = n + 1")
		s.AwaitLog(t, "the resync of needy.beat is complete", n)
	}
	s.exec("SET binlog_format = STATEMENT", "UPDATE beat SET n = n + 1")
	require.Equal(t, 1, s.Wait(t))
	for _, part := range []string{"needy.beat keeps needing one, 3 times", "binlog_format=ROW", "`exclude`"} {
		require.Contains(t, s.Log(), part)
	}
	s.write("resync_limit: 0").Fails(t, "resync_limit is 0", "`skip`")
	s.write().run()
	s.requireEqual([]string{"beat"})
}

// testWouldLose has the job stop before a resync takes away what only the target has.
func (b *bed) testWouldLose(t *testing.T) {
	s := b.scene(t, "precious", []string{toMySQL}, "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1)", "CREATE TABLE @aside.u (id INT PRIMARY KEY)")
	s.write().run()
	b.mysql.Exec(t, "ALTER TABLE precious.t ADD own INT DEFAULT 7", "INSERT INTO precious.t VALUES (9, 9, 9)", "CREATE TABLE precious.u (id INT PRIMARY KEY)", "INSERT INTO precious.u VALUES (5)")
	s.exec("SET binlog_format = STATEMENT", "UPDATE t SET n = 2", "RENAME TABLE @aside.u TO u")
	s.Fails(t, "precious.t needs a resync", "own")
	b.mysql.Exec(t, "ALTER TABLE precious.t DROP own")
	s.write("accept: [existing_rows]").Fails(t, "may have rows that the source lacks")
	require.Equal(t, "2", b.mysql.Value(t, "SELECT COUNT(*) FROM precious.t"))
	s.write().Fails(t, "precious.u", "which this job has not written")
	require.Equal(t, "5", b.mysql.Value(t, "SELECT id FROM precious.u"))
	b.mysql.Exec(t, "DELETE FROM precious.u")
	s.run()
	s.requireEqual([]string{"t", "u"})
}

// testParentLeaves has a cascading foreign key outlive the job's knowledge of its parent.
func (b *bed) testParentLeaves(t *testing.T) {
	for i, leave := range [][]string{
		{"RENAME TABLE p TO @aside.p", "DELETE FROM @aside.p WHERE id = 1"},
		{"RENAME TABLE p TO gone", "SET foreign_key_checks = 0", "DROP TABLE gone"},
	} {
		s := b.scene(t, fmt.Sprint("orphan", i), []string{toMySQL}, "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1), (2)",
			"CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)", "INSERT INTO c VALUES (1, 1), (2, 2)")
		s.write("tables: ['@.?']").follow()
		s.exec(append(leave, "ALTER TABLE c ADD n INT", "SET binlog_format = STATEMENT", "UPDATE c SET n = id")...)
		s.run()
		s.requireEqual([]string{"c"}, "p")
	}
}

// testConsumerCreates has a consumer run the CREATE of a table from a query, of one whose name another has left behind,
// of one that has a trigger before the job knows its definition, and of one like a table that awaits its resync.
func (b *bed) testConsumerCreates(t *testing.T) {
	s := b.scene(t, "selected", []string{toMessages}, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "CREATE TABLE @aside.model (id INT)", "CREATE TABLE x (id INT, n INT)")
	s.write("exclude: ['@.x']").run()
	s.exec("CREATE TABLE u (PRIMARY KEY (id)) SELECT id FROM t", "RENAME TABLE t TO @aside.t", "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (2)",
		"CREATE TABLE v LIKE @aside.model", "CREATE TRIGGER noop BEFORE INSERT ON v FOR EACH ROW SET NEW.id = NEW.id", "INSERT INTO v VALUES (3)",
		"RENAME TABLE u TO @aside.u, x TO u", "CREATE TRIGGER early BEFORE INSERT ON u FOR EACH ROW SET NEW.id = NEW.id", "ALTER TABLE u ADD late INT",
		"CREATE TABLE w LIKE u", "INSERT INTO w VALUES (4, 4, 4)")
	require.Contains(t, s.run(), "left out: the message of the trigger selected.noop")
	s.requireEqual([]string{"t", "u", "v", "w"})
	require.Equal(t, "u", s.consumer.server.Value(t, "SELECT event_object_table FROM information_schema.triggers WHERE trigger_name = 'early'"))
}

// testStaleKey has a child lose its foreign key in a rebuild, and its parent then change in a way that the key would forbid.
func (b *bed) testStaleKey(t *testing.T) {
	s := b.scene(t, "stale", []string{toMySQL}, "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1)",
		"CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id))", "INSERT INTO c VALUES (1, 1)")
	s.write("tables: ['@.?']").run()
	s.exec("SET binlog_format = STATEMENT", "UPDATE p SET id = id", "SET binlog_format = ROW",
		"CREATE TABLE fresh (id INT PRIMARY KEY, p INT)", "INSERT INTO fresh VALUES (2, 2)", "RENAME TABLE c TO old, fresh TO c", "DROP TABLE old",
		"ALTER TABLE p PARTITION BY HASH (id)")
	s.run()
	s.requireEqual([]string{"c", "p"})

	// Here the key follows its parent's old table to its end, and the name goes to a table that the key would not fit.
	s.exec("CREATE TABLE q (id INT PRIMARY KEY)", "CREATE TABLE d (q INT, r INT, FOREIGN KEY (q) REFERENCES q (id))",
		"CREATE TABLE _q_gho LIKE q", "RENAME TABLE q TO _q_del, _q_gho TO q", "SET foreign_key_checks = 0", "DROP TABLE _q_del, q")
	s.run()
	s.mysql.Exec(t, "SET foreign_key_checks = 0", "ALTER TABLE stale.d ADD CONSTRAINT own FOREIGN KEY (r) REFERENCES stale.q (code)")
	s.exec("CREATE TABLE q (id INT, code INT UNIQUE)")
	require.Contains(t, s.run(), "dropping foreign key d_ibfk_1 of stale.d")
	s.requireEqual([]string{"c", "d", "p", "q"})
	require.Equal(t, "own", s.mysql.Value(t, "SELECT GROUP_CONCAT(constraint_name) FROM information_schema.referential_constraints WHERE constraint_schema = 'stale' AND table_name = 'd'"))
}
