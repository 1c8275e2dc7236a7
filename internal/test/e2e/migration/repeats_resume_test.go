//go:build chaos

package migration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestRepeatResumedCopies(t *testing.T) {
	t.Parallel()
	b := startBed(t, 1)
	for name, test := range map[string]func(*testing.T, *bed){
		"stricter target": testResumedStricterTarget, "own columns": testResumedOwnColumns, "no log": testResumedWithoutLog,
		"mended collision": testResumedCollision, "computed keys on shards": testResumedShards, "PostgreSQL": testResumedPostgres,
		"messages": testResumedMessages, "no key": testResumedKeyless, "under load": testResumedUnderLoad, "mirror": testResumedFromMirror, "tree": testResumedTree,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

// createSpread makes a table whose ids leave room for many more, on the source and on some other servers.
func (b *bed) createSpread(t *testing.T, schema string, others ...*testbed.MySQL) {
	t.Helper()
	for _, server := range append(others, b.source) {
		server.Exec(t, "CREATE DATABASE "+schema, "CREATE TABLE "+schema+".t (id BIGINT PRIMARY KEY, u BIGINT, v INT)")
	}
	b.source.Exec(t, "INSERT INTO "+schema+".t SELECT n * 100000, n, 0 FROM "+numbers(11_000))
}

// changeSpread swaps values, and changes and moves rows before and after the saved cursor.
func (b *bed) changeSpread(t *testing.T, table string) {
	t.Helper()
	b.source.Exec(t, strings.Split(strings.ReplaceAll("UPDATE @ SET u = -1 WHERE u = 1; UPDATE @ SET u = 1 WHERE u = 9000; UPDATE @ SET u = 9000 WHERE u = -1;"+
		"UPDATE @ SET v = v + 1 WHERE u % 100 = 2; DELETE FROM @ WHERE u % 100 = 3; UPDATE @ SET id = -id WHERE u = 9004; UPDATE @ SET id = 2e9 WHERE u = 4", "@", table), ";")...)
}

// thinly makes the source log partial images for the rest of a test.
func (b *bed) thinly(t *testing.T) {
	b.source.Exec(t, "SET GLOBAL binlog_row_image = MINIMAL")
	t.Cleanup(func() { b.source.Exec(t, "SET GLOBAL binlog_row_image = FULL") })
}

func testResumedStricterTarget(t *testing.T, b *bed) {
	b.createSpread(t, "strict", b.target)
	b.target.Exec(t, "USE strict", "ALTER TABLE t ADD UNIQUE (u)", "CREATE DATABASE tally", "CREATE TABLE tally.t (id BIGINT PRIMARY KEY)",
		"CREATE TRIGGER came AFTER INSERT ON t FOR EACH ROW INSERT INTO tally.t VALUES (NEW.id)",
		"CREATE TRIGGER went AFTER DELETE ON t FOR EACH ROW DELETE FROM tally.t WHERE id = OLD.id")
	job := b.job(t, "strict", "workers: 1\naccept: [target_triggers]\n"+slowly)
	b.killAfterSavedPages(t, job, "strict.t")
	b.changeSpread(t, "strict.t")
	// These come between the saved cursor and the rows that were written after it, and are more than the checkpoint has in doubt.
	b.source.Exec(t, "INSERT INTO strict.t SELECT 108700001 + n, 100000 + n, 0 FROM "+numbers(45_000))
	b.finish(t, job, "strict")
	requireResumed(t, job, "strict.t")
	require.Equal(t, b.target.Value(t, "SELECT CONCAT(COUNT(*), ' ', SUM(id)) FROM strict.t"), b.target.Value(t, "SELECT CONCAT(COUNT(*), ' ', SUM(id)) FROM tally.t"))
}

const spreadSum = "SELECT CONCAT(COUNT(*), ' ', SUM(CRC32(CONCAT_WS(' ', id, u, v)))) FROM "

func testResumedOwnColumns(t *testing.T, b *bed) {
	b.thinly(t)
	b.createSpread(t, "own", b.target)
	b.target.Exec(t, "ALTER TABLE own.t ADD note INT", "INSERT INTO own.t VALUES (200000, 2, 0, 1), (115000000, 1150, 0, 1)")
	job := b.job(t, "own", "workers: 1\naccept: [existing_rows]\n"+slowly)
	b.killAfterSavedPages(t, job, "own.t")
	b.changeSpread(t, "own.t")
	job.RunUntil(t, b.source.Executed(t))
	requireResumed(t, job, "own.t")
	require.Equal(t, b.source.Value(t, spreadSum+"own.t"), b.target.Value(t, spreadSum+"own.t"))
	require.Equal(t, "2", b.target.Value(t, "SELECT SUM(note) FROM own.t"))
}

func testResumedWithoutLog(t *testing.T, b *bed) {
	b.createSpread(t, "once", b.target)
	b.target.Exec(t, "ALTER TABLE once.t ADD UNIQUE (u)")
	job := testbed.NewJob(t, "name: once\nsource: {url: %q}\ntables: [once.*]\ntarget: {url: %q}\nworkers: 1\n%s", b.reader(t, "once"), b.writer(t, "once"), slowly)
	b.killAfterSavedPages(t, job, "once.t")
	b.source.Exec(t, "INSERT INTO once.t SELECT 108700001 + n, 100000 + n, 0 FROM "+numbers(500))
	job.Start(t)
	require.Zero(t, job.Wait(t))
	requireResumed(t, job, "once.t")
	require.Equal(t, b.source.Checksums(t, "once"), b.target.Checksums(t, "once"))

	// Without a log, nothing tells that a row which is copied has given up a unique value.
	testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
	b.target.Exec(t, "TRUNCATE once.t")
	job.Add(t, slowly)
	b.killAfterSavedPages(t, job, "once.t")
	b.changeSpread(t, "once.t")
	job.Start(t)
	require.Zero(t, job.Wait(t))
	require.Contains(t, job.Log(), "starts over")
	require.Equal(t, b.source.Checksums(t, "once"), b.target.Checksums(t, "once"))
}

// The row that an operator deletes to end a collision must not take the other table's row with it.
func testResumedCollision(t *testing.T, b *bed) {
	b.thinly(t)
	for schema, columns := range map[string]string{"joint": "{}", "joint_computed": "{id: id + 1}"} {
		b.createSpread(t, schema)
		b.source.Exec(t, "USE "+schema, "CREATE TABLE a LIKE t", "INSERT INTO a VALUES (1, -2, 0), (150000000, -3, 0)")
		job := b.job(t, schema, fmt.Sprintf("workers: 1\nrules: [{table: '%s.*', to: merged, columns: %s}]", schema, columns))
		job.Fails(t, "key collision")
		job.Fails(t, "key collision")
		b.source.Exec(t, "DELETE FROM "+schema+".t WHERE id = 150000000")
		b.changeSpread(t, schema+".t")
		job.RunUntil(t, b.source.Executed(t))
		requireResumed(t, job, schema+".t")
		const sum = "SELECT CONCAT(COUNT(*), ' ', SUM(u), ' ', SUM(v)) FROM "
		require.Equal(t, b.source.Value(t, fmt.Sprintf(sum+"(TABLE %s.a UNION ALL TABLE %[1]s.t) u", schema)), b.target.Value(t, sum+schema+".merged"))
	}
}

func testResumedShards(t *testing.T, b *bed) {
	b.createSpread(t, "split")
	job := testbed.NewJob(t, "name: split\nsource: {url: %q, binlog: %q}\ntables: [split.*]\ntarget: {shards: ['%s/split_0', '%[3]s/split_1']}\nworkers: 1\n"+
		"rules: [{table: split.t, where: v != 1, shard_by: abs(u) %% 2, columns: {id: id + 7}}]\n%[4]s",
		b.reader(t, "split"), b.cluster.BinlogURL(), b.writer(t, "split_0", "split_1"), slowly)
	b.killAfterSavedPages(t, job, "split_0.t")
	b.changeSpread(t, "split.t")
	job.RunUntil(t, b.source.Executed(t))
	requireResumed(t, job, "split.t")
	for shard := range 2 {
		require.Equal(t, b.source.Value(t, fmt.Sprintf("%s(SELECT id + 7 AS id, u, v FROM split.t WHERE v != 1 AND ABS(u) %% 2 = %d) kept", spreadSum, shard)),
			b.target.Value(t, fmt.Sprintf("%ssplit_%d.t", spreadSum, shard)))
	}
}

// createTree makes a table whose rows each refer to one with a higher id, so that children are copied before their parents.
func (b *bed) createTree(t *testing.T, schema string) {
	t.Helper()
	b.source.Exec(t, "CREATE DATABASE "+schema, "USE "+schema,
		"CREATE TABLE nodes (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES nodes (id) ON DELETE CASCADE)",
		"INSERT INTO nodes SELECT n, IF(n < 11000, n + 5500, NULL) FROM "+numbers(16_500)+" ORDER BY n DESC")
}

func testResumedTree(t *testing.T, b *bed) {
	b.createTree(t, "tree")
	job := b.job(t, "tree", "workers: 1\n"+slowly)
	b.killAfterSavedPages(t, job, "tree.nodes")
	b.source.Exec(t, "DELETE FROM tree.nodes WHERE id BETWEEN 11000 AND 11009", "INSERT INTO tree.nodes VALUES (5501, NULL)")
	b.finish(t, job, "tree")
	requireResumed(t, job, "tree.nodes")
}

func testResumedPostgres(t *testing.T, b *bed) {
	pg := testbed.StartPostgres(t)
	resume := func(schema, table string, change func()) {
		job := testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: [%[1]s.*]\ntarget: {url: %[4]q}\nworkers: 2\n%s",
			schema, b.reader(t, schema), b.cluster.BinlogURL(), pg.URL(), slowly)
		job.Start(t)
		job.AwaitLog(t, "tables to copy", 1)
		job.Await(t, "the third page", func() error { return unless(pg.Value(t, "SELECT count(*) > 1200 FROM "+table) == "t") })
		job.Kill()
		job.Remove(t, slowly)
		change()
		job.RunUntil(t, b.source.Executed(t))
		requireResumed(t, job, table)
		testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
	}
	b.createFamily(t, "abroad")
	resume("abroad", "abroad.items", func() { b.changeFamily(t, "abroad") })
	b.createTree(t, "grove")
	resume("grove", "grove.nodes", func() { b.source.Exec(t, "DELETE FROM grove.nodes WHERE id BETWEEN 11000 AND 11009") })
}

func testResumedFromMirror(t *testing.T, b *bed) {
	b.createSpread(t, "near")
	mirror := b.job(t, "near", "")
	b.finish(t, mirror, "near")
	job := testbed.NewJob(t, "name: far\nsource: {binlog: %q, snapshot: {url: %q, job: near}}\ntables: [near.*]\ntarget: {url: '%s/far'}\nworkers: 1\n%s",
		b.cluster.BinlogURL(), b.target.URL(), b.writer(t, "far"), slowly)
	b.killAfterSavedPages(t, job, "far.t")
	b.changeSpread(t, "near.t")
	b.finish(t, mirror, "near")
	b.source.Exec(t, "UPDATE near.t SET v = 7 WHERE u < 10")
	job.RunUntil(t, b.source.Executed(t))
	requireResumed(t, job, "near.t")
	require.Equal(t, b.source.Value(t, spreadSum+"near.t"), b.target.Value(t, spreadSum+"far.t"))
}

func unless(holds bool) error {
	if holds {
		return nil
	}
	return errors.New("it has not come")
}

func testResumedMessages(t *testing.T, b *bed) {
	b.thinly(t)
	b.createSpread(t, "told")
	path := filepath.Join(t.TempDir(), "changes.jsonl")
	job := testbed.NewJob(t, "name: told\nsource: {url: %q, binlog: %q}\ntables: [told.*]\ntarget: {url: 'file://%s', format: maxwell, output_bootstrap: true}\nworkers: 1\n%s",
		b.reader(t, "told"), b.cluster.BinlogURL(), path, slowly)
	job.Start(t)
	job.Await(t, "the third page", func() error {
		text, _ := os.ReadFile(path)
		return unless(bytes.Count(text, []byte("\n")) > 1200)
	})
	job.Kill()
	job.Remove(t, slowly)
	b.changeSpread(t, "told.t")
	job.RunUntil(t, b.source.Executed(t))
	requireResumed(t, job, "told.t")

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	got, want, ids := map[string]string{}, map[string]string{}, map[string]bool{}
	for line := range bytes.Lines(text) {
		var m struct {
			Type string
			ID   string `json:"message_id"`
			Data struct{ ID, U, V json.Number }
		}
		require.NoError(t, json.Unmarshal(line, &m))
		require.False(t, ids[m.ID], "a consumer would drop %s", line)
		require.NotEqual(t, "table-truncate", m.Type)
		if ids[m.ID] = true; m.Type == "delete" {
			delete(got, m.Data.ID.String())
		} else if m.Type == "bootstrap-insert" {
			got[m.Data.ID.String()] = fmt.Sprint(m.Data.U, " ", m.Data.V)
		}
	}
	for _, row := range b.source.Query(t, "TABLE told.t") {
		want[row["id"]] = row["u"] + " " + row["v"]
	}
	require.Equal(t, want, got)
}

func testResumedKeyless(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE heap", "USE heap", "CREATE TABLE a (id INT PRIMARY KEY)", "INSERT INTO a SELECT n FROM "+numbers(100),
		"CREATE TABLE b (a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)", "INSERT INTO b SELECT n % 100 FROM "+numbers(12_000))
	job := b.job(t, "heap", "workers: 1\n"+slowly)
	b.killAfterSavedPages(t, job, "heap.b")
	b.source.Exec(t, "DELETE FROM heap.a WHERE id < 10")
	b.finish(t, job, "heap")
	require.Contains(t, job.Log(), "the copy of heap.b starts over")
	require.NotContains(t, job.Log(), "the copy of heap.a starts over")
}

