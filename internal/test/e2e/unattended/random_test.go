package unattended

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// testRandom runs a seed's random DDL and DML against a native replica and a job that is killed now and then.
// UNATTENDED_SEED=17 runs that seed alone.
func (b *bed) testRandom(t *testing.T, first, last int) {
	if only := os.Getenv("UNATTENDED_SEED"); only != "" {
		_, err := fmt.Sscan(only, &first)
		require.NoError(t, err)
		last = first
	}
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"}})
	// Earlier tests have run DDL that is not in the log.
	replica.Exec(t, fmt.Sprintf("SET GLOBAL gtid_purged = '+%s'", b.source.Executed(t)))
	replica.ReplicateFromMySQL(t, b.source)
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			b.runSeed(t, replica, seed)
		})
	}
}

// workload is the state of one seed. Its tables are t0 to t3, which the job selects, and x0 and x1, which it may not.
type workload struct {
	*scene
	random *rand.Rand
	// cascades tells that the job has no target which would rightly refuse a cascading foreign key.
	cascades bool
	done     []string
}

func (b *bed) runSeed(t *testing.T, replica *testbed.MySQL, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 16))
	targets := [][]string{{toMySQL}, {toMySQL}, {toPostgres}, {toMessages}, {toMySQL, toPostgres, toMessages}}[seed%5]
	w := &workload{scene: b.scene(t, fmt.Sprint("seed", seed), targets), random: random, cascades: !slices.Contains(targets, toMessages)}
	for _, table := range []string{"t0", "t1", "t2", "x0", "@aside.x0"} {
		w.exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, v INT, w VARCHAR(20))", table), w.insert(table, 12))
	}
	lines := []string{"resync_limit: 1000", "consistency: " + w.pick("transaction", "row"), "exclude: ['@.x*']"}
	if random.IntN(2) == 0 {
		lines[2] = "tables: ['@.t?']"
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay it with UNATTENDED_SEED=%d. The job has %q, and the source has run:\n%s", seed, lines, strings.Join(w.done, "\n"))
		}
	})
	w.write(lines...).follow()
	for range 30 {
		w.step()
		switch n := random.IntN(16); {
		case n > 1:
		case w.Running():
			w.Kill()
			if n == 0 {
				w.Start(t)
			}
		default:
			require.Less(t, w.Wait(t), 0, "the job has stopped by itself")
			w.Start(t)
		}
	}
	w.run()

	// The replica shows that the workload is one that MySQL itself can follow.
	replica.WaitFor(t, w.source.Executed(t))
	all := w.columns(w.source)
	tables := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(name string) bool { return name[0] != 't' })
	require.Equal(t, all, w.columns(replica))
	w.requireEqual(tables, w.renamedOut()...)
	require.NotContains(t, w.Log(), "level=error")
	require.Zero(t, w.command("job", "reset", w.Path).ExitCode)
	w.source.Exec(t, "SET foreign_key_checks = 0", "DROP DATABASE "+w.schema, "DROP DATABASE "+w.schema+"_aside")
}

// renamedOut returns the tables that have left the job by a rename, and so may have stayed on the targets.
func (w *workload) renamedOut() (tables []string) {
	for _, statement := range w.done {
		words := strings.Fields(strings.ReplaceAll(statement, ",", ""))
		for i := 2; strings.HasPrefix(statement, "RENAME") && i+2 < len(words); i += 3 {
			if words[i][0] == 't' && words[i+2][0] != 't' {
				tables = append(tables, words[i])
			}
		}
	}
	return tables
}

func (w *workload) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *workload) insert(table string, rows int) string {
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, %d, '%s')", w.random.IntN(40), w.random.IntN(40), w.pick("a", "é", "", "300", "it''s"))
	}
	return "REPLACE INTO " + table + " (id, v, w) VALUES " + strings.Join(values, ", ")
}

