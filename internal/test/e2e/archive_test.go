package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func waitForRetention(t *testing.T, cluster *testbed.Cluster, what string, ok func(types.Retention) bool) (status types.Retention) {
	t.Helper()
	testbed.Eventually(t, what, func() (err error) {
		status, err = testbed.Call(t, cluster, func(ctx context.Context, api *apiclient.Client) (types.Retention, error) { return api.Retention(ctx) })
		if err == nil && (status.Archive == nil || !ok(status)) {
			err = fmt.Errorf("it is %+v, with the archive %+v", status, status.Archive)
		}
		return err
	})
	return status
}

// waitUntilOnlyArchived closes the source's file, and waits until the members hold only the empty one after it.
func waitUntilOnlyArchived(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster) {
	t.Helper()
	source.Exec(t, "FLUSH BINARY LOGS")
	open := source.Row(t, "SHOW BINARY LOG STATUS")["File"]
	sameFiles(t, cluster, func(files []types.BinlogFile, _ int64) bool { return len(files) == 1 && files[0].SourceFile == open })
}

func download(t *testing.T, m *testbed.Member, file types.BinlogFile) []byte {
	t.Helper()
	var content bytes.Buffer
	require.NoError(t, m.API.Download(t.Context(), types.ExportFile{Name: file.Name, Size: file.Size}, &content))
	return content.Bytes()
}

func verifyWithMysqlbinlog(t *testing.T, paths ...string) {
	t.Helper()
	verify := exec.Command(testbed.Tool(t, testbed.MySQL84, "mysqlbinlog"), append([]string{"--no-defaults", "--verify-binlog-checksum", "--result-file=" + os.DevNull}, paths...)...)
	result := testbed.Run(t, verify)
	require.Zero(t, result.ExitCode, result.Stderr)
	require.Empty(t, result.Stderr)
}

func TestNewReplicaCatchesUpThroughS3(t *testing.T) {
	t.Parallel()
	s3 := testbed.StartS3(t)
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{
		Flags:   append(smallFiles(), "--retain-size", "1", "--archive", s3.URL("shop/db1")),
		Prepare: func(m *testbed.Member) { m.Env = append(m.Env, s3.Env()...) },
	})

	// While the archive is down, the status says so and nothing is purged, whatever the settings or an operator ask.
	s3.Cut()
	cluster.Follow(t, source.Addr)
	insertMebibytes(t, source, 2)
	cluster.WaitFor(t, insert(t, source, 1, 18*mebibyte)) // an upload in parts, and an event in pieces
	waitForRetention(t, cluster, "the archive to fail", func(status types.Retention) bool { return status.Archive.LastError != "" })
	require.Contains(t, strings.Join(cluster.SyncerStatus(t).Warnings, "\n"), "the archive is failing")
	files := sameFiles(t, cluster, anyFiles)
	purge, err := cluster.Leader(t).API.Purge(t.Context(), types.PurgeRequest{To: files[len(files)-1].Name, Force: true})
	require.NoError(t, err)
	require.Empty(t, purge.Files)
	require.Contains(t, purge.KeptBecause, "not archived")
	onDisk := download(t, cluster.Members[0], files[0])

	s3.Heal()
	waitUntilOnlyArchived(t, source, cluster)
	source.PurgeAll(t)
	require.Equal(t, onDisk, s3.Object(t, "shop/db1/"+files[0].Name))

	// An archive that is down is no reason for a replica to give up.
	member := cluster.Follower(t)
	s3.Cut()
	require.Zero(t, testbed.ErrorCode(testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{}).WaitForEnd(t)))
	s3.Heal()

	s3.CutAfter(testbed.ToClient, 5*mebibyte)
	replica.ReplicateFrom(t, member.MySQLAddr)
	connection := readerOf(t, member, replica.ServerID).ConnectionID
	replica.WaitFor(t, source.Executed(t))
	insertFew(t, source)
	testbed.RequireEqual(t, source, replica)
	require.Equal(t, connection, readerOf(t, member, replica.ServerID).ConnectionID, "archive and live stream took two connections")
	for _, m := range cluster.Members {
		require.NotContains(t, m.Log(t), testbed.S3Secret)
	}
}

func TestDirectoryArchive(t *testing.T) {
	t.Parallel()
	source, folder := startSource(t), t.TempDir()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: append(smallFiles(), "--retain-size", "1", "--archive", "file://"+folder)})
	cluster.Follow(t, source.Addr)
	uploads := map[string]os.FileInfo{}
	archived := func() (paths []string) {
		paths, err := filepath.Glob(filepath.Join(folder, "binraft-bin.*"))
		require.NoError(t, err)
		for i, path := range paths {
			info, err := os.Stat(path)
			require.NoError(t, err)
			if uploads[path] == nil {
				uploads[path] = info
			}
			require.True(t, os.SameFile(uploads[path], info), "%s was uploaded twice", path)
			require.Equal(t, fmt.Sprintf("binraft-bin.%06d", i+1), info.Name())
		}
		return paths
	}
	for range 3 {
		cluster.WaitFor(t, insertMebibytes(t, source, 3))
		leader := cluster.Leader(t)
		leader.Kill()
		archived()
		leader.Start(t)
	}
	waitUntilOnlyArchived(t, source, cluster)
	paths := archived()
	verifyWithMysqlbinlog(t, paths...)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)

	// Tools look here before they ask for an old position.
	member := cluster.Members[0]
	conn := testbed.Connect(t, member.MySQLAddr, testbed.Login{})
	require.Empty(t, testbed.Value(t, conn, "SELECT @@global.gtid_purged"))
	require.Len(t, testbed.Query(t, conn, "SHOW BINARY LOGS"), len(paths)+1)
	require.Contains(t, testbed.MustRun(t, member.CLI(t, "binlog", "list", "--archived")), filepath.Base(paths[0]))
	require.Equal(t, servedBytes(t, member, filepath.Base(paths[1])), servedBytes(t, cluster.Members[1], filepath.Base(paths[1])))

	t.Run("an operator deletes the oldest file", func(t *testing.T) {
		second, err := member.API.Locate(t.Context(), map[string][]string{"position": {filepath.Base(paths[1])}})
		require.NoError(t, err)
		require.NoError(t, os.Remove(paths[0]))
		member.Restart(t) // it keeps a listing for ten seconds
		requireMissing(t, member, gtid.Set{}, testbed.ParseSet(t, second.GTIDSet))
	})

	t.Run("another cluster never replaces a file", func(t *testing.T) {
		other := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: append(smallFiles(), "--archive", "file://"+folder)})
		other.Follow(t, source.Addr)
		waitForRetention(t, other, "the archive to refuse", func(status types.Retention) bool { return strings.Contains(status.Archive.LastError, "of its own") })
		kept, err := os.Stat(paths[1])
		require.NoError(t, err)
		require.True(t, os.SameFile(uploads[paths[1]], kept))
	})
}
