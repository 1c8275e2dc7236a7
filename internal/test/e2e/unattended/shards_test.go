package unattended

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// testShards reshards two schemas into two others while each of them is changed in turn: as two sources, and as two tables of one.
func (b *bed) testShards(t *testing.T) {
	for name, sources := range map[string]string{
		"several": "sources: [{url: '%[1]s/%[3]s_0', binlog: %[2]q}, {url: '%[1]s/%[3]s_1', binlog: %[2]q}]",
		"single":  "source: {url: %[1]q, binlog: %[2]q} # %[3]s",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := func(shard int, statements ...string) {
				b.source.Exec(t, append([]string{fmt.Sprintf("USE %s_%d", name, shard)}, statements...)...)
			}
			for shard := range 2 {
				b.source.Exec(t, fmt.Sprintf("CREATE DATABASE %s_%d", name, shard))
				on(shard, "CREATE TABLE t (id INT PRIMARY KEY, v INT, pin INT)", fmt.Sprintf("INSERT INTO t SELECT 2 * n + %d, n, 4711 FROM %s", shard, series(9)))
			}
			job := testbed.NewJob(t, "name: %[3]s\n"+sources+"\ntables: ['%[3]s_?.t']\nworkers: 1\ntarget: {shards: ['%[4]s/%[3]s_a', '%[4]s/%[3]s_b']}\n"+
				"rules: [{table: '*.t', shard_by: v %% 2, columns: {pin: null}}]", b.source.URL(), b.cluster.BinlogURL(), name, b.mysql.URL())
			// requireEqual returns what the job has logged since the last call.
			logged := 0
			requireEqual := func(columns string) (said string) {
				t.Helper()
				job.RunUntil(t, b.source.Executed(t))
				for shard, schema := range []string{"a", "b"} {
					require.Equal(t, b.source.Query(t, fmt.Sprintf("SELECT %s FROM (TABLE %s_0.t UNION ALL TABLE %[2]s_1.t) t WHERE v %% 2 = %d ORDER BY id", columns, name, shard)),
						b.mysql.Query(t, fmt.Sprintf("SELECT * FROM %s_%s.t ORDER BY id", name, schema)))
					require.Len(t, b.mysql.Query(t, fmt.Sprintf("SHOW TABLES FROM %s_%s", name, schema)), 1)
				}
				said, logged = job.Log()[logged:], len(job.Log())
				return said
			}
			scanned := func(count int) {
				job.Await(t, "the scans", func() error {
					on(0, "UPDATE t SET v = v WHERE FALSE", "DROP TABLE IF EXISTS nothing")
					if progress := b.mysql.Value(t, "SELECT body FROM binraft.documents WHERE name = 'progress' AND job = '"+name+"'"); strings.Count(progress, `"scanned":true`) < count {
						return fmt.Errorf("the checkpoint is %s", progress)
					}
					return nil
				})
			}
			const swap, drop = "RENAME TABLE t TO _t_del, _t_gho TO t", "DROP TABLE _t_del"
			requireEqual("id, v")

			job.Start(t)
			for shard := range 2 {
				on(shard, "CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD a INT DEFAULT 1", "INSERT INTO _t_gho (id, v, pin) TABLE t")
			}
			scanned(2)
			on(0, swap, drop, "UPDATE t SET v = v + 1, a = 5 WHERE id = 2")
			on(1, "UPDATE t SET v = v + 1 WHERE id = 3", "UPDATE _t_gho SET v = v + 1 WHERE id = 3", swap, drop)
			said := requireEqual("id, v, a")
			require.NotContains(t, said, "resyncing")

			// Only the second rebuild changes rows, and the job comes too late for both.
			for shard, rows := range []string{"TRUE", "id > 5"} {
				on(shard, "CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD b INT", "INSERT INTO _t_gho (id, v, pin, a) SELECT * FROM t WHERE "+rows, swap, drop)
			}
			require.Contains(t, requireEqual("id, v, a, b"), "resyncing")

			on(1, "SET binlog_format = STATEMENT", "UPDATE t SET v = v + 1")
			on(0, "ALTER TABLE t DROP a")
			on(1, "ALTER TABLE t DROP a")
			requireEqual("id, v, b")
			on(0, "CREATE TABLE next LIKE t", "INSERT INTO next VALUES (100, 1, 1, 1)", "RENAME TABLE t TO last, next TO t")
			requireEqual("id, v, b")

			// The two get a column in different ways, while the job runs.
			job.Start(t)
			on(1, "CREATE TABLE next LIKE t", "ALTER TABLE next ADD c INT", "INSERT INTO next SELECT *, id FROM t", "RENAME TABLE t TO last, next TO t")
			job.AwaitLog(t, "waits until all tables that merge", 1)
			on(0, "ALTER TABLE t ADD c INT")
			on(1, "UPDATE t SET c = c + 1")
			requireEqual("id, v, b, c")
			on(0, "ALTER TABLE t ADD d INT")
			on(1, "SET sql_log_bin = 0", "ALTER TABLE t ADD d INT", "SET sql_log_bin = 1", "UPDATE t SET d = id")
			requireEqual("id, v, b, c, d")
			on(0, "TRUNCATE t")
			requireEqual("id, v, b, c, d")
		})
	}
}

// testParentMoves keeps the children of a row that only goes to another shard.
func (b *bed) testParentMoves(t *testing.T) {
	s := b.scene(t, "moving", nil, "CREATE TABLE p (id INT PRIMARY KEY, k INT)", "CREATE TABLE c (id INT PRIMARY KEY, k INT, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)",
		"INSERT INTO p VALUES (1, 0), (2, 0)", "INSERT INTO c VALUES (1, 0, 1), (2, 0, 2)")
	job := testbed.NewJob(t, "name: moving\nsource: {url: %q, binlog: %q}\ntables: ['moving.*']\ntarget: {shards: ['%[3]s/moving_0', '%[3]s/moving_1']}\nrules: [{table: '*.*', shard_by: k}]",
		b.source.URL(), b.cluster.BinlogURL(), b.mysql.URL())
	job.RunUntil(t, b.source.Executed(t))
	s.exec("UPDATE p SET k = 1", "DELETE FROM p WHERE id = 2")
	job.RunUntil(t, b.source.Executed(t))
	require.Equal(t, b.source.Query(t, "TABLE moving.c"), b.mysql.Query(t, "TABLE moving_0.c"))
	require.Equal(t, b.source.Query(t, "TABLE moving.p"), b.mysql.Query(t, "TABLE moving_1.p"))
}
