//go:build chaos && linux

package migration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"binraft/internal/test/testbed"

	"github.com/stretchr/testify/require"
)

// MIGRATION_SEEDS=N runs the seeds from 1 to N.
func TestRepeatCascadesWithKills(t *testing.T) {
	b := startCascadeBed(t)
	last, _ := strconv.Atoi(os.Getenv("MIGRATION_SEEDS"))
	for seed := 1; seed <= max(last, 3); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			schema, random := fmt.Sprint("churn", seed), rand.New(rand.NewPCG(uint64(seed), 99))
			// A kill between the commits of two shards costs a resync.
			job, _ := b.shopJob(t, schema, "resync_limit: 100\n"+[]string{
				fmt.Sprintf("consistency: row\nexclude: [%s.visits]\ncheckpoint: %q", schema, "file://"+filepath.Join(t.TempDir(), "state")),
				"consistency: transaction", "consistency: row"}[seed%3])
			writes := startLoad(t, b.source, uint64(seed), 15*time.Millisecond, churn(schema), churn(schema))
			for _, phase := range []string{"tables to copy", "following the log", "following the log", "following the log", "following the log"} {
				times := strings.Count(job.Log(), phase)
				job.Start(t)
				job.AwaitLog(t, phase, times+1)
				writes.WaitForMore(t, 1+random.IntN(60))
				require.True(t, job.Running(), "the job ended")
				job.Kill()
			}
			writes.Stop()
			b.catchUp(t, job)
			t.Logf("resyncs after a kill: %d", strings.Count(job.Log(), "when the job ended"))
		})
	}
}

