package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestSourceWithBinlogFilters(t *testing.T) {
	t.Parallel()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins(), Flags: []string{"--binlog-ignore-db=scratch", "--binlog-ignore-db=tmp"}})
	source.Exec(t, "CREATE DATABASE app", createNotes)
	cluster, member := startSingle(t)
	requireFilters := func(do, ignore string) {
		t.Helper()
		for _, statement := range []string{"SHOW BINARY LOG STATUS", "SHOW MASTER STATUS"} {
			row := testbed.Query(t, testbed.Connect(t, member.MySQLAddr, testbed.Login{}), statement)[0]
			require.Equal(t, []string{do, ignore}, []string{row["Binlog_Do_DB"], row["Binlog_Ignore_DB"]})
		}
	}

	cluster.FollowSemiSync(t, source.Addr)
	source.RequireSemiSyncAcks(t)
	requireFlowing(t, source, cluster)
	requireFilters("", "scratch,tmp")
	requireNotLossless(t, cluster, "binlog-ignore-db=scratch,tmp")
	require.Contains(t, strings.Join(cluster.SyncerStatus(t).Warnings, "\n"), "binlog-ignore-db=scratch,tmp")

	t.Log("other filters, while a rotation waits for a commit and the source cannot tell them")
	cluster.StopSyncer(t)
	source.Kill()
	source.Options.Flags = []string{"--binlog-do-db=app"}
	source.Start(t)
	source.RequireSemiSyncAcks(t)
	committed := source.StartWaitingCommit(t, insertNote)
	rotated := make(chan error, 1)
	go func() { rotated <- source.TryExec("FLUSH BINARY LOGS") }()
	testbed.Eventually(t, "the rotation to begin", func() error {
		if len(source.Query(t, "SELECT id FROM information_schema.processlist WHERE info = 'FLUSH BINARY LOGS'")) == 0 {
			return errors.New("it has not")
		}
		return nil
	})
	cluster.FollowSemiSync(t, source.Addr)
	require.NoError(t, testbed.Receive(t, "the commit", committed))
	require.NoError(t, testbed.Receive(t, "the rotation", rotated))
	requireFilters("app", "")
	requireNotLossless(t, cluster, "binlog-do-db=app")
}
