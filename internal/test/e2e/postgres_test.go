package e2e

import (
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

// toPostgres is the servers that the PostgreSQL tests share.
type toPostgres struct {
	subscribed
	server *testbed.Postgres
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	cluster, _ := startSingle(t)
	p := toPostgres{subscribed{source: startSource(t), cluster: cluster}, testbed.StartPostgres(t)}
	cluster.Follow(t, p.source.Addr)

	t.Run("round trip", p.testRoundTrip)
	t.Run("own types", p.testOwnTypes)
	t.Run("stops", p.testStops)
	t.Run("faults", p.testBank)
	t.Run("resumed copy", p.testResumedCopy)
	t.Run("manual's grants", p.testManualGrants)
	t.Run("hidden rows", p.testHiddenRows)
	t.Run("reserved names", p.testReservedNames)
}

// refusal runs a command that must fail, and returns what it says.
func refusal(t *testing.T, args ...string) string {
	t.Helper()
	result := testbed.Run(t, testbed.Command(t, args...))
	require.NotZero(t, result.ExitCode, result.Stdout)
	require.NotContains(t, result.Stderr, testbed.PostgresPassword)
	return result.Stderr
}

// testManualGrants fills a table of the job's and one of the user's, whose identity must stay above the source's counter, and copies both back.
func (p toPostgres) testManualGrants(t *testing.T) {
	p.source.Exec(t, "CREATE DATABASE shop", "USE shop", "CREATE TABLE own (id INT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 50",
		"CREATE TABLE made (id INT PRIMARY KEY, n INT, KEY (n))", "INSERT INTO own VALUES (7)", "INSERT INTO made VALUES (1, 1)")
	pg := p.server.NewDatabase(t, "granted")
	pg.Exec(t, "CREATE SCHEMA shop", "CREATE TABLE shop.own (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)", "CREATE RULE idle AS ON DELETE TO shop.own DO INSTEAD NOTHING")
	job := func(url string) *testbed.Job {
		return p.writeJob(t, "granted", fmt.Sprintf("tables: [shop.*]\ntarget: {url: %q}", url))
	}
	lacks := refusal(t, "job", "run", job(pg.CreateRole(t, "bare")).Path)
	for _, part := range []string{"(idle)", `GRANT CREATE ON DATABASE "granted" TO "bare";`, `GRANT USAGE, CREATE ON SCHEMA "shop"`,
		`GRANT SELECT, INSERT, UPDATE, DELETE ON "shop"."own"`, "GRANT SELECT, UPDATE ON SEQUENCE shop.own_id_seq"} {
		require.Contains(t, lacks, part)
	}

	pg.Exec(t, "DROP RULE idle ON shop.own")
	there := job(pg.CreateRole(t, "writer", "postgres-target", "postgres-existing"))
	nextIs := func(want string, statements ...string) {
		p.source.Exec(t, append([]string{"USE shop"}, statements...)...)
		there.RunUntil(t, p.source.Executed(t))
		require.Equal(t, want, pg.Value(t, "SELECT nextval('shop.own_id_seq')"))
	}
	nextIs("50")
	nextIs("81", "INSERT INTO own VALUES (80)", "DELETE FROM own WHERE id = 80", "ALTER TABLE made ADD more INT", "TRUNCATE made")
	nextIs("300", "ALTER TABLE own AUTO_INCREMENT = 300")

	back := testbed.NewJob(t, "name: granted_back\nsource: {url: %q}\ntables: [shop.*]\ntarget: {url: '%s/granted_back'}\n", pg.CreateRole(t, "reader", "postgres-source"), p.source.URL())
	testbed.MustRun(t, testbed.Command(t, "job", "run", back.Path))
	testbed.MustRun(t, testbed.Command(t, "job", "check", back.Path))
	p.source.Exec(t, "INSERT INTO granted_back.own VALUES ()")
	require.Equal(t, "7,301", p.source.Value(t, "SELECT GROUP_CONCAT(id ORDER BY id) FROM granted_back.own"))
}

// testHiddenRows has rows that a plain read of the selected table would miss. Neither a copy nor a check may pass over them.
func (p toPostgres) testHiddenRows(t *testing.T) {
	pg := p.server.NewDatabase(t, "hidden")
	pg.Exec(t, "CREATE SCHEMA shop", "CREATE SCHEMA archive", "CREATE TABLE shop.t (id int PRIMARY KEY)", "INSERT INTO shop.t VALUES (1), (2)")
	url := pg.CreateRole(t, "tenant", "postgres-source")
	job := func(name, url, rest string) string {
		return testbed.NewJob(t, "name: %s\nsource: {url: %q}\ntarget: {url: '%s/%[1]s'}\n%[4]s\n", name, url, p.source.URL(), rest).Path
	}
	copied := job("hidden", url, "tables: [shop.*]")
	testbed.MustRun(t, testbed.Command(t, "job", "run", copied))

	pg.Exec(t, "CREATE TABLE archive.old (PRIMARY KEY (id)) INHERITS (shop.t)", "INSERT INTO archive.old VALUES (3)", "ALTER TABLE shop.t ENABLE ROW LEVEL SECURITY")
	for _, said := range []string{refusal(t, "job", "check", copied), refusal(t, "job", "run", job("hidden_again", url, "tables: [shop.*]"))} {
		require.Contains(t, said, "archive.old (of shop.t)")
		require.Contains(t, said, `ALTER ROLE "tenant" BYPASSRLS;`)
	}
	for name, c := range map[string]struct{ rule, want string }{"merged": {"to: shop.t", "3"}, "dropped": {`where: "false"`, "2"}} {
		testbed.MustRun(t, testbed.Command(t, "job", "run", job(name, pg.URL(), "tables: [shop.*, archive.*]\nrules: [{table: archive.*, "+c.rule+"}]")))
		require.Equal(t, c.want, p.source.Value(t, "SELECT COUNT(*) FROM "+name+".t"))
	}
}

// testResumedCopy interrupts a copy whose primary key is yet to be built.
func (p toPostgres) testResumedCopy(t *testing.T) {
	testbed.Long(t)
	p.source.Exec(t, "CREATE DATABASE resumed", "CREATE TABLE resumed.t (id INT PRIMARY KEY)",
		"INSERT INTO resumed.t WITH RECURSIVE d AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM d WHERE n < 900) SELECT n FROM d")
	pg := p.server.NewDatabase(t, "resumed")
	job := testbed.NewJob(t, "name: resumed\nsource: {url: %q}\ntables: ['resumed.*']\ntarget: {url: %q}\nlimit: {rows_per_second: 200}", p.source.URL(), pg.URL())
	job.Start(t)
	job.AwaitLog(t, "tables to copy", 1)
	job.Await(t, "some rows to arrive", func() error {
		if pg.Value(t, "SELECT count(*) FROM resumed.t") == "0" {
			return errors.New("none has")
		}
		return nil
	})
	job.Kill()
	testbed.MustRun(t, testbed.Command(t, "job", "run", job.Path))
	require.Equal(t, "900|900", pg.Value(t, "SELECT count(*), count(DISTINCT id) FROM resumed.t"))
	require.Equal(t, "1", pg.Value(t, "SELECT count(*) FROM pg_index WHERE indisprimary AND indrelid = 'resumed.t'::regclass"))
}

// backJob returns the path of a job that copies a schema of PostgreSQL into a database of the source's server.
func (p toPostgres) backJob(t *testing.T, from *testbed.Postgres, schemas, into string) string {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: %q}\ntables: [%s]\ntarget: {url: '%s/%[1]s'}\n", into, from.URL(), schemas, p.source.URL()).Path
}

