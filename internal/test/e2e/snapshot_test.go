package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

func TestSnapshotMeetsTheStream(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, source.Addr)
	login := allowPassthrough(t, cluster, testbed.AdminUser, testbed.AdminPassword)
	member := cluster.Follower(t)

	writers := testbed.StartWriters(t, source, 4, 5*time.Millisecond)
	writers.WaitForMore(t, 50)
	snapshot := testbed.MustRun(t, testbed.ClientTool(t, testbed.MySQL84, "mysqldump", member.MySQLAddr, login, "--single-transaction", "--source-data=2", "--databases", "app", "writers"))
	writers.WaitForMore(t, 50)
	writers.Stop(t)

	set := regexp.MustCompile(`GTID_PURGED=.*'([^'+]+)';`).FindStringSubmatch(snapshot)
	position := regexp.MustCompile(`SOURCE_LOG_FILE='(.+)', SOURCE_LOG_POS=(\d+)`).FindStringSubmatch(snapshot)
	require.NotNil(t, set, snapshot)
	require.NotNil(t, position, snapshot)
	inSnapshot := testbed.ParseSet(t, set[1])
	rest := source.Executed(t).Subtract(inSnapshot)
	require.False(t, rest.Empty())

	// By file and position, on another member: just what the snapshot lacks.
	cluster.WaitFor(t, rest)
	offset, err := strconv.ParseUint(position[2], 10, 32)
	require.NoError(t, err)
	reader := testbed.Dump(t, cluster.Leader(t).MySQLAddr, testbed.DumpOptions{File: position[1], Position: uint32(offset)})
	require.Equal(t, testbed.History(t, source.Addr, inSnapshot, rest), reader.ReadThrough(t, rest))

	// By GTID: a gap or a repeat would show in the rows.
	path := filepath.Join(t.TempDir(), "snapshot.sql")
	require.NoError(t, os.WriteFile(path, []byte(snapshot), 0o600))
	replica.ExecFile(t, path)
	replica.ReplicateFrom(t, member.MySQLAddr)
	testbed.RequireEqual(t, source, replica)
}

func TestSourceSwitchClosesPassthrough(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFrom(t, member.MySQLAddr)
	login := allowPassthrough(t, cluster, testbed.AdminUser, testbed.AdminPassword)
	const whichSource = "SELECT variable_value FROM performance_schema.global_variables WHERE variable_name = 'server_uuid'"

	used, unused := testbed.Connect(t, member.MySQLAddr, login), testbed.Connect(t, member.MySQLAddr, login)
	require.Equal(t, source.UUID, testbed.Value(t, used, whichSource))
	testbed.Query(t, unused, "SET @kept = 'replayed'")

	// This connection reads on the source, and then becomes a dump.
	streaming, err := client.Connect(t.Context(), client.Endpoint{Addr: member.MySQLAddr, User: login.User, Password: login.Password})
	require.NoError(t, err)
	require.NoError(t, streaming.Exec("SHOW DATABASES"))
	_, err = streaming.Dump(client.DumpRequest{ServerID: 77})
	require.NoError(t, err)
	before := readerOf(t, member, 77)

	candidate.WaitFor(t, source.Executed(t))
	candidate.Promote(t)
	cluster.StartSyncer(t, types.SyncerRequest{MySQLAddr: &candidate.Addr})
	requireClosed(t, used)
	requireFlowing(t, candidate, cluster)
	require.Equal(t, candidate.UUID, testbed.Value(t, unused, whichSource))
	require.Equal(t, "replayed", testbed.Value(t, unused, "SELECT @kept FROM app.notes LIMIT 1"))
	require.Equal(t, before.ConnectionID, readerOf(t, member, 77).ConnectionID)
}
