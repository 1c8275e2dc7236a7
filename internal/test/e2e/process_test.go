package e2e

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// newLoneMember returns a member that is given no peers, and has not started.
func newLoneMember(t *testing.T) *testbed.Member {
	t.Helper()
	return new(testbed.Cluster).NewMember(t)
}

// requireFailsToStart requires the member to exit with a message that holds part.
func requireFailsToStart(t *testing.T, m *testbed.Member, part string) {
	t.Helper()
	result := testbed.Run(t, m.ServeCommand(t))
	require.Equal(t, 1, result.ExitCode, result.Stderr)
	require.Contains(t, result.Stderr, part)
}

func TestOneNodeFromTheCommandLine(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	member := newLoneMember(t)
	member.Start(t)
	member.WaitReady(t)

	printed := testbed.MustRun(t, member.CLI(t, "source", "start",
		"--mysql-addr", source.Addr, "--mysql-user", testbed.User, "--mysql-password", testbed.Password))
	printed += testbed.MustRun(t, member.CLI(t, "user", "set", testbed.User, "--password", testbed.Password))
	replica.ReplicateFrom(t, member.MySQLAddr)
	insertFew(t, source)
	testbed.RequireEqual(t, source, replica)

	table := testbed.MustRun(t, member.CLI(t, "status"))
	require.Contains(t, table, "leader")
	require.Contains(t, table, source.Addr)
	document := testbed.MustRun(t, member.CLI(t, "status", "--json"))
	var status struct {
		Members []types.ClusterMember
		Source  types.SyncerStatus
		Server  types.ServerStatus
	}
	require.NoError(t, json.Unmarshal([]byte(document), &status))
	require.Len(t, status.Members, 1)
	require.Equal(t, source.Executed(t).String(), status.Source.ExecutedGTIDSet)
	require.Len(t, status.Server.Slaves, 1)
	require.Equal(t, replica.UUID, status.Server.Slaves[0].ServerUUID)
	require.NotContains(t, printed+table+document, testbed.Password)

	// The same command line resumes, with the source and the account.
	member.Kill()
	insertFew(t, source)
	member.Start(t)
	testbed.RequireEqual(t, source, replica)
}

func TestCleanShutdownUnderLoad(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	writers := testbed.StartWriters(t, source, 2, 5*time.Millisecond)

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		writers.WaitForMore(t, 20)
		reader := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{})
		reader.ReadThrough(t, source.Executed(t))
		// Clients that say nothing must not hold the member up.
		for _, addr := range []string{member.AdminAddr, member.PeerAddr, member.MySQLAddr} {
			silent, err := net.Dial("tcp", addr)
			require.NoError(t, err)
			t.Cleanup(func() { silent.Close() })
		}
		held := member.Executed(t)

		member.Process().Signal(t, signal)
		require.Zero(t, member.Process().Wait(t), "the exit code after %v", signal)
		require.ErrorIs(t, reader.WaitForEnd(t), io.ErrUnexpectedEOF, "a replica must be left to try again")

		member.Start(t)
		member.WaitReady(t)
		require.True(t, member.Executed(t).ContainsSet(held))
	}
	writers.Stop(t)
	testbed.RequireSameHistory(t, source, gtid.Set{}, member)
}

func TestDataDirectoryIsLocked(t *testing.T) {
	t.Parallel()
	cluster, member := startSingle(t)
	second := newLoneMember(t)
	second.DataDir = member.DataDir
	requireFailsToStart(t, second, member.DataDir+" is in use")
	cluster.SetUser(t, "unharmed", types.UserRequest{Password: new(testbed.Password)})
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "binraft.yaml")
	require.NoError(t, os.WriteFile(config, []byte("log-level: info\nsegmnet-size: 8MiB\n"), 0o600))

	for name, c := range map[string]struct {
		flags, env []string
		says       string
	}{
		"an unknown flag":       {flags: []string{"--segmnet-size", "8MiB"}, says: "segmnet-size"},
		"a bad size":            {flags: []string{"--binlog-file-size", "large"}, says: "binlog-file-size"},
		"a bad time":            {flags: []string{"--election-timeout", "-1s"}, says: "election-timeout"},
		"a bad list of members": {flags: []string{"--initial-cluster", "n1"}, says: "initial-cluster"},
		"an unknown key":        {flags: []string{"--config", config}, says: "segmnet-size"},
		"a missing file":        {flags: []string{"--config", config + ".absent"}, says: config + ".absent"},
		"a bad variable":        {env: []string{"BINRAFT_LOG_LEVEL=loud"}, says: "BINRAFT_LOG_LEVEL"},
	} {
		t.Run(name, func(t *testing.T) {
			member := newLoneMember(t)
			member.Flags, member.Env = append(member.Flags, c.flags...), c.env
			requireFailsToStart(t, member, c.says)
			require.NoDirExists(t, member.DataDir)
		})
	}
	t.Run("a port in use", func(t *testing.T) {
		member := newLoneMember(t)
		taken, err := net.Listen("tcp", member.AdminAddr)
		require.NoError(t, err)
		defer taken.Close()
		requireFailsToStart(t, member, member.AdminAddr)

		member.AdminAddr, member.PeerURL = testbed.FreeAddr(t), "http://"+testbed.FreeAddr(t)
		member.PeerAddr = strings.TrimPrefix(member.PeerURL, "http://")
		member.API = apiclient.New(member.AdminURL(), "", nil)
		member.Start(t)
		member.WaitReady(t)
		members, err := member.API.Members(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{member.PeerURL}, members[0].PeerURLs, "the failed start must have recorded nothing")
	})
	t.Run("a command to a member that is down", func(t *testing.T) {
		member := newLoneMember(t)
		result := testbed.Run(t, member.CLI(t, "status"))
		require.NotZero(t, result.ExitCode)
		require.Contains(t, result.Stderr, member.AdminAddr)
	})
}