// testRoundTrip takes every kind of value, key, DDL and transaction there and back, by stream and by copy.
func (p toPostgres) testRoundTrip(t *testing.T) {
	before := p.source.Executed(t)
	for _, name := range []string{"types", "keys", "schema", "transactions"} {
		p.source.ExecFile(t, "testdata/"+name+".sql")
	}
	statement := p.gtidOfStatement(t, "RAND()")
	p.source.Exec(t, "DELETE FROM shapes.ledger WHERE note LIKE 'from a variable%'", "DELETE FROM edges.moments WHERE id > 1",
		"INSERT INTO edges.moments VALUES (4, '2038-01-19 03:14:07.9999', '9999-12-31 23:59:59.999999', '1000-01-01', '-838:59:59', 0)",
		`INSERT INTO edges.documents (id, doc) VALUES (8, JSON_OBJECT('it''s', JSON_ARRAY(0.12345678901234567890123, 1e100, '<\\>', JSON_OBJECT())))`)
	const schemas = "edges.*, ordering.*, evolving.*, shapes.*"
	types := func(schemas string) []testbed.Row {
		return p.source.Query(t, `SELECT table_name, column_name, column_type, collation_name, is_nullable FROM information_schema.columns
			WHERE table_schema IN (`+schemas+`) AND table_name NOT IN ('tracks', 'binned') ORDER BY 1, 2`)
	}

	for mode, rest := range map[string]string{"incremental": fmt.Sprintf("start_from: %q\nskip: %q\nerror_limit: 2\n", before, statement), "all": ""} {
		pg, back := p.server.NewDatabase(t, "by_"+mode), "back_"+mode
		p.catchUp(t, p.writeJob(t, "kinds_"+mode, fmt.Sprintf("%smode: %s\ntables: [%s]\nexclude: [ordering.tracks]\ntarget: {url: %q}", rest, mode, schemas, pg.URL())))
		require.Equal(t, "18446744073709551615|-0.000000000000000000000000000001", pg.Value(t, "SELECT large, exact FROM edges.amounts WHERE id = 1"))
		require.Equal(t, "üœ|表|🛶 canoe", pg.Value(t, "SELECT western, japanese, wide FROM edges.strings WHERE western <> ''"))

		testbed.MustRun(t, testbed.Command(t, "job", "run", p.backJob(t, pg, schemas, back)))
		require.Equal(t, types("'edges', 'ordering', 'evolving', 'shapes'"), types("'"+back+"'"))
		sums, compared := p.source.Checksums(t), 0
		for name, sum := range sums {
			if table, returned := strings.CutPrefix(name, "`"+back+"`."); returned {
				compared++
				require.Equal(t, sums["`edges`."+table]+sums["`ordering`."+table]+sums["`evolving`."+table]+sums["`shapes`."+table], sum, name)
			}
		}
		require.Equal(t, 15, compared)
	}
}