// step runs one script. The source refuses many a statement, such as one on a table that is gone, and the script then ends there.
func (w *workload) step() {
	scripts := [][]string{rowScripts, rowScripts, alterScripts, alterScripts, tableScripts, tableScripts, rebuildScripts, statementScripts}[w.random.IntN(8)]
	if w.cascades && w.random.IntN(12) == 0 {
		scripts = cascadeScripts
	}
	table := w.pick("t0", "t1", "t2", "t3")
	script := strings.NewReplacer("$T", table, "$U", w.pick("t0", "t1", "t2", "t3"), "$X", w.pick("x0", "x1", "@aside.x0", "@aside.x1"),
		"$C", w.pick("c0", "c1"), "$N", fmt.Sprint(w.random.IntN(40)), "$FILL", w.insert(table, 3)).Replace(w.pick(scripts...))
	conn := w.source.Connect(w.t)
	defer conn.Close()
	for _, statement := range w.inSchema(strings.Split(script, "; ")) {
		if _, err := conn.Execute(statement); err != nil {
			require.NotZero(w.t, testbed.ErrorCode(err), err)
			break
		} else if !strings.HasPrefix(statement, "USE") {
			w.done = append(w.done, statement)
		}
	}
	// A tool that fails cleans up after itself.
	if strings.Contains(script, "_gho") || strings.Contains(script, "_new") {
		cleanup := fmt.Sprintf("DROP TABLE IF EXISTS _%[1]s_gho, _%[1]s_del, _%[1]s_new, _%[1]s_old", table)
		w.exec("SET foreign_key_checks = 0", "DROP TRIGGER IF EXISTS osc_"+table, cleanup)
		w.done = append(w.done, cleanup)
	}
}

