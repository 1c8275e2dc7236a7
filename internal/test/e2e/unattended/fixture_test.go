package unattended

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// bed is a source with its cluster, a target of each kind of database, and a server on which messages are replayed.
type bed struct {
	source, mysql, consumer *testbed.MySQL
	postgres                *testbed.Postgres
	// role is the URL of a role with the manual's grants on postgres.
	role    string
	cluster *testbed.Cluster
}

func startBed(t *testing.T) *bed {
	t.Helper()
	// Only the source has to keep its commits through a crash, and no test kills a server.
	servers := testbed.StartMySQLs(t, 3, testbed.MySQLOptions{Flags: []string{"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"}})
	b := &bed{source: servers[0], mysql: servers[1], consumer: servers[2], postgres: testbed.StartPostgres(t),
		cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}
	b.role = b.postgres.CreateRole(t, "migrate", "postgres-target")
	b.cluster.Follow(t, b.source.Addr)
	return b
}

// The kinds of target.
const (
	toMySQL    = "mysql"
	toPostgres = "postgres"
	toMessages = "messages"
)

// scene is a schema and a job on it, whose accounts have the manual's grants.
// In its SQL and its job file, "@." stands for the schema, and "@aside." for one that those accounts cannot see.
type scene struct {
	*bed
	*testbed.Job
	t        *testing.T
	schema   string
	targets  []string
	consumer *consumer
	// files has the job's messages and its state file.
	files string
	// webhook, if set, gets the messages in place of the consumer's file.
	webhook string
}

func (b *bed) scene(t *testing.T, schema string, targets []string, statements ...string) *scene {
	t.Helper()
	s := &scene{bed: b, t: t, schema: schema, targets: targets, files: t.TempDir()}
	s.consumer = &consumer{server: b.consumer, path: filepath.Join(s.files, "messages"), seen: map[string]bool{}}
	b.source.Exec(t, "CREATE DATABASE "+schema, "CREATE DATABASE "+schema+"_aside")
	s.exec(statements...)
	return s
}

func (s *scene) fill(text string) string {
	return strings.NewReplacer("@aside.", s.schema+"_aside.", "@.", s.schema+".").Replace(text)
}

func (s *scene) inSchema(statements []string) []string {
	all := []string{"USE " + s.schema}
	for _, statement := range statements {
		all = append(all, s.fill(statement))
	}
	return all
}

func (s *scene) exec(statements ...string) {
	s.t.Helper()
	s.source.Exec(s.t, s.inSchema(statements)...)
}

// write writes the job's file, anew if it has one. It takes the whole schema unless the lines say otherwise.
func (s *scene) write(lines ...string) *scene {
	s.t.Helper()
	if s.Job != nil {
		s.Kill()
	} else if slices.Contains(s.targets, toMessages) {
		s.prepareConsumer()
	}
	text := strings.Join(lines, "\n")
	if !strings.Contains(text, "tables:") {
		text += "\ntables: ['@.*']"
	}
	account := func(server *testbed.MySQL, grants string) string {
		return server.CreateAccount(s.t, testbed.Account{User: s.schema, Password: "migrate-Secret", Grants: []string{grants}, Schemas: []string{s.schema}})
	}
	text += "\ntargets:"
	for _, target := range s.targets {
		url := map[string]string{toPostgres: s.role, toMessages: cmp.Or(s.webhook, "file://"+s.consumer.path)}[target]
		if target == toMySQL {
			url = account(s.mysql, "job-target")
			// The manual asks for this where a foreign key's parent is in another schema.
			s.mysql.Exec(s.t, s.fill("GRANT REFERENCES ON @aside.* TO "+testbed.Account{User: s.schema}.Name()))
		}
		text += fmt.Sprintf("\n- url: %q", url)
	}
	s.Job = testbed.NewJob(s.t, "name: %s\nsource: {url: %q, binlog: %q}\nworkers: 2\nstate_file: %q\n%s\n",
		s.schema, account(s.source, "job-source"), s.cluster.BinlogURL(), filepath.Join(s.files, "state"), s.fill(text))
	return s
}

// prepareConsumer gives it the schema's tables without rows, as a job sends no DDL for those that it finds at its start.
func (s *scene) prepareConsumer() {
	statements := []string{"SET foreign_key_checks = 0", "CREATE DATABASE " + s.schema, "USE " + s.schema}
	for table := range s.columns(s.source) {
		if !strings.HasPrefix(table, strangerPrefix) {
			statements = append(statements, s.source.Row(s.t, "SHOW CREATE TABLE "+s.schema+"."+table)["Create Table"])
		}
	}
	s.consumer.server.Exec(s.t, statements...)
}

