package migration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// bed is a source, a cluster that follows it, and a target. The servers are in different time zones.
type bed struct {
	source, target *testbed.MySQL
	cluster        *testbed.Cluster
}

func startBed(t *testing.T, members int) *bed {
	t.Helper()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	b := &bed{source: servers[0], target: servers[1], cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: members})}
	b.source.Exec(t, "SET GLOBAL time_zone = '+08:00'")
	b.target.Exec(t, "SET GLOBAL time_zone = '-05:00', GLOBAL sql_mode = 'TRADITIONAL,ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
	b.cluster.Follow(t, b.source.Addr)
	return b
}

// job takes a schema to the target. Its name is the schema's.
func (b *bed) job(t *testing.T, schema, more string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['%[1]s.*']\ntarget: {url: %[4]q}\n%s\n",
		schema, b.reader(t, schema), b.cluster.BinlogURL(), b.writer(t, schema), more)
}

// reader gives the source's account the manual's grants on more schemas, and returns its URL.
func (b *bed) reader(t *testing.T, schemas ...string) string {
	t.Helper()
	return b.source.CreateAccount(t, testbed.Account{User: "migrate", Password: "migrate-Secret", Grants: []string{"job-source"}, Schemas: schemas})
}

// writer is reader for the target.
func (b *bed) writer(t *testing.T, schemas ...string) string {
	t.Helper()
	return b.target.CreateAccount(t, testbed.Account{User: "migrate", Password: "migrate-Secret", Grants: []string{"job-target", "job-definers"}, Schemas: schemas})
}

// finish runs a job to the source's end, and requires equal tables.
func (b *bed) finish(t *testing.T, job *testbed.Job, schemas ...string) {
	t.Helper()
	job.RunUntil(t, b.source.Executed(t))
	want := b.source.Checksums(t, schemas...)
	require.NotEmpty(t, want)
	require.Equal(t, want, b.target.Checksums(t, schemas...))
}

// awaitValue waits until a query on the target gives a value.
func (b *bed) awaitValue(t *testing.T, job *testbed.Job, query, want string) {
	t.Helper()
	conn := b.target.Connect(t)
	job.Await(t, query+" to give "+want, func() error {
		result, err := conn.Execute(query)
		if err != nil {
			return err
		}
		if got, _ := result.GetString(0, 0); got != want {
			return fmt.Errorf("it gives %s", got)
		}
		return nil
	})
}

func numbers(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE d AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM d WHERE i < 99) "+
		"SELECT a.i * 10000 + b.i * 100 + c.i AS n FROM d a, d b, d c WHERE a.i <= %d AND a.i * 10000 + b.i * 100 + c.i < %d) AS numbers", n/10000, n)
}

// startLoad runs each round of a script as a transaction. One that the server refuses is rolled back.
func startLoad(t *testing.T, server *testbed.MySQL, seed uint64, pause time.Duration, scripts ...testbed.Script) *testbed.Load {
	t.Helper()
	transactions := make([]testbed.Script, len(scripts))
	for i, script := range scripts {
		transactions[i] = func(r *rand.Rand) []string { return slices.Concat([]string{"BEGIN"}, script(r), []string{"COMMIT"}) }
	}
	return testbed.StartLoad(t, server, testbed.LoadOptions{Seed: seed, Pause: pause, MayConflict: true}, transactions...)
}