// testOwnTypes copies a table that no MySQL defined.
func (p toPostgres) testOwnTypes(t *testing.T) {
	pg := p.server.NewDatabase(t, "native")
	pg.Exec(t, "CREATE TYPE mood AS ENUM ('a', 'A')",
		"CREATE TABLE things (tag text, id uuid, ok boolean, n numeric, at timestamptz, list text[], doc jsonb, m mood, essay varchar(30000), PRIMARY KEY (tag, id))",
		"CREATE INDEX ON things (essay, n)",
		`INSERT INTO things SELECT tag, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, 1.5, '2040-01-01 09:00+09', '{x,NULL}', '{"k": 1.50}', 'A', 'é'
			FROM unnest(ARRAY['e', 'E', 'e ', 'é']) tag`)
	testbed.MustRun(t, testbed.Command(t, "job", "run", p.backJob(t, pg, "public.*", "native")))
	require.Equal(t, `4|1|1.5|2040-01-01 00:00:00.000000|["x", null]|{"k": 1.5}|A|é`, p.source.Value(t,
		"SELECT CONCAT_WS('|', COUNT(*), ok, n + 0e0, at, list, doc, m, essay) FROM native.things GROUP BY ok, n, at, list, doc, m, essay"))
}

// testStops meets values that PostgreSQL cannot hold, and a statement whose result only MySQL knows.
func (p toPostgres) testStops(t *testing.T) {
	p.source.Exec(t, "SET sql_mode = ''", "CREATE DATABASE odd", "CREATE TABLE odd.t (id INT PRIMARY KEY, day DATE, note TEXT)",
		"INSERT INTO odd.t VALUES (1, '2024-01-01', 'fine'), (2, '0000-00-00', 'no day')")
	pg := p.server.NewDatabase(t, "odd")
	job := p.writeJob(t, "odd", fmt.Sprintf("tables: [odd.*]\ntarget: {url: %q}", pg.URL())).Path
	base, err := os.ReadFile(job)
	require.NoError(t, err)
	run := func(more string) testbed.Result {
		require.NoError(t, os.WriteFile(job, append(base, more...), 0o600))
		result := testbed.Run(t, testbed.Command(t, "job", "run", job, "--until", p.source.Executed(t).String()))
		require.NotContains(t, result.Stdout+result.Stderr, testbed.PostgresPassword)
		return result
	}
	stops := func(more, pattern string) {
		result := run(more)
		require.NotZero(t, result.ExitCode)
		require.Regexp(t, pattern, result.Stderr)
	}
	ends := func(more string) {
		result := run(more)
		require.Zero(t, result.ExitCode, result.Stderr)
	}
	stops("", `odd.t \(id = 2\).*column day.*0000-00-00.*error_limit`)
	ends("error_limit: 1")
	nul := p.source.Commit(t, `INSERT INTO odd.t VALUES (3, NULL, 'a\0b'), (4, NULL, 'fine')`)
	stops("error_limit: 1", `odd.t \(id = 3\).*`+nul.String()+`.*column note.*NUL`)
	ends("error_limit: 2")
	require.Len(t, linesOfFiles(t, filepath.Join(filepath.Dir(job), "odd.rejects.jsonl")), 2)

	generated := p.source.Commit(t, "SET sql_mode = ''", "ALTER TABLE odd.t ADD twice INT AS (id * 2) STORED")
	p.source.Exec(t, "INSERT INTO odd.t (id) VALUES (5)")
	stops("error_limit: 2\nresync_limit: 0", generated.String()+".*column twice.*by hand.*skip")
	// The resync meets the two bad rows again, and they count once.
	ends("error_limit: 2")
	require.Equal(t, []string{"1|2", "4|8", "5|10"}, pg.Query(t, "SELECT id, twice FROM odd.t ORDER BY id"))
}