// strangerPrefix begins the names of the tables that a test's job does not select at its start.
const strangerPrefix = "x"

// run runs the job in a new process to the source's present end, and returns what it has logged meanwhile.
func (s *scene) run() string {
	s.t.Helper()
	s.Kill()
	before := len(s.Log())
	s.RunUntil(s.t, s.source.Executed(s.t))
	return s.Log()[before:]
}

// follow starts the job, and waits until it has copied.
func (s *scene) follow() {
	s.t.Helper()
	const following = "following the log"
	times := strings.Count(s.Log(), following)
	s.Start(s.t)
	s.AwaitLog(s.t, following, times+1)
}

func (s *scene) command(args ...string) testbed.Result {
	s.t.Helper()
	for i := range args {
		args[i] = s.fill(args[i])
	}
	return testbed.Run(s.t, testbed.Command(s.t, args...))
}

// columns returns those of each table of the schema on a MySQL server, in the order of their names, with a * before each that holds bytes.
func (s *scene) columns(server *testbed.MySQL) map[string][]string {
	tables := map[string][]string{}
	for _, row := range server.Query(s.t, "SELECT table_name AS t, CONCAT(IF(data_type LIKE '%blob', '*', ''), column_name) AS c FROM information_schema.columns "+
		"WHERE extra NOT LIKE '%INVISIBLE%' AND table_schema = '"+s.schema+"' ORDER BY CAST(column_name AS BINARY)") {
		tables[row["t"]] = append(tables[row["t"]], row["c"])
	}
	return tables
}

func (s *scene) rowsOn(server *testbed.MySQL, table string, columns []string) (rows []string) {
	var values []string
	for _, column := range columns {
		name, bytes := strings.CutPrefix(column, "*")
		if name = "`" + name + "`"; bytes {
			name = "MD5(" + name + ")"
		}
		values = append(values, "IFNULL(CONVERT("+name+" USING utf8mb4), 'null')")
	}
	for _, row := range server.Query(s.t, fmt.Sprintf("SELECT CONCAT_WS('|', %s) AS r FROM %s.`%s`", strings.Join(values, ", "), s.schema, table)) {
		rows = append(rows, row["r"])
	}
	slices.Sort(rows)
	return rows
}

func (s *scene) rowsOnPostgres(table string, columns []string) []string {
	var values []string
	for _, column := range columns {
		name, bytes := strings.CutPrefix(column, "*")
		if name = `"` + name + `"`; bytes {
			name = "md5(" + name + ")"
		}
		values = append(values, "coalesce("+name+"::text, 'null')")
	}
	rows := s.postgres.Query(s.t, fmt.Sprintf(`SELECT concat_ws('|', %s) FROM %s."%s"`, strings.Join(values, ", "), s.schema, table))
	slices.Sort(rows)
	return rows
}

// tablesOn returns the columns of each table that a target has. Messages are replayed first.
func (s *scene) tablesOn(target string) map[string][]string {
	switch target {
	case toMySQL:
		return s.columns(s.mysql)
	case toMessages:
		s.consumer.replay(s.t, s.schema)
		return s.columns(s.consumer.server)
	}
	tables := map[string][]string{}
	for _, row := range s.postgres.Query(s.t, "SELECT table_name || ' ' || CASE data_type WHEN 'bytea' THEN '*' ELSE '' END || column_name "+
		`FROM information_schema.columns WHERE table_schema = '`+s.schema+`' ORDER BY column_name COLLATE "C"`) {
		table, column, _ := strings.Cut(row, " ")
		tables[table] = append(tables[table], column)
	}
	return tables
}

func (s *scene) rows(target, table string, columns []string) []string {
	if target == toPostgres {
		return s.rowsOnPostgres(table, columns)
	}
	return s.rowsOn(map[string]*testbed.MySQL{toMySQL: s.mysql, toMessages: s.consumer.server}[target], table, columns)
}

// requireEqual requires that every target has these tables as the source has them, and no others but those that may stay.
func (s *scene) requireEqual(tables []string, mayStay ...string) {
	s.t.Helper()
	all := s.columns(s.source)
	for _, target := range s.targets {
		has := s.tablesOn(target)
		for _, table := range tables {
			require.NotEmpty(s.t, all[table], "the source has no table %s", table)
			require.Equal(s.t, all[table], has[table], "the columns of %s on %s", table, target)
			require.Equal(s.t, s.rowsOn(s.source, table, all[table]), s.rows(target, table, all[table]), "the rows of %s on %s", table, target)
		}
		for table := range has {
			stem, _, _ := strings.Cut(table, "_kept_")
			require.True(s.t, slices.Contains(tables, table) || slices.Contains(mayStay, stem), "%s has a table %s", target, table)
		}
	}
}
