//go:build compat

package compat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const (
	// The load never writes the rows up to coldRows, which have coldValue. To see that again is to see a row sent again.
	coldRows, shopRows = 150, 300
	coldValue          = "untouched"
	// Rules drop this column, whose values all begin with withheldValue.
	withheldColumn, withheldValue = "card", "withheld-"
)

var (
	workingTable = regexp.MustCompile(`_(orders|customers|events_\d)_(new|old|gho|ghc|(\d+_)?del)|pt_osc_`)
	resyncEnd    = regexp.MustCompile(`the resync of \S+ is complete`)
	resyncLine   = regexp.MustCompile(`resyncing (\S+): .*`)
)

// shop is a source, and the jobs that follow it with the manual's grants.
type shop struct {
	*topology
	jobs     []*shopJob
	messages *messageTarget
	marks    int
}

type shopJob struct {
	*testbed.Job
	name    string
	targets []watchedTarget
	// tables has the source table that each of the targets' is like.
	tables    map[string]string
	withholds bool
	// logged is how much of the log has been judged.
	logged int
}

func openShop(t *testing.T, version string) *shop {
	t.Helper()
	s := &shop{topology: follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{Version: version}), 1)}
	var rows []string
	for id := 1; id <= shopRows; id++ {
		rows = append(rows, fmt.Sprintf("(%d, %d, %[1]d.25, '%[3]s')", id, id%20+1, map[bool]string{true: coldValue, false: "busy"}[id <= coldRows]))
	}
	const common = "id INT AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, total DECIMAL(10, 2) NOT NULL, state VARCHAR(20) NOT NULL"
	s.commit(t, "CREATE DATABASE percona", "CREATE DATABASE shop", "USE shop",
		"CREATE TABLE marks (id INT PRIMARY KEY, mark INT)", "INSERT INTO marks VALUES (1, 0)",
		"CREATE TABLE events_1 ("+common+")", "INSERT INTO events_1 VALUES "+strings.Join(rows, ", "),
		"CREATE TABLE events_2 ("+common+")", "INSERT INTO events_2 SELECT id + 100000, customer, total, state FROM events_1",
		"CREATE TABLE orders ("+common+", card VARCHAR(30), remark VARCHAR(20), coupon INT, legacy INT)",
		"INSERT INTO orders SELECT *, CONCAT('"+withheldValue+"', id), CONCAT('remark ', id), IF(id <= 20, id DIV 2, NULL), id FROM events_1",
		"CREATE TABLE customers ("+common+")", "INSERT INTO customers SELECT * FROM events_1",
		"CREATE TABLE addresses ("+common+", CONSTRAINT lives FOREIGN KEY (customer) REFERENCES customers (id))", "INSERT INTO addresses SELECT * FROM events_1")
	s.startJobs(t)
	s.awaitJobs(t)
	for _, job := range s.jobs {
		job.judge(t)
	}
	return s
}

func (s *shop) startJobs(t *testing.T) {
	t.Helper()
	servers, postgres := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{}), testbed.StartPostgres(t)
	target, consumer := servers[0], servers[1]
	from := s.source.CreateAccount(t, testbed.Account{User: "migrate", Password: "from-Secret-1", Grants: []string{"job-source"}, Schemas: []string{"shop", "percona"}})
	to := target.CreateAccount(t, testbed.Account{User: "migrate", Password: "to-Secret-1", Grants: []string{"job-target"},
		Schemas: []string{"shop", "percona", "even", "odd", "trimmed", "merged"}})
	schema := func(name string) watchedTarget {
		return &mysqlTarget{server: target, schema: name, seen: target.Executed(t)}
	}
	file := filepath.Join(t.TempDir(), "messages.jsonl")
	s.messages = consumeMessages(t, file, consumer)
	// A copy sends only rows.
	for _, table := range []string{"marks", "orders", "customers", "addresses"} {
		testbed.Query(t, s.messages.conn, s.source.Row(t, "SHOW CREATE TABLE shop."+table)["Create Table"])
	}
	testbed.Query(t, s.messages.conn, "ALTER TABLE orders DROP "+withheldColumn)

	const (
		named = "tables: [shop.marks, shop.orders, shop.customers, shop.addresses]\n"
		drop  = "rules: [{table: shop.orders, columns: {" + withheldColumn + ": null}}]\n"
	)
	same := func(names ...string) map[string]string {
		tables := map[string]string{}
		for _, name := range append(names, "marks", "orders", "customers", "addresses") {
			tables[name] = name
		}
		return tables
	}
	add := func(name string, tables map[string]string, settings string, targets ...watchedTarget) {
		job := testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\n%s\n", name, from, s.cluster.BinlogURL(), settings)
		job.Start(t)
		s.jobs = append(s.jobs, &shopJob{Job: job, name: name, targets: targets, tables: tables, withholds: strings.Contains(settings, drop)})
	}
	add("sharded", same(), named+fmt.Sprintf(`target: {shards: ["%s/even", "%[1]s/odd"]}
rules:
  - {table: shop.marks, broadcast: true}
  - {table: shop.customers, shard_by: id %% 2}
  - {table: "shop.*", shard_by: customer %% 2}`, to), schema("even"), schema("odd"))
	add("trimmed", same(), named+drop+fmt.Sprintf("target: {url: %q}", to+"/trimmed"), schema("trimmed"))
	add("postgres", same(), named+drop+fmt.Sprintf("target: {url: %q}", postgres.CreateRole(t, "migrate", "postgres-target")), watchPostgres(t, postgres))
	add("messages", same(), named+drop+fmt.Sprintf("target: {url: %q}", "file://"+file), s.messages)
	add("wildcard", same("events_1", "events_2"), fmt.Sprintf("tables: [shop.*, percona.*]\ntarget: {url: %q}", to), schema("shop"))
	add("merged", map[string]string{"marks": "marks", "events": "events_1"}, fmt.Sprintf(
		"tables: [shop.marks, shop.events_1, shop.events_2]\nrules: [{table: shop.events_*, to: events}]\ntarget: {url: %q}", to+"/merged"), schema("merged"))
}