// transferAround moves money, keys and definitions until it is told to stop.
func (p toPostgres) transferAround(t *testing.T, accounts int) *testbed.Load {
	n := 0
	return testbed.StartLoad(t, p.source, testbed.LoadOptions{Seed: 3, Pause: 10 * time.Millisecond, Database: "bank"}, func(random *rand.Rand) []string {
		from, to := 1+random.IntN(accounts), 1+random.IntN(accounts)
		statements := []string{
			"BEGIN",
			fmt.Sprintf("UPDATE accounts SET balance = balance - 7 WHERE id = %d", from),
			fmt.Sprintf("INSERT INTO journal VALUES (%d)", to%5),
			fmt.Sprintf("UPDATE IGNORE accounts SET card = %d WHERE id = %d", random.IntN(2*accounts), to),
			fmt.Sprintf("UPDATE accounts SET balance = balance + 7 WHERE id = %d", to),
			fmt.Sprintf("DELETE FROM journal WHERE branch = %d LIMIT 1", from%7),
			"COMMIT",
		}
		if n++; n%40 == 0 {
			statements = []string{fmt.Sprintf("ALTER TABLE accounts DROP era, ADD era INT NOT NULL DEFAULT %d", n), "RENAME TABLE journal TO spare, spare TO journal"}
		}
		return statements
	})
}