func testResumedUnderLoad(t *testing.T, b *bed) {
	b.thinly(t)
	b.createFamily(t, "busy")
	load := startLoad(t, b.source, 1, 20*time.Millisecond, func(r *rand.Rand) []string {
		code, other := fmt.Sprintf("'o%03d'", r.IntN(130)), fmt.Sprintf("'o%03d'", r.IntN(130))
		return []string{[]string{
			fmt.Sprintf("UPDATE busy.orders SET code = %s WHERE code = %s", code, other),
			fmt.Sprintf("UPDATE busy.orders SET shop = %d, turn = %d WHERE code = %s", r.IntN(20), r.IntN(200), code),
			fmt.Sprintf("UPDATE busy.shops SET id = %d WHERE id = %d", r.IntN(25), r.IntN(25)),
			fmt.Sprintf("DELETE FROM busy.shops WHERE id = %d", r.IntN(200)),
			fmt.Sprintf("REPLACE INTO busy.items VALUES (%s, %d, '[]')", code, r.IntN(200)),
			fmt.Sprintf("DELETE FROM busy.items WHERE code = %s AND n = %d", code, r.IntN(120)),
		}[r.IntN(6)]}
	})
	const limit = "limit: {rows_per_second: 2000}"
	job := b.job(t, "busy", "workers: 2\n"+limit)
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) > 1200 FROM busy.items", "1")
	for round, moment := range []string{"up to date with a new snapshot", "up to date with a new snapshot", "resumes after"} {
		load.WaitForMore(t, 10+round)
		job.Kill()
		times := strings.Count(job.Log(), moment)
		job.Start(t)
		job.AwaitLog(t, moment, times+1)
	}
	job.Kill()
	job.Remove(t, limit)
	job.Start(t)
	job.AwaitLog(t, "the copy is complete", 1)
	load.Stop()
	b.finish(t, job, "busy")
	requireResumed(t, job, "busy.items")
}
