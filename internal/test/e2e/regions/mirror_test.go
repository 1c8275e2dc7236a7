package regions

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestColdStartFromAMirror(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 3, testbed.MySQLOptions{})
	source, mirror, target := servers[0], servers[1], servers[2]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
	cluster.Follow(t, source.Addr)
	source.Exec(t, "CREATE USER cold IDENTIFIED BY 'cold-Secret'", "GRANT ALL ON *.* TO cold")
	writers := testbed.StartWriters(t, source, 3, 5*time.Millisecond)
	source.Exec(t, "CREATE TABLE writers.heap (v INT)", "INSERT INTO writers.heap VALUES (1), (1)", "CREATE TABLE writers.brief (id INT PRIMARY KEY)")
	account := func(grants string) testbed.Account {
		return testbed.Account{User: grants, Password: "job-Secret", Grants: []string{grants}, Schemas: []string{"writers"}}
	}
	keeper := testbed.NewJob(t, "name: keeper\nsource: {url: %q, binlog: %q}\ntables: ['writers.*']\ntarget: {url: %q}",
		source.CreateAccount(t, account("job-source")), cluster.BinlogURL(), mirror.CreateAccount(t, account("job-target")))
	keeper.Start(t)
	keeper.AwaitLog(t, "following the log", 1)

	const file = "name: cold\nsource: {url: 'mysql://cold:cold-Secret@%s', binlog: %q, snapshot: {url: %q, job: %s}}\ntables: ['%s']\ntarget: {url: %q}\non_gap: resnapshot"
	newJob := func(keeper, tables string) *testbed.Job {
		return testbed.NewJob(t, file, source.Addr, cluster.BinlogURL(), mirror.CreateAccount(t, account("job-mirror")), keeper, tables, target.CreateAccount(t, account("job-target")))
	}
	source.Exec(t, "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
	newJob("nobody", "writers.*").Fails(t, "no mirror")
	newJob("keeper", "*.*").Fails(t, "may lack")

	job := newJob("keeper", "writers.*")
	job.Start(t)
	source.Exec(t, "ALTER TABLE writers.heap ADD w INT", "INSERT INTO writers.heap VALUES (2, 2)")
	job.AwaitLog(t, "following the log", 1)
	writers.WaitForMore(t, 50)
	writers.Stop(t)
	finish := func() {
		job.RunUntil(t, source.Executed(t))
		require.Equal(t, source.Checksums(t, "writers"), target.Checksums(t, "writers"))
	}
	finish()

	// The job is away while rows and definitions change, and the log of that is purged.
	source.Exec(t, "DELETE FROM writers.written LIMIT 20", "ALTER TABLE writers.heap DROP v", "DROP TABLE writers.brief", "FLUSH BINARY LOGS", "INSERT INTO writers.heap VALUES (3)")
	keeper.RunUntil(t, source.Executed(t))
	keeper.Start(t)
	purged, err := testbed.Call(t, cluster, func(ctx context.Context, api *apiclient.Client) (types.PurgeResult, error) {
		return api.Purge(ctx, types.PurgeRequest{To: cluster.SyncerStatus(t).LastBinlogFile, Force: true})
	})
	require.NoError(t, err)
	require.NotEmpty(t, purged.Files)
	finish()
	require.Contains(t, job.Log(), "copies its tables anew")

	const queries = "SELECT COUNT(*) FROM mysql.general_log WHERE user_host LIKE '%%%s%%' OR command_type = 'Connect' AND argument LIKE '%[1]s@%%'"
	require.NotEqual(t, "0", source.Value(t, fmt.Sprintf(queries, testbed.AdminUser)))
	require.Equal(t, "0", source.Value(t, fmt.Sprintf(queries, "cold")))
}