// testBank kills a job in its copy and in its stream, and takes PostgreSQL away, all under load.
func (p toPostgres) testBank(t *testing.T) {
	testbed.Long(t)
	const accounts = 900
	p.source.Exec(t, "CREATE DATABASE bank", "USE bank", "CREATE TABLE accounts (id INT PRIMARY KEY, card INT UNIQUE, balance INT, era INT, KEY (balance))",
		"CREATE TABLE journal (branch INT)", "CREATE TABLE marks (id INT PRIMARY KEY)",
		fmt.Sprintf("INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, i, 100, 0 FROM n", accounts))
	pg := p.server.NewDatabase(t, "bank")
	job := p.writeJob(t, "bank", fmt.Sprintf("tables: [bank.*]\ntarget: {url: %q}", pg.URL()))
	load := p.transferAround(t, accounts)
	streaming, marks := false, 0
	waitFor := func(query string) {
		testbed.Eventually(t, query, func() error {
			require.True(t, job.Running(), "the job has ended")
			if streaming {
				require.Equal(t, fmt.Sprint(accounts*100), pg.Value(t, "SELECT sum(balance) FROM bank.accounts"))
			}
			if len(pg.Query(t, query)) == 0 {
				return os.ErrNotExist
			}
			return nil
		})
	}
	flows := func(times int) {
		for range times {
			marks++
			p.source.Exec(t, fmt.Sprintf("INSERT INTO bank.marks VALUES (%d)", marks))
			waitFor(fmt.Sprintf("SELECT FROM bank.marks WHERE id = %d", marks))
		}
	}

	// The limit holds the first run inside its copy.
	const slowly = "limit: {rows_per_second: 200}"
	job.Add(t, slowly)
	job.Start(t)
	waitFor("SELECT FROM pg_tables WHERE tablename = 'marks'")
	waitFor("SELECT FROM bank.accounts LIMIT 1")
	job.Kill()
	job.Remove(t, slowly)

	job.RunUntil(t, p.source.Executed(t))
	streaming = true
	for range 3 {
		job.Start(t)
		flows(5)
		job.Kill()
	}
	job.Start(t)
	flows(1)
	pg.Cut()
	for range 20 {
		p.cluster.WaitFor(t, insertFew(t, p.source))
	}
	pg.Heal()
	flows(5)
	job.Kill()

	load.Stop()
	job.RunUntil(t, p.source.Executed(t))
	for _, from := range []string{"id, card, balance, era) AS line FROM bank.accounts", "branch) AS line FROM bank.journal"} {
		var want []string
		for _, row := range p.source.Query(t, "SELECT CONCAT_WS('|', "+from) {
			want = append(want, row["line"])
		}
		require.ElementsMatch(t, want, pg.Query(t, "SELECT CONCAT_WS('|', "+from))
	}
	require.Equal(t, "3", pg.Value(t, "SELECT count(*) FROM pg_indexes WHERE tablename = 'accounts'"))
}

func (p toPostgres) testReservedNames(t *testing.T) {
	p.source.Exec(t, "CREATE DATABASE pg_maps", "USE pg_maps", "CREATE TABLE box (ctid INT PRIMARY KEY, xmin INT)", "CREATE TABLE box_pkey (tableoid INT)",
		"INSERT INTO box VALUES (1, 2)", "INSERT INTO box_pkey VALUES (3), (4)")
	pg := p.server.NewDatabase(t, "reserved")
	job := p.writeJob(t, "reserved", fmt.Sprintf("tables: [pg_maps.*]\ntarget: {url: %q}", pg.URL()))
	job.RunUntil(t, p.source.Executed(t))
	require.Equal(t, 1, strings.Count(job.Log(), "column xmin of pg_maps.box is"))
	job.RunUntil(t, p.source.Commit(t, "UPDATE pg_maps.box SET xmin = 5", "DELETE FROM pg_maps.box_pkey WHERE tableoid = 3"))
	require.Equal(t, []string{"5|4"}, pg.Query(t, `SELECT "XMIN", "TABLEOID" FROM _pg_maps.box, _pg_maps.box_pkey`))
	testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
}
