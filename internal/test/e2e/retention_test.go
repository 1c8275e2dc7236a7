package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/offline"
	"binraft/internal/test/testbed"
)

const mebibyte = 1 << 20

// smallFiles makes a few mebibytes many files and segments.
func smallFiles() []string { return []string{"--segment-size", "1MiB", "--binlog-file-size", "512KiB"} }

func insertMebibytes(t *testing.T, source *testbed.MySQL, n int) gtid.Set {
	t.Helper()
	return insert(t, source, 4*n, mebibyte/4)
}

// directorySize is the size of the files under dir, less those that go meanwhile.
func directorySize(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

// sameFiles waits until every live member lists the same files, which satisfy ok.
func sameFiles(t *testing.T, cluster *testbed.Cluster, ok func(files []types.BinlogFile, bytes int64) bool) (files []types.BinlogFile) {
	t.Helper()
	testbed.Eventually(t, "the members to hold the wanted files", func() error {
		for i, m := range cluster.Live() {
			own, err := m.API.BinlogFiles(t.Context())
			if err != nil || i > 0 && !reflect.DeepEqual(own, files) {
				return fmt.Errorf("%s holds %v (%v), and another %v", m, own, err, files)
			}
			files = own
		}
		var bytes int64
		for _, file := range files {
			bytes += file.Size
		}
		if !ok(files, bytes) {
			return fmt.Errorf("they hold %d bytes in %d files", bytes, len(files))
		}
		return nil
	})
	return files
}

func anyFiles([]types.BinlogFile, int64) bool { return true }

// servedBytes returns all that m sends of the files that it holds.
func servedBytes(t *testing.T, m *testbed.Member, firstFile string) (served []byte) {
	t.Helper()
	reader := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{File: firstFile, Position: 4, NonBlocking: true})
	for {
		event, err := reader.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return served
		}
		if !event.IsHeartbeat() {
			served = append(served, event.Raw...)
		}
	}
}

// requireSameBytes requires the live members to serve the same bytes, and 1236 for what is purged.
func requireSameBytes(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster) {
	t.Helper()
	cluster.WaitFor(t, source.Executed(t))
	oldest := sameFiles(t, cluster, anyFiles)[0]
	purged := testbed.ParseSet(t, oldest.PreviousGTIDSet)
	require.False(t, purged.Empty())
	want := string(servedBytes(t, cluster.Leader(t), oldest.Name))
	for _, m := range cluster.Live() {
		require.True(t, want == string(servedBytes(t, m, oldest.Name)), "resumable: %s serves other bytes than the leader", m)
		require.Equal(t, purged.String(), m.Status(t).PurgedGTIDSet)
		requireMissing(t, m, gtid.Set{}, purged)
	}
	testbed.RequireSameHistory(t, source, purged, cluster.Live()...)
}

func TestPurgedHistory(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: smallFiles()})
	cluster.Follow(t, source.Addr)
	cluster.WaitFor(t, insertMebibytes(t, source, 12))
	cli := func(args ...string) { testbed.MustRun(t, cluster.Leader(t).CLI(t, args...)) }

	t.Log("a purge on request")
	files := sameFiles(t, cluster, anyFiles)
	plan := runJSON[types.PurgeResult](t, cluster.Follower(t), "binlog", "purge", "--to", files[3].Name, "--dry-run")
	require.Equal(t, []string{files[0].Name, files[1].Name, files[2].Name}, plan.Files)
	require.Equal(t, files, sameFiles(t, cluster, anyFiles))
	require.Equal(t, plan, runJSON[types.PurgeResult](t, cluster.Follower(t), "binlog", "purge", "--to", files[3].Name))
	sameFiles(t, cluster, func(held []types.BinlogFile, _ int64) bool { return reflect.DeepEqual(held, files[3:]) })
	requireSameBytes(t, source, cluster)

	t.Log("a purge by size frees the disks, and passes a member that is down")
	absent := cluster.Follower(t)
	absent.Kill()
	cluster.WaitFor(t, insertMebibytes(t, source, 6))
	cli("binlog", "retention", "--retain-size", "3MiB")
	sameFiles(t, cluster, func(_ []types.BinlogFile, bytes int64) bool { return 2*mebibyte < bytes && bytes <= 3*mebibyte })
	absent.Start(t)
	requireSameBytes(t, source, cluster)
	for _, m := range cluster.Members {
		testbed.Eventually(t, "the disk of "+m.String()+" to be freed", func() error {
			if size := directorySize(m.DataDir); size > 7*mebibyte {
				return fmt.Errorf("it holds %d bytes", size)
			}
			return nil
		})
	}

	t.Log("a member that joins after a purge serves the same bytes")
	joined := cluster.Join(t)
	requireMembers(t, cluster, cluster.Members)
	requireSameBytes(t, source, cluster)

	t.Log("a restart after a purge")
	cluster.Kill()
	require.Equal(t, source.Executed(t).String(), runJSON[offline.VerifyReport](t, joined, "verify", joined.DataDir).ExecutedGTIDSet)
	cluster.Start(t)
	insertFew(t, source)
	requireSameBytes(t, source, cluster)
	require.EqualValues(t, 3*mebibyte, runJSON[types.Retention](t, joined, "binlog", "retention").RetainSize)

	t.Log("a purge by age leaves the open file")
	cli("binlog", "retention", "--retain-size", "0", "--retain-age", "1s")
	sameFiles(t, cluster, func(held []types.BinlogFile, _ int64) bool { return len(held) == 1 })
	insertFew(t, source)
	requireSameBytes(t, source, cluster)
}

func TestReaderHoldsHistoryUpToTheHardCap(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: smallFiles()})
	cluster.Follow(t, source.Addr)
	// More than the sockets buffer, so that a reader that stops is left in the middle.
	cluster.WaitFor(t, insertMebibytes(t, source, 32))
	leader, m := cluster.Leader(t), cluster.Follower(t)
	const serverID = 77
	reader := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{ServerID: serverID})
	_, err := reader.Next()
	require.NoError(t, err)
	readerOf(t, m, serverID)

	result := runJSON[types.PurgeResult](t, leader, "binlog", "purge", "--before", "0s", "--dry-run")
	files := sameFiles(t, cluster, anyFiles)
	require.Less(t, len(result.Files), len(files)/2)
	result = runJSON[types.PurgeResult](t, leader, "binlog", "purge", "--to", files[len(files)-1].Name)
	require.Contains(t, result.KeptBecause, "on "+m.Name+" still needs")

	testbed.MustRun(t, leader.CLI(t, "binlog", "retention", "--retain-size", "2MiB", "--hard-cap", "64MiB"))
	cluster.WaitForSyncer(t, "to warn of the hold", func(status types.SyncerStatus) bool {
		return strings.Contains(fmt.Sprint(status.Warnings), "past the hard cap of 64 MiB")
	})
	require.Contains(t, testbed.MustRun(t, m.CLI(t, "status")), "still needs")
	require.Greater(t, runJSON[types.Retention](t, m, "binlog", "retention").HeldBytes, int64(16*mebibyte))

	testbed.MustRun(t, leader.CLI(t, "binlog", "retention", "--hard-cap", "4MiB"))
	sameFiles(t, cluster, func(_ []types.BinlogFile, bytes int64) bool { return bytes <= 4*mebibyte })
	err = reader.WaitForEnd(t)
	require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), "complete: %v", err)
	require.ErrorContains(t, err, source.UUID)
	sameFiles(t, cluster, func(_ []types.BinlogFile, bytes int64) bool { return bytes <= 2*mebibyte })
	requireSameBytes(t, source, cluster)
}
