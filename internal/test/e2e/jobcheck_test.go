package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/check"
	"binraft/internal/test/testbed"
)

// checkBed is a source that a member follows, and a target.
type checkBed struct {
	from, to *testbed.MySQL
	cluster  *testbed.Cluster
	// fromURL and toURL are what jobs log in with.
	fromURL, toURL string
}

func startCheckBed(t *testing.T) checkBed {
	t.Helper()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Flags: []string{"--innodb-buffer-pool-size=128M"}})
	cluster, _ := startSingle(t)
	cluster.Follow(t, servers[0].Addr)
	return checkBed{servers[0], servers[1], cluster, servers[0].URL(), servers[1].URL()}
}

// job writes a job file, in which FROM, TO and LOG stand for the bed's URLs.
func (b checkBed) job(t *testing.T, name, text string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\n%s\n", name, strings.NewReplacer("FROM", b.fromURL, "TO", b.toURL, "LOG", b.cluster.BinlogURL()).Replace(text))
}

// file is job for one that runs only inside a command.
func (b checkBed) file(t *testing.T, name, text string) string {
	t.Helper()
	return b.job(t, name, text).Path
}

// plain writes a job that moves one schema as it is.
func (b checkBed) plain(t *testing.T, name, schema string) *testbed.Job {
	t.Helper()
	return b.job(t, name, `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+"\ntables: ["+schema+".*]")
}

// onBoth runs statements at both ends, and keeps them out of the logs.
func (b checkBed) onBoth(t *testing.T, statements ...string) {
	t.Helper()
	statements = append([]string{"SET sql_log_bin = 0"}, statements...)
	var both sync.WaitGroup
	for _, server := range []*testbed.MySQL{b.from, b.to} {
		both.Go(func() { assert.NoError(t, server.TryExec(statements...)) })
	}
	both.Wait()
}

// startRunner runs a job until the test ends, and waits until a check finds it streaming and equal. It returns the job's file.
func startRunner(t *testing.T, job *testbed.Job) (file string) {
	t.Helper()
	job.Start(t)
	job.AwaitLog(t, "following the log", 1)
	job.Await(t, "the job to catch up", func() error {
		if result := testbed.Run(t, testbed.Command(t, "job", "check", job.Path)); result.ExitCode != 0 {
			return fmt.Errorf("%s%s", result.Stdout, result.Stderr)
		}
		return nil
	})
	return job.Path
}

// requireVerdict runs a check, and returns its findings as "table: kind key".
func requireVerdict(t *testing.T, exitCode int, file string, flags ...string) (report check.Report, findings []string) {
	t.Helper()
	result := testbed.Run(t, testbed.Command(t, append([]string{"job", "check", file, "--json"}, flags...)...))
	require.Equal(t, exitCode, result.ExitCode, "%s%s", result.Stdout, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	for _, table := range report.Tables {
		for _, d := range table.Differences {
			finding := fmt.Sprintf("%s: %s %s", table.Name, d.Kind, d.Key)
			if d.Shard != nil {
				finding += fmt.Sprint(" on ", *d.Shard)
			}
			findings = append(findings, finding)
		}
	}
	return report, findings
}

func requireFoundAndRepaired(t *testing.T, file string, want ...string) {
	t.Helper()
	_, findings := requireVerdict(t, 1, file)
	require.ElementsMatch(t, want, findings)
	requireVerdict(t, 0, file, "--repair")
}

func (b checkBed) requireSameRows(t *testing.T, query string) {
	t.Helper()
	require.Equal(t, b.from.Query(t, query), b.to.Query(t, query))
}

// countTo is a query for the numbers n from 1, up to a thousand.
func countTo(last int) string {
	return fmt.Sprintf("(WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s)", last)
}

// copyOnly writes a job that copies one schema and does not follow the log.
func (b checkBed) copyOnly(t *testing.T, schema string) string {
	t.Helper()
	return b.file(t, schema, `source: {url: "FROM"}`+"\n"+`target: {url: "TO"}`+"\nmode: full\ntables: ["+schema+".*]")
}

// testThreeRowsAmong hides three differences in a table of so many rows, a multiple of 100,000.
func (b checkBed) testThreeRowsAmong(t *testing.T, rows int64) {
	testbed.Long(t)
	b.onBoth(t, "CREATE DATABASE big", "CREATE TABLE big.t (id INT PRIMARY KEY, v INT)")
	// On a busy machine, one statement for all the rows outlasts testbed.Patience.
	for held := int64(0); held < rows; held += 100_000 {
		b.onBoth(t, fmt.Sprintf("INSERT INTO big.t SELECT %d + (a.n - 1) * 1000 + b.n, b.n FROM %s a, %s b ORDER BY 1", held, countTo(100), countTo(1000)))
	}
	// The missing row is the last of a chunk.
	changed, missing, extra := rows/8+1, rows*3/5, rows+1
	b.to.Exec(t, fmt.Sprint("UPDATE big.t SET v = -v WHERE id = ", changed), fmt.Sprint("DELETE FROM big.t WHERE id = ", missing),
		fmt.Sprintf("INSERT INTO big.t VALUES (%d, 0)", extra))
	key := func(id int64) string { return fmt.Sprintf("(id = %d)", id) }
	report, _ := requireVerdict(t, 0, b.copyOnly(t, "big"), "--repair")
	require.Equal(t, &check.Table{Name: "big.t", Rows: rows, Repaired: 3, Repairs: []check.Difference{
		{Kind: check.Changed, Key: key(changed), Rows: 1}, {Kind: check.Missing, Key: key(missing), Rows: 1}, {Kind: check.Extra, Key: key(extra), Rows: 1},
	}}, report.Tables[0])
	b.requireSameRows(t, "SELECT COUNT(*), SUM(id * v) FROM big.t")
}

func TestJobCheck(t *testing.T) {
	t.Parallel()
	b := startCheckBed(t)

	t.Run("three rows in a table of several chunks", func(t *testing.T) { b.testThreeRowsAmong(t, 100_000) })

	t.Run("differences that a weak sum hides", func(t *testing.T) {
		b.onBoth(t, "CREATE DATABASE fine", `CREATE TABLE fine.t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), f FLOAT, d DOUBLE, l VARCHAR(9) CHARSET latin1,
			hidden INT INVISIBLE, j JSON, body LONGBLOB, bits BIT(64), place POINT, e ENUM('x', 'y'), at TIMESTAMP(6) NULL ON UPDATE NOW(6), twice INT AS (id * 2))`,
			`INSERT INTO fine.t (id, a, b, f, d, l, hidden, j, body, bits, place, e) SELECT n, 'a,', NULL, 1.2345678, -1.2345678901234567e-300, 'é', 1,
			JSON_OBJECT('day', DATE '2020-01-02', 'price', 100001.51), REPEAT('x', 2000), ~0, POINT(1, 2), 'x' FROM `+countTo(14)+" s",
			"CREATE TABLE fine.heap (a VARCHAR(9), f FLOAT, j JSON)", "INSERT INTO fine.heap VALUES ('a', 0.1, JSON_ARRAY(1.5)), ('a', 0.1, JSON_ARRAY(1.5)), ('b', NULL, NULL)")
		file := b.copyOnly(t, "fine")
		requireVerdict(t, 0, file)
		var want []string
		for i, change := range []string{"b = ''", "a = 'a', b = ','", "a = 'A,'", "a = 'a, '", "f = 1.2345679", "d = -1.2345678901234569e-300", "l = 'e'", "hidden = 2",
			"j = JSON_SET(j, '$.day', '2020-01-02')", "j = JSON_OBJECT('day', DATE '2020-01-02', 'price', 100001.51e0)", "body = CONCAT(REPEAT('x', 1999), 'y')", "bits = ~1", "place = POINT(1, 3)"} {
			// MySQL would skip an update that changes nothing but a number's type.
			const update = "UPDATE fine.t SET %s WHERE id = %d"
			b.to.Exec(t, fmt.Sprintf(update, change+", at = NOW()", i+1), fmt.Sprintf(update, "at = NULL", i+1))
			want = append(want, fmt.Sprintf("fine.t: changed (id = %d)", i+1))
		}
		b.to.Exec(t, "DELETE FROM fine.heap WHERE a = 'a'", "INSERT INTO fine.heap VALUES ('B', NULL, NULL), ('b', NULL, NULL), ('b', NULL, NULL)")
		requireFoundAndRepaired(t, file, append(want, `fine.heap: missing (a = "a", f = 0.1)`, `fine.heap: extra (a = "b", f = NULL)`, `fine.heap: extra (a = "B", f = NULL)`)...)
		b.requireSameRows(t, "SELECT *, f * 1e0 AS digits, hidden, JSON_TYPE(j -> '$.day') AS day, JSON_TYPE(j -> '$.price') AS price FROM fine.t")
		b.requireSameRows(t, "SELECT a, f, JSON_TYPE(j -> '$[0]') FROM fine.heap ORDER BY a")
	})

	t.Run("a DECIMAL and a DOUBLE in a long document", func(t *testing.T) {
		const row = "INSERT INTO lengthy.t VALUES (1, JSON_OBJECT('pad', REPEAT('x', 70000), 'prices', JSON_ARRAY(100001.51%s)))"
		b.onBoth(t, "CREATE DATABASE lengthy", "CREATE TABLE lengthy.t (id INT PRIMARY KEY, j JSON)")
		b.from.Exec(t, "SET sql_log_bin = 0", fmt.Sprintf(row, ""))
		b.to.Exec(t, fmt.Sprintf(row, "e0"))
		b.requireSameRows(t, "SELECT SHA2(j, 256) AS text, JSON_STORAGE_SIZE(j) AS size FROM lengthy.t")
		requireFoundAndRepaired(t, b.copyOnly(t, "lengthy"), "lengthy.t: changed (id = 1)")
	})

	t.Run("documents with free space", func(t *testing.T) {
		b.onBoth(t, "CREATE DATABASE gaps")
		b.from.Exec(t, "CREATE TABLE gaps.t (id INT PRIMARY KEY, j JSON)", `INSERT INTO gaps.t VALUES (1, '{"a": "a long text"}'), (2, JSON_OBJECT('a', REPEAT('x', 70000))),
			(3, '{"a": [1.5, {"b": 70000}], "c": "gone"}'), (4, CONCAT(REPEAT('[', 100), REPEAT(']', 100)))`,
			"UPDATE gaps.t SET j = JSON_SET(j, '$.a', 'b') WHERE id < 3", "UPDATE gaps.t SET j = JSON_REMOVE(JSON_REPLACE(j, '$.a[1].b', 1), '$.c') WHERE id = 3")
		require.Equal(t, "3", b.from.Value(t, "SELECT COUNT(*) FROM gaps.t WHERE JSON_STORAGE_FREE(j) > 0"))
		file := b.copyOnly(t, "gaps")
		testbed.MustRun(t, testbed.Command(t, "job", "run", file))
		requireVerdict(t, 0, file)
	})

	t.Run("columns and tables that could go uncompared", func(t *testing.T) {
		b.onBoth(t, "CREATE DATABASE part", "CREATE TABLE part.a (id INT PRIMARY KEY, n INT)", "INSERT INTO part.a VALUES (1, 1)",
			"CREATE TABLE part.z (id INT PRIMARY KEY, n INT)", "INSERT INTO part.z VALUES (2, 2)")
		file := b.copyOnly(t, "part")
		b.from.Exec(t, "SET sql_log_bin = 0", "CREATE USER half IDENTIFIED BY 'pw'", "GRANT SELECT ON part.a TO half")
		blind := testbed.Run(t, testbed.Command(t, "job", "check", b.file(t, "half", `source: {url: "mysql://half:pw@`+b.from.Addr+`"}`+"\n"+`target: {url: "TO"}`+"\ntables: [part.*]")))
		require.Equal(t, 2, blind.ExitCode)
		require.Contains(t, blind.Stderr, "GRANT SELECT ON `part`.*")

		b.to.Exec(t, "UPDATE part.z SET n = 0", "CREATE TRIGGER part.spill AFTER UPDATE ON part.z FOR EACH ROW UPDATE part.a SET n = 0")
		// The trigger changes the other table before or after that has been looked at. The verdict must be true either way.
		repair := testbed.Run(t, testbed.Command(t, "job", "check", file, "--repair"))
		requireVerdict(t, repair.ExitCode, file)

		b.to.Exec(t, "DROP TRIGGER part.spill", "ALTER TABLE part.a DROP n, ADD n INT AS (7)")
		_, findings := requireVerdict(t, 1, file)
		require.Equal(t, []string{"part.a: changed (id = 1)"}, findings, "only the target generates the column")

		b.from.Exec(t, "SET sql_log_bin = 0", "ALTER TABLE part.a DROP n")
		b.to.Exec(t, "INSERT INTO part.z VALUES (1, NULL)", "UPDATE part.z SET n = 0")
		report, _ := requireVerdict(t, 2, b.file(t, "part", `source: {url: "FROM"}`+"\n"+`target: {url: "TO"}`+"\ntables: [part.*]\nrules: [{table: part.a, to: z}]"))
		require.Contains(t, report.Tables[0].Reason, "column n cannot be compared")
	})

	t.Run("chunks over a key of labels and text", func(t *testing.T) {
		testbed.Long(t)
		b.onBoth(t, "CREATE DATABASE odd", "CREATE TABLE odd.t (e ENUM('z', 'a'), s VARCHAR(20) CHARSET latin1, v INT, PRIMARY KEY (e, s DESC))",
			"INSERT INTO odd.t SELECT 1 + b.n % 2, CONCAT('é''', a.n, '\\\\', b.n), 0 FROM "+countTo(45)+" a, "+countTo(1000)+" b")
		b.to.Exec(t, "UPDATE odd.t SET v = 1 WHERE s LIKE '%''7\\\\\\\\%'", "UPDATE odd.t SET s = UPPER(s) WHERE e = 'a' ORDER BY s LIMIT 1")
		file := b.copyOnly(t, "odd")
		report, findings := requireVerdict(t, 1, file)
		table := report.Tables[0]
		require.Equal(t, []int64{45_000, 1000, 1, 1}, []int64{table.Rows, table.Changed, table.Missing, table.Extra})
		require.Len(t, findings, check.MostShown)
		requireVerdict(t, 0, file, "--repair")
		b.requireSameRows(t, "SELECT COUNT(*), SUM(v), SUM(CRC32(s)) FROM odd.t")
	})

	t.Run("a repair swaps unique values and cascades nothing", func(t *testing.T) {
		b.onBoth(t, "CREATE DATABASE swap", "CREATE TABLE swap.parent (id INT PRIMARY KEY, u INT UNIQUE)", "INSERT INTO swap.parent SELECT n, n FROM "+countTo(900)+" s",
			"CREATE TABLE swap.child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES swap.parent (id) ON DELETE CASCADE)", "INSERT INTO swap.child SELECT id FROM swap.parent")
		b.to.Exec(t, "UPDATE swap.parent SET u = -u", "UPDATE swap.parent SET u = 901 + u")
		report, _ := requireVerdict(t, 0, b.copyOnly(t, "swap"), "--repair")
		require.Zero(t, report.Tables[0].Repaired, "the children")
		require.EqualValues(t, 900, report.Tables[1].Repaired)
		b.requireSameRows(t, "SELECT * FROM swap.parent JOIN swap.child USING (id) ORDER BY id")
	})

	t.Run("other types, and missing tables and columns", func(t *testing.T) {
		b.onBoth(t, "CREATE DATABASE wide")
		rows := "INSERT INTO wide.t VALUES ('é', 1.5, 'y', '2020-01-02 03:04:05'), ('b', 2, 'x', NULL)"
		b.from.Exec(t, "SET sql_log_bin = 0", "CREATE TABLE wide.t (k VARCHAR(5) CHARSET latin1 PRIMARY KEY, n DECIMAL(4,1), e ENUM('x', 'y'), at DATETIME)", rows)
		b.to.Exec(t, "CREATE TABLE wide.t (k VARCHAR(50) PRIMARY KEY, n DECIMAL(9,3), e TEXT, at DATETIME(3))", rows, "ALTER TABLE wide.t ADD own INT DEFAULT 7")
		file := b.copyOnly(t, "wide")
		requireVerdict(t, 0, file)
		b.to.Exec(t, "UPDATE wide.t SET n = 1.501 WHERE k = 'é'", "INSERT INTO wide.t (k) VALUES ('日本')")
		requireFoundAndRepaired(t, file, `wide.t: changed (k = "é")`, `wide.t: extra (k = "日本")`)

		b.from.Exec(t, "SET sql_log_bin = 0", "ALTER TABLE wide.t ADD late INT", "CREATE TABLE wide.u (id INT PRIMARY KEY)")
		result := testbed.Run(t, testbed.Command(t, "job", "check", file))
		require.Equal(t, 1, result.ExitCode)
		require.Contains(t, result.Stdout, "the column late is missing")
		require.Contains(t, result.Stdout, "the table wide.u is missing")
	})

	t.Run("rules, shards and several sources", func(t *testing.T) {
		for i, schema := range []string{"old_0", "old_1"} {
			b.from.Exec(t, "CREATE DATABASE "+schema, "USE "+schema, "CREATE TABLE orders (id INT PRIMARY KEY, state CHAR(4), total INT, note TEXT)",
				fmt.Sprintf("INSERT INTO orders SELECT n * 2 + %d, IF(n = 50, 'gone', 'open'), n, 'x' FROM %s s", i, countTo(50)),
				"CREATE TABLE regions (id INT PRIMARY KEY)", "INSERT INTO regions VALUES (1), (2)")
		}
		file := b.file(t, "reshard", `sources: [{url: "FROM/old_0"}, {url: "FROM/old_1"}]