// In a script, $T and $U are tables of the job, $X is one outside it, $C a column, $N a number, and $FILL puts rows into $T.
var (
	rowScripts = []string{
		"$FILL",
		"BEGIN; $FILL; UPDATE $U SET v = v + 1 WHERE id < $N; DELETE FROM $T WHERE id % 7 = $N % 7; COMMIT",
		"UPDATE $T SET id = id + 40 WHERE id = $N",
		"UPDATE $T SET w = CONCAT('w', id) WHERE v > $N",
		"DELETE FROM $T WHERE v < $N DIV 4",
		"BEGIN; $FILL; SAVEPOINT s; DELETE FROM $U; ROLLBACK TO s; COMMIT",
		"SET binlog_row_image = MINIMAL; DELETE FROM $X WHERE id = $N",
	}
	alterScripts = []string{
		"ALTER TABLE $T ADD $C INT DEFAULT $N FIRST; $FILL",
		"ALTER TABLE $T ADD $C VARCHAR(9) NOT NULL DEFAULT 'é$N'",
		"ALTER TABLE $T ADD $C INT DEFAULT (id * $N)",
		"ALTER TABLE $T ADD gen$C INT AS (v + $N) STORED; $FILL",
		"ALTER TABLE $T ADD $C INT AUTO_INCREMENT UNIQUE; DELETE FROM $T WHERE $C = 2; $FILL",
		"ALTER TABLE $T DROP $C",
		"ALTER TABLE $T RENAME COLUMN c0 TO c1",
		"ALTER TABLE $T MODIFY v BIGINT",
		"SET sql_mode = ''; ALTER TABLE $T MODIFY w VARCHAR(1); ALTER TABLE $T MODIFY w VARCHAR(20)",
		"ALTER TABLE $T CONVERT TO CHARACTER SET latin1; $FILL",
		"ALTER TABLE $T ADD INDEX (v)",
		"ALTER TABLE $T DROP INDEX v",
		"ALTER TABLE $T DROP PRIMARY KEY; $FILL; UPDATE $T SET v = 0 WHERE id = $N",
		"ALTER TABLE $T ADD PRIMARY KEY (id)",
		"ALTER TABLE $T PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (9), PARTITION high VALUES LESS THAN MAXVALUE); ALTER TABLE $T TRUNCATE PARTITION low",
	}
	tableScripts = []string{
		"CREATE TABLE $T (id INT NOT NULL, v INT, w VARCHAR(20)); $FILL",
		"CREATE TABLE $T LIKE $U; $FILL",
		"CREATE TABLE $T LIKE $X; $FILL",
		"CREATE TABLE $T (PRIMARY KEY (id)) SELECT id, v, w FROM $X",
		"CREATE TABLE $X LIKE $T; INSERT INTO $X (id, v, w) SELECT id, $N, w FROM $T",
		"DROP TABLE $T",
		"TRUNCATE $T; $FILL",
		"RENAME TABLE $T TO $U",
		"RENAME TABLE $T TO spare, $U TO $T, spare TO $U; $FILL",
		"RENAME TABLE $T TO $X",
		"RENAME TABLE $X TO $T; $FILL",
		"RENAME TABLE $T TO @aside.spare, $X TO $T, @aside.spare TO $X; $FILL",
		"DROP TABLE IF EXISTS $X; CREATE TABLE $X LIKE $T; INSERT INTO $X (id, v, w) VALUES ($N, 1, 'new'); ALTER TABLE $T PARTITION BY HASH (id) PARTITIONS 1; " +
			"ALTER TABLE $T EXCHANGE PARTITION p0 WITH TABLE $X; ALTER TABLE $T REMOVE PARTITIONING",
	}
	rebuildScripts = []string{
		"CREATE TABLE _$T_gho LIKE $T; ALTER TABLE _$T_gho ADD n$N INT DEFAULT 7; INSERT INTO _$T_gho (id, v, w) SELECT id, v, w FROM $T; " +
			"RENAME TABLE $T TO _$T_del, _$T_gho TO $T; $FILL",
		"CREATE TABLE _$T_gho LIKE $T; INSERT INTO _$T_gho (id, v, w) SELECT id, v + 1, w FROM $T WHERE id > $N; RENAME TABLE $T TO _$T_del, _$T_gho TO $T",
		"CREATE TABLE _$T_gho LIKE $T; ALTER TABLE _$T_gho MODIFY w TEXT; INSERT INTO _$T_gho (id, v, w) SELECT id, v, w FROM $T; " +
			"RENAME TABLE $T TO _$T_del; RENAME TABLE _$T_gho TO $T; $FILL",
		"CREATE TABLE _$T_new LIKE $T; ALTER TABLE _$T_new ADD KEY k$N (v); " +
			"CREATE TRIGGER osc_$T AFTER INSERT ON $T FOR EACH ROW REPLACE INTO _$T_new (id, v, w) VALUES (NEW.id, NEW.v, NEW.w); " +
			"$FILL; INSERT IGNORE INTO _$T_new (id, v, w) SELECT id, v, w FROM $T; RENAME TABLE $T TO _$T_old, _$T_new TO $T",
	}
	statementScripts = []string{
		"SET binlog_format = STATEMENT; UPDATE $T SET v = v + 2 WHERE id > $N",
		"SET binlog_format = STATEMENT; DELETE $T FROM $T JOIN $X USING (id) WHERE $T.v < $N",
		"SET binlog_format = STATEMENT; REPLACE INTO $X (id, v, w) SELECT 0, COUNT(*), 'sum' FROM $T",
		"SET binlog_format = MIXED; BEGIN; UPDATE $X SET v = $N; UPDATE $T SET v = LENGTH(UUID()) WHERE id < $N; COMMIT",
	}
	cascadeScripts = []string{
		"DELETE FROM $T WHERE v NOT IN (SELECT id FROM (SELECT id FROM $U) ids); ALTER TABLE $T ADD FOREIGN KEY (v) REFERENCES $U (id) ON DELETE CASCADE ON UPDATE CASCADE; " +
			"DELETE FROM $U WHERE id < $N DIV 2; UPDATE $U SET id = id + 100 WHERE id > $N",
	}
)
