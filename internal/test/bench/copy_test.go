//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// startCopySource starts a source that holds the large tables in memory.
func startCopySource(t *testing.T) (source *testbed.MySQL, rows float64) {
	t.Helper()
	_, folder := largeTables(t)
	source = startCopy(t, folder, relaxed())
	return source, warm(t, source)
}

func measureCopy(t *testing.T, results *table) {
	source, rows := startCopySource(t)
	want := source.Checksums(t)
	// speed times the function that prepare returns.
	speed := func(name string, prepare func(t *testing.T, target *testbed.MySQL) (load func())) (rate float64) {
		require.True(t, t.Run(name, func(t *testing.T) {
			target := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
			rate = perSecond(rows, prepare(t, target))
			require.Equal(t, want, target.Checksums(t))
			require.Len(t, target.Query(t, "SELECT 1 FROM information_schema.statistics WHERE table_schema = 'sbtest'"), 2*sysbenchTables, "the indexes")
		}))
		return rate
	}
	var jobRates, dumpRates []float64
	for range rounds { // so that a slow spell of the machine hits both
		dumpRates = append(dumpRates, speed("mysqldump", func(t *testing.T, target *testbed.MySQL) func() {
			// A dump that sets gtid_purged also turns the target's binlog off.
			dump := clientCommand(t, "mysqldump", source, "--single-transaction", "--set-gtid-purged=OFF", "--databases", "sbtest")
			load := clientCommand(t, "mysql", target)
			return func() { runPipeline(t, dump, load) }
		}))
		jobRates = append(jobRates, speed("job", func(t *testing.T, target *testbed.MySQL) func() {
			job := newJob(t, source, nil, target.URL()+withoutTLS)
			return func() { runJob(t, job) }
		}))
	}
	t.Logf("rows/s of the job: %.0f, of mysqldump: %.0f", jobRates, dumpRates)
	ours, peer := median(jobRates), median(dumpRates)
	results.add(result{
		measure: fmt.Sprintf("Copy %.0f rows to MySQL", rows),
		unit:    "rows/s", ours: ours, peer: peer, peerName: `mysqldump \| mysql`,
		target: "at least 1.3×", holds: ours >= 1.3*peer,
	})
}

// measurePostgres gives the peer the tables that the job has made. The peer
// loads with the primary key in place, and builds the other index afterwards.
func measurePostgres(t *testing.T, results *table) {
	source, rows := startCopySource(t)
	server := testbed.StartPostgres(t)
	var ours, peer []float64
	for round := range rounds {
		database := server.NewDatabase(t, fmt.Sprint("round", round))
		job := newJob(t, source, nil, database.DirectURL())
		database.Exec(t, "CHECKPOINT")
		ours = append(ours, perSecond(rows, func() { runJob(t, job) }))
		copied := describePostgres(t, database)

		var pipelines [][]*exec.Cmd
		for _, name := range sysbenchTableNames() {
			index := database.Value(t, "SELECT indexrelid::regclass FROM pg_index WHERE NOT indisprimary AND indrelid = '"+name+"'::regclass")
			createIndex := database.Value(t, "SELECT pg_get_indexdef('"+index+"'::regclass)")
			database.Exec(t, "TRUNCATE "+name, "DROP INDEX "+index)
			pipelines = append(pipelines, []*exec.Cmd{
				clientCommand(t, "mysql", source, "--batch", "--quick", "--skip-column-names", "--execute=SELECT * FROM "+name),
				exec.Command(server.Program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1",
					`--command=\copy `+name+" from pstdin", "--command="+createIndex, database.DirectURL()),
			})
		}
		database.Exec(t, "CHECKPOINT")
		peer = append(peer, perSecond(rows, func() {
			for _, pipeline := range pipelines {
				runPipeline(t, pipeline...)
			}
		}))
		require.Equal(t, describePostgres(t, database), copied)
		database.Exec(t, "DROP SCHEMA sbtest CASCADE") // or autovacuum would work on it in the next round
	}
	t.Logf("rows/s of the job: %.0f, of the pipe: %.0f", ours, peer)
	results.add(result{
		measure: fmt.Sprintf("Copy %.0f rows to PostgreSQL", rows),
		unit:    "rows/s", ours: median(ours), peer: median(peer), peerName: `mysql --batch \| psql`,
		target: "at least 1×", holds: median(ours) >= median(peer),
	})
}

// describePostgres returns the indexes, and a digest of each table.
func describePostgres(t *testing.T, database *testbed.Postgres) string {
	t.Helper()
	lines := database.Query(t, "SELECT indexdef FROM pg_indexes WHERE schemaname = 'sbtest' ORDER BY 1")
	for _, name := range sysbenchTableNames() {
		lines = append(lines, database.Value(t, "SELECT count(*), sum(hashtext(whole::text)) FROM "+name+" AS whole"))
	}
	return strings.Join(lines, "\n")
}
