package postgres

import (
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// logInAs makes later readers and writers use a new role without privileges.
func (f *fixture) logInAs(role string) {
	var err error
	f.url, err = Connectors()[0].ParseURL(f.pg.CreateRole(f, role), endpoint.Origin{})
	require.NoError(f, err)
}

func (f *fixture) preflight(tables ...*model.Table) error {
	return checkTarget(f.Context(), &endpoint.TargetCheck{URL: f.url, Tables: tables, Current: true,
		Attempt: &endpoint.Attempt{Policy: endpoint.Policy{Streams: true, Accept: f.policy.Accept}, Copies: true}})
}

// paste runs the statements that a refusal lists.
func (f *fixture) paste(refusal error) {
	require.Error(f, refusal)
	statements := regexp.MustCompile(`(?m)^    .*;$`).FindAllString(refusal.Error(), -1)
	require.NotEmpty(f, statements, refusal)
	f.pg.Exec(f, statements...)
}

func (f *fixture) define(sql string) *model.Table { return f.follow(sql).Tables[0].After }

func testMissingGrants(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA s", `CREATE TABLE s."It's" (id serial PRIMARY KEY, own serial)`, "REVOKE CONNECT ON DATABASE db_grants FROM PUBLIC")
	f.follow("CREATE DATABASE other")
	tables := []*model.Table{f.define("CREATE TABLE `It's` (id INT PRIMARY KEY)"), f.define("CREATE TABLE new (id INT)"), f.define("CREATE TABLE other.t (id INT)")}
	f.logInAs("newcomer")
	f.paste(f.preflight(tables...))
	f.paste(f.preflight(tables...))
	require.NoError(f, f.preflight(tables...))

	f.writer.Close()
	f.reopen(2)
	for _, table := range tables {
		_, err := f.writer.Prepare(f.Context(), table)
		require.NoError(f, err)
		require.NoError(f, f.writer.Empty(f.Context(), table))
		f.copy(table, row(1))
		f.apply(model.Change{Table: table, Before: row(1), After: row(2)})
	}
	require.NoError(f, f.writer.Finish(f.Context(), tables))

	f.logInAs("onlooker")
	f.pg.Exec(f, "GRANT CONNECT ON DATABASE db_grants TO onlooker")
	reader := f.reader()
	reader.counters = true
	_, refusal := reader.Tables(f.Context(), func(model.Name) bool { return true })
	f.paste(refusal)
	table, rows, _ := f.read("It's")
	require.Len(f, rows, 1)
	next, err := f.reader().NextID(f.Context(), table)
	require.NoError(f, err)
	require.EqualValues(f, 3, next)
}

const meddleSQL = "CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 0; RETURN NEW; END'"

func testTargetsThatAlterRows(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA s", meddleSQL, "CREATE COLLATION folding (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
	var tables []*model.Table
	var causes []string
	for name, c := range map[string]struct{ sql, cause string }{
		"parted": {"CREATE TABLE @ (id int, v text) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF @ DEFAULT;" +
			"CREATE TRIGGER hidden BEFORE INSERT ON part FOR EACH ROW EXECUTE FUNCTION meddle()", `s.parted has triggers.*\(hidden\)`},
		"ruled":     {"CREATE TABLE @ (id int, v text); CREATE RULE keep AS ON DELETE TO @ DO INSTEAD NOTHING", `s.ruled has triggers or rules.*\(keep\)`},
		"computed":  {"CREATE TABLE @ (id int, v text GENERATED ALWAYS AS ('x') STORED)", "v of s.computed is generated"},
		"unlogged":  {"CREATE UNLOGGED TABLE @ (id int, v text)", "could lose rows of s.unlogged"},
		"folded":    {"CREATE TABLE @ (id int, v text COLLATE folding UNIQUE)", "v of s.folded is in a unique key"},
		"cascading": {"CREATE TABLE @ (id int PRIMARY KEY, v text, up int REFERENCES @ ON DELETE CASCADE)", "of s.cascading cascades"},
		"inherited": {"CREATE TABLE @ (id int, v text); CREATE TABLE heir () INHERITS (@); INSERT INTO heir VALUES (1)", `public.heir \(of s.inherited\)`},
		"narrow":    {"CREATE TABLE @ (id int); INSERT INTO @ VALUES (1)", "s.narrow has no column v.*\n.*s.narrow already has rows"},
	} {
		f.pg.Exec(f, strings.ReplaceAll(c.sql, "@", "s."+name))
		tables, causes = append(tables, f.define("CREATE TABLE "+name+" (id INT, v VARCHAR(9) COLLATE utf8mb4_bin)")), append(causes, c.cause)
	}
	refusal := f.preflight(tables...)
	require.Error(f, refusal)
	for _, cause := range causes {
		require.Regexp(f, cause, refusal.Error())
	}
	f.policy.Accept = []string{endpoint.AcceptTriggers}
	require.NoError(f, f.preflight(f.table("parted"), f.table("ruled"), f.table("cascading")))
}

func testTargetChangedLater(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(5,2))")
	f.apply(model.Change{Table: table, After: row(1, "1.50")})
	f.pg.Exec(f, "ALTER TABLE s.t ALTER v TYPE numeric(5,1)")
	f.apply(model.Change{Table: table, After: row(2, "1.55")})
	f.wasRejected("^2: column v")
	f.pg.Exec(f, meddleSQL, "CREATE TRIGGER late BEFORE INSERT ON s.t FOR EACH ROW EXECUTE FUNCTION meddle()")
	require.ErrorContains(f, f.writer.Copy(f.Context(), f.chunk(table, row(3, "1.50"))), "(late)")
	_, err := f.tryApply(f.transaction(model.Change{Table: table, After: row(3, "1.50")}))
	require.ErrorContains(f, err, "(late)")
	f.holds("TABLE s.t", "1|1.5")
}

func testTextAsMoments(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA s", `CREATE TABLE s.t (id int, day date, at timestamp, zoned timestamptz(1), span interval day, letter "char")`)
	table := f.prepare("CREATE TABLE t (id INT, day TEXT, at TEXT, zoned TEXT, span TEXT, letter TEXT)")
	with := func(id, column int, text string) model.Row {
		r := row(id, nil, nil, nil, nil, nil)
		r[column] = model.Of(text)
		return r
	}
	f.copy(table, row(0, "1 Feb 2024", "2024-02-01T10:00:00", "2040-02-01 10:00:00.5+02", nil, "a"),
		with(1, 1, "01/02/03"), with(2, 1, "2024-02-01T10:00"), with(3, 2, "now"), with(4, 2, "2024-02-01 10:00:00+02"),
		with(5, 3, "2024-02-01 10:00:00.55Z"), with(6, 4, "1 day 02:00"), with(7, 5, "ab"))
	f.wasRejected("^1: column day", "^2: column day", "^3: column at", "^4: column at", "^5: column zoned", "^6: column span", "^7: column letter")
	f.holds("TABLE s.t", "0|2024-02-01|2024-02-01 10:00:00|2040-02-01 08:00:00.5+00|NULL|a")
}