func TestRepeatACascadeOfAMillionRows(t *testing.T) {
	b := startCascadeBed(t)
	b.source.Exec(t, "CREATE DATABASE huge", "USE huge", "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1), (2)",
		"CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)",
		"INSERT INTO c SELECT n, 1 + (n = 0) FROM "+numbers(50_000))
	for from := 50_000; from < 1_000_000; from += 50_000 {
		b.source.Exec(t, fmt.Sprintf("INSERT INTO huge.c SELECT id + %d, 1 FROM huge.c WHERE id < 50000", from))
	}
	pg := b.pg.NewDatabase(t, "huge")
	job := b.cascadeJob(t, "huge", "huge.*", fmt.Sprintf("target: {url: %q}", pg.URL()))
	job.RunUntil(t, b.source.Executed(t))
	b.source.Exec(t, "DELETE FROM huge.p WHERE id = 1")
	t.Setenv("GOMEMLIMIT", "64MiB") // so that garbage does not count
	job.Start(t)
	job.Await(t, "the cascade", func() error {
		if count := pg.Value(t, "SELECT count(*) FROM huge.p"); count != "1" {
			return fmt.Errorf("%s parents", count)
		}
		return nil
	})
	require.Equal(t, "0|2", pg.Value(t, "TABLE huge.c"))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", job.PID()))
	require.NoError(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	t.Logf("peak memory: %d MB", kilobytes>>10)
	require.Less(t, kilobytes>>10, 128)
}

func TestRepeatCascadesInOtherJobs(t *testing.T) {
	t.Parallel()
	b := startCascadeBed(t)
	for name, test := range map[string]func(*testing.T, *cascadeBed){
		"parents outside the job": testOutsideParents, "merged tables": testMergedCascades,
		"keys of the target's own": testOwnForeignKeys, "what cannot be known": testUnknownCascades,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

// The parents are filtered, excluded and in another schema. One cascade is too large for memory, and the images are thin.
func testOutsideParents(t *testing.T, b *cascadeBed) {
	b.source.Exec(t, split(strings.NewReplacer("$C", bothCascade, "$20", numbers(20), "$many", numbers(12000)).Replace(`
CREATE DATABASE outside;
CREATE DATABASE outside_lists;
USE outside;
CREATE TABLE outside_lists.far (id INT PRIMARY KEY);
CREATE TABLE excluded (id INT PRIMARY KEY);
CREATE TABLE filtered (id INT PRIMARY KEY);
CREATE TABLE coded (id INT PRIMARY KEY, code INT UNIQUE);
CREATE TABLE c (id INT PRIMARY KEY, a INT, b INT, c INT, d INT, FOREIGN KEY (a) REFERENCES outside_lists.far (id) $C, FOREIGN KEY (b) REFERENCES excluded (id) $C, FOREIGN KEY (c) REFERENCES filtered (id) $C, FOREIGN KEY (d) REFERENCES coded (code) $C);
INSERT INTO outside_lists.far SELECT n FROM $20;
INSERT INTO excluded SELECT n FROM $20;
INSERT INTO filtered SELECT n FROM $20;
INSERT INTO coded SELECT n + 100, n FROM $20;
INSERT INTO c SELECT n, IF(n < 500, n % 19, 19), n % 17, n % 13, n % 11 FROM $many`))...)
	job := b.cascadeJob(t, "outside", "outside.*", fmt.Sprintf("exclude: [outside.excluded]\ntargets: [{url: %q}, {url: %q}]\nrules: [{table: outside.filtered, where: id > 5}]",
		b.writer(t, "outside%"), b.pg.NewDatabase(t, "outside").URL()))
	b.replay(t, job, split(`
USE outside;
BEGIN;
UPDATE outside_lists.far SET id = 50 WHERE id = 19;
DELETE FROM outside_lists.far WHERE id IN (1, 50);
COMMIT;
ALTER TABLE outside_lists.far ADD note INT FIRST;
DELETE FROM outside_lists.far WHERE id = 2;
RENAME TABLE excluded TO outside_lists.moved;
UPDATE outside_lists.moved SET id = 60 WHERE id = 3;
DELETE FROM filtered WHERE id IN (4, 7);
SET binlog_row_image = MINIMAL;
UPDATE c SET d = 5 WHERE id < 30;
DELETE FROM coded WHERE id = 105;
UPDATE coded SET code = 70 WHERE id = 106;
DELETE FROM outside_lists.moved WHERE id = 8;
SET binlog_row_image = FULL`)...)
	require.Equal(t, "0", b.target.Value(t, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = 'outside_lists' OR table_name = 'excluded'"))

	// A table that is added to the job brings a parent in yet another schema.
	b.source.Exec(t, "CREATE DATABASE outside_more", "CREATE DATABASE outside_far", "CREATE TABLE outside_far.p (id INT PRIMARY KEY)", "INSERT INTO outside_far.p VALUES (1), (2)",
		"CREATE TABLE outside_more.d (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES outside_far.p (id) "+bothCascade+")", "INSERT INTO outside_more.d VALUES (1), (2)")
	job.RunUntil(t, b.source.Executed(t))
	job.Remove(t, "tables: [outside.*]")
	job.Add(t, "tables: [outside.*, outside_more.d]")
	b.replay(t, job, "DELETE FROM outside_far.p WHERE id = 1")
}

func testMergedCascades(t *testing.T, b *cascadeBed) {
	for i := range 2 {
		b.source.Exec(t, split(strings.NewReplacer("$i", fmt.Sprint(i), "$C", bothCascade, "$20", numbers(20)).Replace(`
CREATE DATABASE merged$i;
USE merged$i;
CREATE TABLE kinds (id INT PRIMARY KEY);
CREATE TABLE orders (id INT PRIMARY KEY, user INT);
CREATE TABLE items (id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders (id) $C);
CREATE TABLE things (id INT PRIMARY KEY, kind INT, FOREIGN KEY (kind) REFERENCES kinds (id) $C);
INSERT INTO kinds SELECT n FROM $20;
INSERT INTO orders SELECT 2 * n + $i, n DIV 2 FROM $20;
INSERT INTO items SELECT id, id FROM orders;
INSERT INTO things SELECT 2 * n + $i, n FROM $20`))...)
	}
	shards := fmt.Sprintf("target: {shards: ['%s/merged_a', '%[1]s/merged_b']}\n", b.writer(t, "merged_%"))
	const tables, rules = "'merged*.orders', 'merged*.items', 'merged*.things'", "  - {table: 'merged*.orders', shard_by: user}\n  - {table: 'merged*.*', shard_by: id}"
	b.cascadeJob(t, "merged", tables, shards+"rules:\n"+rules).Fails(t, "merged0.things", "nothing tells its rows", "9.6")
	b.replay(t, b.cascadeJob(t, "merged", tables, shards+"rules:\n  - {table: merged0.things, shard_by: id, columns: {origin: '0'}}\n"+
		"  - {table: merged1.things, shard_by: id, columns: {origin: '1'}}\n"+rules),
		"DELETE FROM merged0.kinds WHERE id < 3", "UPDATE merged1.kinds SET id = 77 WHERE id = 5", "DELETE FROM merged1.orders WHERE id < 9",
		"UPDATE merged0.orders SET id = 1 WHERE id = 2", "DELETE FROM merged0.orders WHERE id = 1")
	require.Equal(t, "37", b.target.Value(t, "SELECT (SELECT COUNT(*) FROM merged_a.things) + (SELECT COUNT(*) FROM merged_b.things)"))
}

// A DBA has taken a foreign key from MySQL's tables, and has given one to PostgreSQL's.
func testOwnForeignKeys(t *testing.T, b *cascadeBed) {
	b.source.Exec(t, "CREATE DATABASE own", "USE own", "CREATE TABLE a (id INT PRIMARY KEY)", "INSERT INTO a SELECT n FROM "+numbers(9),
		"CREATE TABLE b (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) "+bothCascade+")", "INSERT INTO b SELECT id FROM a",
		"CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES b (id) "+bothCascade+")", "INSERT INTO c SELECT id FROM a")
	pg := b.pg.NewDatabase(t, "own")
	job := b.cascadeJob(t, "own", "own.*", fmt.Sprintf("targets: [{url: %q}, {url: %q}]", b.writer(t, "own"), pg.URL()))
	job.RunUntil(t, b.source.Executed(t))
	pg.Exec(t, "ALTER TABLE own.b ADD FOREIGN KEY (id) REFERENCES own.a "+bothCascade, "ALTER TABLE own.c ADD CONSTRAINT last FOREIGN KEY (id) REFERENCES own.b "+bothCascade)
	b.source.Exec(t, "DELETE FROM own.a WHERE id = 1", "UPDATE own.a SET id = 20 WHERE id = 2", "DELETE FROM own.b WHERE id = 4", "SET foreign_key_checks = 0", "DELETE FROM own.a WHERE id = 4", "SET foreign_key_checks = 1")
	b.catchUp(t, job)
	require.NotContains(t, job.Log(), "left alone")
	b.source.Exec(t, "SET foreign_key_checks = 0", "REPLACE INTO own.a VALUES (5)", "SET foreign_key_checks = 1")
	b.catchUp(t, job)
	require.Contains(t, job.Log(), "left alone", "PostgreSQL's keys cannot be turned off")
	pg.Exec(t, "ALTER TABLE own.c DROP CONSTRAINT last")
	b.target.Exec(t, "ALTER TABLE own.c DROP FOREIGN KEY c_ibfk_1")
	b.replay(t, job, "DELETE FROM own.a WHERE id IN (3, 20)")
}

func testUnknownCascades(t *testing.T, b *cascadeBed) {
	b.source.Exec(t, "CREATE DATABASE torn", "USE torn", "CREATE TABLE a (id INT PRIMARY KEY)", "INSERT INTO a SELECT n FROM "+numbers(9),
		"CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)", "INSERT INTO b SELECT id, id FROM a",
		"CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) "+bothCascade+")", "INSERT INTO c SELECT id + 1, id FROM b")
	job := b.cascadeJob(t, "torn", "torn.*", fmt.Sprintf("target: {shards: ['%s/torn_0', '%[1]s/torn_1']}\n", b.writer(t, "torn_%"))+
		"rules: [{table: torn.c, shard_by: id, where: b < 7}, {table: torn.*, shard_by: id}]")
	job.RunUntil(t, b.source.Executed(t))

	// Shard 0 commits the end of b's row, whose key shard 1 needs to find its own.
	blocker := b.target.Connect(t)
	testbed.Query(t, blocker, "BEGIN")
	testbed.Query(t, blocker, "SELECT * FROM torn_1.c WHERE id = 3 FOR UPDATE")
	b.source.Exec(t, "DELETE FROM torn.a WHERE id = 2")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) FROM torn_0.b WHERE id = 2", "0")
	job.Kill()
	testbed.Query(t, blocker, "ROLLBACK")
	b.catchUp(t, job)
	require.Contains(t, job.Log(), "some shards had committed it")

	b.source.Exec(t, "UPDATE torn.b SET id = 20 WHERE id = 3", "UPDATE torn.b SET id = 2 WHERE id = 4")
	job.RunUntil(t, b.source.Executed(t))
	require.NotContains(t, job.Log(), "may now pass it", "a row has left the filter, and another has stayed in it")
	b.source.Exec(t, "UPDATE torn.b SET id = 3 WHERE id = 8")
	b.catchUp(t, job)
	require.Contains(t, job.Log(), "may now pass it")
}

// MySQL 5.7 must weigh texts and compute columns for the job too.
func TestRepeatCascadesFromMySQL57(t *testing.T) {
	t.Parallel()
	b := &cascadeBed{pg: testbed.StartPostgres(t),
		bed: &bed{source: testbed.StartMySQLs(t, 1, testbed.MySQLOptions{Version: "5.7.20"})[0], cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}}
	b.cluster.Follow(t, b.source.Addr)
	b.source.Exec(t, "CREATE DATABASE old CHARACTER SET utf8", "USE old", "CREATE TABLE p (k VARCHAR(9) PRIMARY KEY)", "INSERT INTO p VALUES ('José'), ('дом'), ('c')",
		"CREATE TABLE c (id INT PRIMARY KEY, k VARCHAR(9), size INT AS (LENGTH(k) + id) VIRTUAL, FOREIGN KEY (k) REFERENCES p (k) ON DELETE SET NULL ON UPDATE CASCADE)",
		"INSERT INTO c (id, k) VALUES (1, 'jose'), (2, 'JOSÉ '), (3, 'ДОМ'), (4, 'ç')")
	b.replay(t, b.cascadeJob(t, "old", "old.*", fmt.Sprintf("target: {url: %q}", b.pg.URL())), "UPDATE old.p SET k = 'é' WHERE k = 'jose'", "DELETE FROM old.p WHERE k = 'дом'")
}