// startLoad inserts, updates and deletes rows of every table, by columns that no change takes away.
// Rounds fail while a tool has taken a table away, and where they deadlock with its triggers.
func (s *shop) startLoad(t *testing.T) *testbed.Load {
	t.Helper()
	write := func(table string, first int, random *rand.Rand) []string {
		busy := func() int { return first + coldRows + random.IntN(shopRows-coldRows) }
		id := busy()
		return []string{
			"BEGIN",
			fmt.Sprintf("UPDATE %s SET total = total + 1, customer = %d WHERE id = %d", table, 1+random.IntN(20), busy()),
			fmt.Sprintf("DELETE FROM %s WHERE id IN (%d, %d)", table, id, busy()),
			fmt.Sprintf("INSERT INTO %s (id, customer, total, state) VALUES (%d, %d, 0.5, 'new')", table, id, 1+random.IntN(20)),
			"COMMIT",
		}
	}
	return testbed.StartLoad(t, s.source, testbed.LoadOptions{Seed: uint64(s.marks), Pause: 150 * time.Millisecond, Database: "shop", MayConflict: true},
		func(random *rand.Rand) []string {
			return append(write("orders", 1, random),
				fmt.Sprintf("UPDATE orders SET card = '%s%d' WHERE id = %d", withheldValue, random.Int32(), coldRows+1+random.IntN(shopRows-coldRows)))
		},
		func(random *rand.Rand) []string {
			return slices.Concat(write("customers", 1, random), write("addresses", 1, random), write("events_1", 1, random), write("events_2", 100001, random))
		})
}

// awaitJobs waits until every target has all that the source has now, but for tables under a resync.
func (s *shop) awaitJobs(t *testing.T) {
	t.Helper()
	s.marks++
	s.source.Exec(t, fmt.Sprint("UPDATE shop.marks SET mark = ", s.marks))
	for _, job := range s.jobs {
		for _, target := range job.targets {
			job.Await(t, "the job "+job.name+" to catch up", func() error {
				if got := target.mark(t); got != strconv.Itoa(s.marks) {
					return fmt.Errorf("it is at mark %q of %d", got, s.marks)
				}
				return nil
			})
		}
	}
}

// settle keeps the load going until each resync that has begun has ended, and waits for the rest of it.
func (s *shop) settle(t *testing.T, load *testbed.Load) {
	t.Helper()
	s.awaitJobs(t)
	for _, job := range s.jobs {
		job.Await(t, "the resyncs of the job "+job.name, func() error {
			// A resync that starts over is announced again, and a change here resyncs one table at most.
			log := job.Log()
			if begun := strings.LastIndex(log, `msg="resyncing `); begun >= 0 && !resyncEnd.MatchString(log[begun:]) {
				return errors.New("one has not ended")
			}
			return nil
		})
	}
	load.Stop()
	s.awaitJobs(t)
}

// arrivals is what a job has done since it was last judged.
type arrivals struct {
	// ddl has that of each target.
	ddl [][]string
	// resyncs has the lines that announce them.
	resyncs   []string
	sentAgain bool
}

// judge requires that nothing has leaked.
func (j *shopJob) judge(t *testing.T) (got arrivals) {
	t.Helper()
	log := j.Log()
	log, j.logged = log[j.logged:], len(log)
	got.resyncs = resyncLine.FindAllString(log, -1)
	assert.NotContains(t, log, "Secret", j.name)
	assert.NotContains(t, log, withheldValue, j.name)
	assert.NotContains(t, log, "pt_osc_", j.name)
	for _, target := range j.targets {
		ddl, all := target.news(t)
		got.ddl, got.sentAgain = append(got.ddl, ddl), got.sentAgain || strings.Contains(all, coldValue)
		assert.Empty(t, workingTable.FindAllString(all, 3), "the job %s has sent a working table. Its DDL: %q", j.name, ddl)
		if j.withholds {
			assert.False(t, strings.Contains(all, withheldValue), "the job %s has sent a withheld value", j.name)
			assert.False(t, strings.Contains(all, withheldColumn), "the job %s has named the withheld column. Its DDL: %q", j.name, ddl)
		}
	}
	return got
}

// requireEqualJobs requires the same tables, columns and rows as a source that is not written to.
func (s *shop) requireEqualJobs(t *testing.T) {
	t.Helper()
	columns := columnsOf(t, s.source, "shop")
	for _, job := range s.jobs {
		for _, target := range job.targets {
			got := target.columns(t)
			require.Len(t, got, len(job.tables), "the tables of the job %s", job.name)
			for table, like := range job.tables {
				want := slices.DeleteFunc(slices.Clone(columns[like]), func(name string) bool { return job.withholds && name == withheldColumn })
				require.ElementsMatch(t, want, got[table], "the columns of %s of the job %s", table, job.name)
			}
		}
		if job.name != "messages" {
			testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
		}
	}
	for _, table := range []string{"orders", "customers", "addresses"} {
		kept := slices.DeleteFunc(columns[table], func(name string) bool { return name == withheldColumn })
		query := "SELECT " + strings.Join(kept, ", ") + " FROM shop." + table + " ORDER BY id"
		require.Equal(t, s.source.Query(t, query), s.messages.server.Query(t, query), "%s as the messages have it", table)
	}
}
