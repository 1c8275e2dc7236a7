package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/jobfile"
	"binraft/internal/test/testbed"
)

const appPassword = "app-Secret-1"

// inspect runs the checks of a job whose source.url has the login app, and returns what they logged.
func inspect(t *testing.T, addr, tables string, members ...string) (string, error) {
	t.Helper()
	text := fmt.Sprintf("name: j\ntables: [%s]\ntarget: {url: 'stdout:'}\nsource:\n  url: mysql://app:%s@%s\n  binlog: mysql://%s:%s@%s\n",
		tables, appPassword, addr, testbed.User, testbed.Password, strings.Join(members, ","))
	job, err := jobfile.Parse([]byte(text), t.TempDir(), func(string) (string, bool) { return "", false })
	require.NoError(t, err)
	var logged strings.Builder
	log := logrus.New()
	log.SetOutput(&logged)
	err = (&preflight.Attempt{Job: job, SourcesOnly: true, Log: log}).Check(t.Context())
	require.NotContains(t, fmt.Sprint(err, &logged), "Secret")
	return logged.String(), err
}

func requireFailures(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		require.ErrorContains(t, err, part)
	}
	require.False(t, endpoint.IsRetryable(err), "%v", err)
}

func TestPreflight(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Flags: []string{"--binlog-ignore-db=scratch"}})
	source, replica := servers[0], servers[1]
	source.Exec(t, "CREATE DATABASE app", createNotes,
		"CREATE DATABASE hr", "CREATE TABLE hr.pay (id INT PRIMARY KEY, amount INT INVISIBLE)", "CREATE TABLE hr.staff (id INT PRIMARY KEY)",
		"CREATE DATABASE vault", "CREATE TABLE vault.keys (id INT PRIMARY KEY)", "CREATE DATABASE scratch")
	cluster, member := startSingle(t)
	_, other := startSingle(t)
	cluster.Follow(t, source.Addr)
	at, nowhere := member.MySQLAddr, testbed.FreeAddr(t)
	createApp := fmt.Sprintf("CREATE USER app IDENTIFIED BY '%s'", appPassword)

	t.Log("logins and members, all at once")
	_, err := inspect(t, source.Addr, "app.*", nowhere)
	requireFailures(t, err, `refused the login of "app"`, "no member in source.binlog answers")
	_, err = inspect(t, nowhere, "app.*", at)
	require.True(t, endpoint.IsRetryable(err), "%v", err)
	source.Exec(t, createApp, "CREATE ROLE reader", "GRANT SELECT ON app.* TO reader", "GRANT reader TO app",
		"GRANT SELECT (id) ON hr.pay TO app", "GRANT SELECT ON hr.staff TO app")
	_, err = inspect(t, source.Addr, "hr.staff", at, other.MySQLAddr)
	requireFailures(t, err, "are not of one cluster")
	_, err = inspect(t, source.Addr, "hr.staff", other.MySQLAddr)
	requireFailures(t, err, "binraft source start")

	t.Log("an inactive role, a column grant, and tables out of sight")
	_, err = inspect(t, source.Addr, "app.*, hr.*, vault.keys", at)
	requireFailures(t, err, "`hr`.`pay`, `vault`.`keys`", "`app`.*, `hr`.*", "SET DEFAULT ROLE ALL TO 'app'@'%'")
	source.Exec(t, "SET DEFAULT ROLE ALL TO app", "GRANT SELECT ON hr.* TO app")
	logged, err := inspect(t, source.Addr, "app.*, hr.*", nowhere, at)
	require.NoError(t, err)
	require.Contains(t, logged, nowhere+" in source.binlog does not answer")
	_, err = inspect(t, source.Addr, "app.*", nowhere)
	require.True(t, endpoint.IsRetryable(err), "a cluster that is away is no missing grant: %v", err)

	t.Log("what the source logs")
	source.Exec(t, "GRANT SELECT ON scratch.* TO app", "SET GLOBAL binlog_format = 'MIXED'")
	_, err = inspect(t, source.Addr, "app.*, scratch.*", at)
	requireFailures(t, err, "binlog_format=MIXED", "logs no changes of scratch")
	source.Exec(t, "SET GLOBAL binlog_format = 'ROW'")
	cluster.WaitFor(t, source.Executed(t))

	t.Log("a server of another history")
	replica.Exec(t, createApp, "GRANT SELECT ON app.* TO app")
	_, err = inspect(t, replica.Addr, "app.*", at)
	requireFailures(t, err, "no transaction in common", source.Addr)
	replica.Exec(t, "SET GLOBAL gtid_mode = ON_PERMISSIVE")
	_, err = inspect(t, replica.Addr, "app.*", at)
	requireFailures(t, err, "gtid_mode=ON")

	t.Log("a replica will do, once it shows that it filters none of the tables")
	replica.Exec(t, "SET GLOBAL gtid_mode = ON", "DROP USER app", "RESET BINARY LOGS AND GTIDS")
	replica.ReplicateFrom(t, at)
	replica.WaitFor(t, source.Executed(t))
	_, err = inspect(t, replica.Addr, "app.*", at)
	requireFailures(t, err, "GRANT REPLICATION CLIENT")
	const filter = "CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (%s)"
	replica.Exec(t, "SET sql_log_bin = 0", "GRANT REPLICATION CLIENT ON *.* TO app", "STOP REPLICA SQL_THREAD", fmt.Sprintf(filter, "app.notes"), "START REPLICA")
	_, err = inspect(t, replica.Addr, "app.*", at)
	requireFailures(t, err, "replicate-ignore-table=app.notes")
	replica.Exec(t, "STOP REPLICA SQL_THREAD", fmt.Sprintf(filter, "hr.pay"), "START REPLICA")
	_, err = inspect(t, replica.Addr, "app.*", at)
	require.NoError(t, err)
	_, err = inspect(t, replica.Addr, "app.*", source.Addr)
	require.NoError(t, err, "a plain server may give the log")

	t.Log("errant transactions, until the source has them")
	errant := replica.Commit(t, "CREATE DATABASE local")
	_, err = inspect(t, replica.Addr, "app.*", at)
	requireFailures(t, err, errant.String(), "empty transaction")
	source.Exec(t, fmt.Sprintf("SET gtid_next = '%s'", errant), "BEGIN", "COMMIT")
	_, err = inspect(t, replica.Addr, "app.*", at)
	require.NoError(t, err)

	t.Log("a source that the cluster has left")
	replica.WaitFor(t, source.Executed(t))
	replica.Promote(t)
	cluster.Follow(t, replica.Addr)
	cluster.WaitFor(t, insertFew(t, replica))
	_, err = inspect(t, source.Addr, "app.*", at)
	requireFailures(t, err, "as after a failover", "Name the present source, "+replica.Addr, "REPLICATION CLIENT")
	source.Exec(t, "SET sql_log_bin = 0", "GRANT REPLICATION CLIENT ON *.* TO app")
	source.ReplicateFrom(t, at, "SOURCE_DELAY = 3600")
	testbed.Eventually(t, "the former source to pass as a delayed replica", func() error {
		_, err := inspect(t, source.Addr, "app.*", at)
		return err
	})

	t.Log("a server with no cipher in common")
	source.Exec(t, "SET GLOBAL tls_version = 'TLSv1.2', ssl_cipher = 'DHE-RSA-AES128-GCM-SHA256'", "ALTER INSTANCE RELOAD TLS")
	logged, err = inspect(t, source.Addr, "app.*", at)
	require.NoError(t, err)
	require.Contains(t, logged, source.Addr+" offers no usable TLS")
}
