package compat

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// testMysqlbinlog runs the mysqlbinlog of the source's version against the members.
func testMysqlbinlog(t *testing.T, top *topology) {
	version, member := top.source.Options.Version, top.cluster.Members[0]
	top.rotate(t)
	first, middle, before := logStart(t, member), logEnd(t, member), top.source.Executed(t)
	restOfFile := top.insert(t)
	nextFile := top.rotate(t)
	fromMiddle := []string{fmt.Sprint("--start-position=", middle.offset), middle.file}
	remote := func(t *testing.T, m *testbed.Member, args ...string) *exec.Cmd {
		return remoteMysqlbinlog(t, version, m, append([]string{"--read-from-remote-server"}, args...)...)
	}
	download := func(t *testing.T, m *testbed.Member) (dir string) {
		dir = t.TempDir()
		testbed.MustRun(t, remote(t, m, "--raw", "--to-last-log", "--result-file="+dir+"/", first.file))
		return dir
	}

	t.Run("by position", func(t *testing.T) {
		require.Equal(t, inOrder(t, top.source, restOfFile), printedGTIDs(t, remote(t, member, fromMiddle...)))
	})
	t.Run("to the last log", func(t *testing.T) {
		require.Equal(t, inOrder(t, top.source, restOfFile.Union(nextFile)), printedGTIDs(t, remote(t, member, append(fromMiddle, "--to-last-log")...)))
	})
	t.Run("by GTID", func(t *testing.T) {
		protocol := "--read-from-remote-source=BINLOG-DUMP-GTIDS"
		if version == testbed.MySQL57 {
			protocol = "--read-from-remote-master=BINLOG-DUMP-GTIDS"
		}
		command := remoteMysqlbinlog(t, version, member, protocol, "--exclude-gtids="+before.String(), "--to-last-log", first.file)
		require.Equal(t, inOrder(t, top.source, restOfFile.Union(nextFile)), printedGTIDs(t, command))
	})
	t.Run("raw files are identical and verify", func(t *testing.T) {
		dir := download(t, member)
		for _, other := range top.cluster.Others(member) {
			require.Equal(t, digests(t, dir), digests(t, download(t, other)), "the files of %s", other)
		}
		args := []string{"--verify-binlog-checksum"}
		for _, end := range fileEnds(t, member) {
			path := filepath.Join(dir, end.file)
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.EqualValues(t, end.offset, info.Size(), "the size of %s in SHOW BINARY LOGS", end.file)
			args = append(args, path)
		}
		require.Equal(t, inOrder(t, top.source, top.source.Executed(t)), printedGTIDs(t, mysqlbinlog(t, version, args...)))
	})
	t.Run("stop never", func(t *testing.T) {
		dir := t.TempDir()
		tailing := testbed.StartProcess(t, remote(t, member, "--raw", "--stop-never", "--result-file="+dir+"/", first.file))
		for range 2 {
			top.rotate(t)
			want := digests(t, download(t, member))
			testbed.Eventually(t, "mysqlbinlog to catch up", func() error {
				require.True(t, tailing.Running(), "mysqlbinlog exited")
				if got := digests(t, dir); !maps.Equal(want, got) {
					return fmt.Errorf("it has %v in place of %v", got, want)
				}
				return nil
			})
		}
	})
	t.Run("an impossible position", func(t *testing.T) {
		result := testbed.Run(t, remote(t, member, fmt.Sprint("--start-position=", middle.offset+1), middle.file))
		require.NotZero(t, result.ExitCode)
		require.Contains(t, result.Stderr, "impossible position")
	})
}

func mysqlbinlog(t *testing.T, version string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(testbed.Tool(t, version, "mysqlbinlog"), slices.Concat([]string{"--no-defaults", "--local-load=" + t.TempDir()}, args)...)
}

func remoteMysqlbinlog(t *testing.T, version string, m *testbed.Member, args ...string) *exec.Cmd {
	t.Helper()
	host, port := testbed.SplitAddr(t, m.MySQLAddr)
	login := []string{"--host=" + host, "--port=" + port, "--user=" + testbed.User, "--password=" + testbed.Password}
	if version == testbed.MySQL57 {
		login = append(login, "--ssl-mode=DISABLED") // this build knows no TLS after 1.1, and a member none before 1.2
	}
	return mysqlbinlog(t, version, slices.Concat(login, args)...)
}

// printedGTIDs runs mysqlbinlog, and lists the transactions that it prints.
func printedGTIDs(t *testing.T, command *exec.Cmd) (ids []string) {
	t.Helper()
	result := testbed.Run(t, command)
	require.Zero(t, result.ExitCode, result.Stderr)
	require.NotContains(t, result.Stderr, "ERROR") // some errors leave the exit code at 0
	for _, match := range regexp.MustCompile(`SET @@SESSION\.GTID_NEXT= '([^']+:\d+)'`).FindAllStringSubmatch(result.Stdout, -1) {
		ids = append(ids, match[1])
	}
	return ids
}

// digests sums up each file of a folder, by its name.
func digests(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	sums := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		sums[entry.Name()] = fmt.Sprintf("%d bytes, %x", len(content), sha256.Sum256(content))
	}
	return sums
}