target: {shards: ["TO/new_0", "TO/new_1", "TO/new_2"]}
mode: full
tables: ["*.*"]
rules:
  - {table: "*.orders", where: 'state != "gone"', columns: {cents: total * 100, note: null}, shard_by: id % 3}
  - {table: "*.regions", broadcast: true}`)
		testbed.MustRun(t, testbed.Command(t, "job", "run", file))
		report, _ := requireVerdict(t, 0, file)
		require.EqualValues(t, 98, report.Tables[0].Rows)

		b.to.Exec(t, "INSERT INTO new_1.orders SELECT * FROM new_0.orders WHERE id IN (3, 6)", "DELETE FROM new_0.orders WHERE id = 3",
			"UPDATE new_2.orders SET cents = 1 WHERE id = 5", "INSERT INTO new_1.orders VALUES (100, 'gone', 50, 5000)", "DELETE FROM new_2.regions WHERE id = 1")
		requireFoundAndRepaired(t, file, "new_0.orders: missing (id = 3) on 0", "new_0.orders: extra (id = 3) on 1", "new_0.orders: extra (id = 6) on 1",
			"new_0.orders: changed (id = 5) on 2", "new_0.orders: extra (id = 100) on 1", "new_0.regions: missing (id = 1) on 2")
		require.Equal(t, "0 200", b.to.Value(t, "SELECT CONCAT((SELECT COUNT(*) FROM new_1.orders WHERE id % 3 != 1), ' ', cents) FROM new_2.orders WHERE id = 5"))

		b.from.Exec(t, "INSERT INTO old_1.orders VALUES (4, 'open', 0, '')")
		_, findings := requireVerdict(t, 1, file, "--repair")
		require.Equal(t, []string{"new_0.orders: collision (id = 4) on 1"}, findings)
	})

	t.Run("while the job and the application write", func(t *testing.T) {
		b.from.Exec(t, "CREATE DATABASE live", "CREATE TABLE live.t (id INT PRIMARY KEY, hits INT, mark INT)", "INSERT INTO live.t SELECT n, 0, 0 FROM "+countTo(1000)+" s",
			"CREATE TABLE live.heap (n INT)", "INSERT INTO live.heap VALUES (-1)", "CREATE TABLE live.moved LIKE live.t", "INSERT INTO live.moved SELECT * FROM live.t")
		runner := b.job(t, "live", `source: {url: "FROM", binlog: "LOG"}
