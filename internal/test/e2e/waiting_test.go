package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

func requireWarning(t *testing.T, cluster *testbed.Cluster, part string) types.SyncerStatus {
	t.Helper()
	return cluster.WaitForSyncer(t, "to warn of "+part, func(status types.SyncerStatus) bool {
		return strings.Contains(strings.Join(status.Warnings, "\n"), part)
	})
}

func TestSourceWhoseCommitsWait(t *testing.T) {
	t.Parallel()
	started := time.Now()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	source.Exec(t, "CREATE DATABASE app", createNotes)
	cluster, _ := startSingle(t)
	control := source.Connect(t)
	limit := func(t *testing.T, perSecond units.Size) {
		cluster.StartSyncer(t, types.SyncerRequest{BytesPerSecond: &perSecond})
	}
	requireLag := func(t *testing.T, seconds float64) {
		cluster.WaitForSyncer(t, fmt.Sprint("to lag by ", seconds), func(s types.SyncerStatus) bool { return s.LagSeconds != nil && *s.LagSeconds >= seconds })
	}
	// startCommits returns once all wait. A session ends with its commit.
	startCommits := func(t *testing.T, sessions ...[]string) (awaitAll func()) {
		returned := make(chan error, len(sessions))
		for _, statements := range sessions {
			go func() { returned <- source.TryExec(statements...) }()
		}
		testbed.Eventually(t, "the commits to wait", func() error {
			require.Empty(t, returned)
			if owned := testbed.Value(t, control, "SELECT @@GLOBAL.gtid_owned"); strings.Count(owned, "#") < len(sessions) {
				return errors.New("the source owns " + owned)
			}
			return nil
		})
		return func() {
			for range sessions {
				require.NoError(t, testbed.Receive(t, "a commit", returned))
			}
		}
	}

	t.Run("the first lag is the age of the backlog", func(t *testing.T) {
		request := testbed.SourceRequest(source.Addr)
		request.SemiSync, request.BytesPerSecond = new(true), new(units.Size(1<<10))
		request.StartFrom = new(source.Executed(t).String())
		insert(t, source, 1, 1<<20)
		committed := time.Now()
		cluster.StartSyncer(t, request)
		status := cluster.WaitForSyncer(t, "to know its lag", func(s types.SyncerStatus) bool { return s.LagSeconds != nil })
		require.Positive(t, *status.LagSeconds)
		require.Less(t, *status.LagSeconds, time.Since(started).Seconds())
		requireLag(t, time.Since(committed).Seconds())
	})
	limit(t, 0)
	source.RequireSemiSyncAcks(t)
	cluster.WaitUntilLossless(t)

	t.Run("the lag counts a commit that waits", func(t *testing.T) {
		limit(t, 1<<10)
		awaitAll := startCommits(t, []string{"INSERT INTO app.notes (body) VALUES (REPEAT('x', 1 << 20))"})
		requireLag(t, 1)
		limit(t, 0)
		awaitAll()
		cluster.WaitForSyncer(t, "to have no lag", func(s types.SyncerStatus) bool { return s.LagSeconds != nil && *s.LagSeconds == 0 })
	})

	t.Run("and one that waits for another replica", func(t *testing.T) {
		testbed.Query(t, control, "SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = 2")
		awaitAll := startCommits(t, []string{insertNote})
		require.GreaterOrEqual(t, *requireWarning(t, cluster, "waits for 2 semi-sync replicas and has 1").LagSeconds, 1.0)
		testbed.Query(t, control, "SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = 1")
		awaitAll()
	})

	t.Run("commits with and without a tag return after an outage", func(t *testing.T) {
		cluster.StopSyncer(t)
		awaitAll := startCommits(t, []string{insertNote}, []string{"SET gtid_next = 'AUTOMATIC:batch'", insertNote})
		cluster.StartSyncer(t, types.SyncerRequest{})
		awaitAll()
	})

	t.Run("commits that have taken every connection return", func(t *testing.T) {
		source.CreateAccount(t, testbed.Account{User: "reserved", Password: testbed.Password, Grants: []string{"syncer", "syncer-lossless"}})
		cluster.StopSyncer(t)
		testbed.Eventually(t, "the syncer to leave", func() error {
			if count := testbed.Value(t, control, "SELECT COUNT(*) FROM information_schema.processlist WHERE user IN ('repl', 'admin')"); count != "1" {
				return errors.New(count + " sessions are open")
			}
			return nil
		})
		awaitAll := startCommits(t, []string{insertNote}, []string{insertNote}, []string{insertNote})
		testbed.Query(t, control, "SET GLOBAL max_connections = 4")
		_, err := cluster.TryStartSyncer(t, types.SyncerRequest{})
		requireRefusal(t, err, "max_connections", "CONNECTION_ADMIN")
		require.NotContains(t, err.Error(), "password")

		cluster.StartSyncer(t, types.SyncerRequest{MySQLUser: new("reserved")})
		awaitAll()
		testbed.Query(t, control, "SET GLOBAL max_connections = 100")
		cluster.WaitUntilLossless(t)
	})

	t.Run("the status tells the TLS in use", func(t *testing.T) {
		require.Equal(t, "TLS 1.3", cluster.SyncerStatus(t).TLSInUse)
		cluster.StopSyncer(t)
		source.Exec(t, "SET GLOBAL tls_version = 'TLSv1.2', ssl_cipher = 'DHE-RSA-AES128-GCM-SHA256'", "ALTER INSTANCE RELOAD TLS")
		require.Equal(t, "none", cluster.StartSyncer(t, types.SyncerRequest{}).TLSInUse)
		requireWarning(t, cluster, "plain text")
	})
}