target: {url: "TO"}
tables: [live.*]
rules: [{table: live.moved, columns: {id: id + 5000}}]`)
		file := startRunner(t, runner)
		write := func(random *rand.Rand) []string {
			statements := []string{"UPDATE live.t SET hits = hits + 1 WHERE id = 1", fmt.Sprint("UPDATE live.t SET hits = 1 - hits WHERE id = ", 2+random.IntN(900)),
				fmt.Sprint("INSERT INTO live.heap VALUES (", random.IntN(5), ")"), fmt.Sprint("UPDATE live.moved SET hits = hits + 1 WHERE id = ", 1+random.IntN(3))}
			return []string{statements[random.IntN(len(statements))]}
		}
		load := testbed.StartLoad(t, b.from, testbed.LoadOptions{Seed: 7, Pause: 5 * time.Millisecond}, write, write, write)
		for range 3 {
			requireVerdict(t, 0, file)
		}
		b.to.Exec(t, "UPDATE live.t SET mark = 1 WHERE id = 999", "DELETE FROM live.heap WHERE n = -1", "DELETE FROM live.moved WHERE id = 5500")
		requireFoundAndRepaired(t, file, "live.t: changed (id = 999)", "live.heap: missing (n = -1)", "live.moved: missing (id = 5500)")
		load.Stop()

		// The job saves no position for either of these.
		xa := b.from.Connect(t)
		for _, statement := range []string{"CREATE DATABASE IF NOT EXISTS binraft", "XA START 'x'", "UPDATE live.t SET mark = 2 WHERE id = 950", "XA END 'x'", "XA PREPARE 'x'"} {
			testbed.Query(t, xa, statement)
		}
		b.to.Exec(t, "DELETE FROM live.t WHERE id = 990")
		requireFoundAndRepaired(t, file, "live.t: missing (id = 990)")
		testbed.Query(t, xa, "XA COMMIT 'x'")
		requireVerdict(t, 0, file)
		b.requireSameRows(t, "SELECT * FROM live.t")

		runner.Signal(t, syscall.SIGINT)
		runner.Wait(t)
		b.from.Exec(t, "UPDATE live.t SET mark = 3 WHERE id = 10")
		report, _ := requireVerdict(t, 2, file, "--repair")
		require.Contains(t, strings.Join(report.Warnings, "\n"), "the job is not running")
		require.Equal(t, "0", b.to.Value(t, "SELECT mark FROM live.t WHERE id = 10"))
		b.to.Exec(t, "DELETE FROM live.t WHERE id = 11")
		_, findings := requireVerdict(t, 1, file)
		require.Equal(t, []string{"live.t: missing (id = 11)"}, findings)
	})

	t.Run("to PostgreSQL and back", func(t *testing.T) {
		testbed.Long(t)
		pg := testbed.StartPostgres(t)
		b.from.Exec(t, "CREATE DATABASE far", `CREATE TABLE far.t (id INT PRIMARY KEY, name VARCHAR(9) CHARSET latin1 UNIQUE, n DECIMAL(6,2), f FLOAT, e ENUM('x', 'y'),
			j JSON, raw VARBINARY(4), bits BIT(5), at TIMESTAMP(3) NULL, length TIME)`,
			`INSERT INTO far.t SELECT n, CONCAT('é', n), 1.5, 0.1, 'y', '{"bb": 1e3, "a": [null]}', 0x00FF, 9, '2020-01-02 03:04:05.6', '-100:00:01' FROM `+countTo(5)+" s",
			"CREATE TABLE far.heap (a TEXT, b BOOL)", "INSERT INTO far.heap VALUES ('', 1), ('', 1), (NULL, 0)")
		there := startRunner(t, b.job(t, "far", `source: {url: "FROM", binlog: "LOG"}`+"\ntables: [far.*]\ntarget: {url: \""+pg.DirectURL()+"\"}"))
		pg.Exec(t, "UPDATE far.t SET n = 'NaN' WHERE id = 1", "DELETE FROM far.t WHERE id = 2", "UPDATE far.t SET name = 'é2' WHERE id = 3",
			"INSERT INTO far.t (id) VALUES (9)", "INSERT INTO far.heap VALUES ('', 1)")
		requireFoundAndRepaired(t, there, "far.t: changed (id = 1)", "far.t: missing (id = 2)", "far.t: changed (id = 3)", "far.t: extra (id = 9)", `far.heap: extra (a = "", b = 1)`)
		require.Equal(t, "7.50 3", pg.Value(t, "SELECT sum(n) || ' ' || (SELECT count(*) FROM far.heap) FROM far.t"))

		pg.Exec(t, "CREATE TABLE far.native (id uuid PRIMARY KEY, ok bool, n numeric, at timestamptz, tags text[])",
			"INSERT INTO far.native VALUES (gen_random_uuid(), true, 1.50, now(), '{a,b}')")
		back := b.file(t, "near", `source: {url: "`+pg.DirectURL()+`"}`+"\n"+`target: {url: "TO"}`+"\ntables: [far.*]")
		testbed.MustRun(t, testbed.Command(t, "job", "run", back))
		requireVerdict(t, 0, back)
		b.to.Exec(t, "UPDATE far.t SET raw = '' WHERE id = 4")
		requireFoundAndRepaired(t, back, "far.t: changed (id = 4)")
		b.requireSameRows(t, "SELECT id, name, n, f, e, raw, bits, at, length FROM far.t ORDER BY id")
	})

	t.Run("what cannot be checked", func(t *testing.T) {
		job := func(target string) string {
			return b.file(t, "bad", `source: {url: "FROM", binlog: "LOG"}`+"\ntables: [nothing.*]\ntarget: {url: \""+target+"\"}")
		}
		for message, args := range map[string][]string{
			"takes FILE":            {},
			"unknown flag":          {job("TO"), "--repiar"},
			"absent.yaml":           {filepath.Join(t.TempDir(), "absent.yaml")},
			"is not a database":     {job("stdout:")},
			"no table that matches": {job("TO")},
			"cannot connect":        {job("mysql://u:p@" + testbed.FreeAddr(t))},
		} {
			result := testbed.Run(t, testbed.Command(t, append([]string{"job", "check"}, args...)...))
			require.Equal(t, 2, result.ExitCode, message)
			require.Contains(t, result.Stderr, message)
			require.NotContains(t, result.Stderr, testbed.AdminPassword)
		}
	})
}
