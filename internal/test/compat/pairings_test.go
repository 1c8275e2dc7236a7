package compat

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// TestSources gives each source the replicas that MySQL supports for it: those
// of its own series and of the next.
func TestSources(t *testing.T) {
	t.Parallel()
	all := versions()
	for i, version := range all {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			testSource(t, version, all[i:min(i+2, len(all))])
		})
	}
}

func testSource(t *testing.T, version string, replicaVersions []string) {
	loadDir := t.TempDir()
	top := follow(t, startSemiSyncSource(t, version, "--secure-file-priv="+loadDir), 3)
	for _, replicaVersion := range replicaVersions {
		top.addReplica(t, replicaVersion)
	}
	top.makeLossless(t)
	// Each step builds on the history of those before it.
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	step("rows to "+strings.Join(replicaVersions, " and "), func(t *testing.T) {
		for _, script := range scriptsFor(version) {
			runScript(t, top.source, script)
		}
		top.requireEqual(t)
	})
	step("semi-sync through a leader change", func(t *testing.T) {
		writers := testbed.StartWriters(t, top.source, 4, 20*time.Millisecond)
		writers.WaitForMore(t, 20)
		top.cluster.CrashLeader(t).WaitReady(t)
		writers.WaitForMore(t, 20)
		writers.Stop(t)
		top.cluster.WaitUntilLossless(t)
		require.Equal(t, "0", top.source.SemiSyncStatus(t, "no_tx"), "durable: commits returned with no ACK")
		require.NotEqual(t, "0", top.source.SemiSyncStatus(t, "yes_tx"))
		top.requireEqual(t)
	})
	step("statement format", func(t *testing.T) { testStatementFormat(t, top, loadDir) })
	step("mixed format", func(t *testing.T) { testMixedFormat(t, top, loadDir) })
	step("a logged ROLLBACK TO", func(t *testing.T) { testLoggedRollbackTo(t, top) })
	step("checksums switched off and on", func(t *testing.T) { testChecksumSwitch(t, top, "NONE", "CRC32") })
	step("every member has the source's bytes", func(t *testing.T) {
		testbed.RequireSameHistory(t, top.source, gtid.Set{}, top.cluster.Members...)
	})
	step("mysqlbinlog", func(t *testing.T) { testMysqlbinlog(t, top) })
}

// startSemiSyncSource starts a server with its version's plugins loaded, and switched off.
func startSemiSyncSource(t *testing.T, version string, flags ...string) *testbed.MySQL {
	t.Helper()
	options := testbed.MySQLOptions{Version: version, SemiSync: testbed.SourcePlugins(), Flags: flags}
	if version == testbed.MySQL57 {
		options.SemiSync = testbed.MasterPlugins()
	}
	return testbed.StartMySQL(t, options)
}

// scriptsFor returns the files of SQL that the version can run.
func scriptsFor(version string) []string {
	const e2e = "../e2e/testdata/"
	scripts := []string{"testdata/portable.sql"}
	if version == testbed.MySQL57 {
		return scripts
	}
	scripts = append(scripts, e2e+"keys.sql", e2e+"schema.sql", e2e+"types.sql")
	if version == testbed.MySQL80 {
		return scripts
	}
	return append(scripts, e2e+"transactions.sql") // it has tagged GTIDs
}

// runScript runs a file through the shell. That of 9.6 must be told to obey its own commands, such as connect.
func runScript(t *testing.T, server *testbed.MySQL, path string) {
	t.Helper()
	script, err := os.Open(path)
	require.NoError(t, err)
	defer script.Close()
	shell := server.Client(t, "mysql", "--loose-commands=ON", "--default-character-set=utf8mb4")
	shell.Stdin = script
	testbed.MustRun(t, shell)
}

func TestChecksumsOffFromTheStart(t *testing.T) {
	t.Parallel()
	top := follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--binlog-checksum=NONE"}}), 1)
	top.addReplica(t, testbed.MySQL84)
	runScript(t, top.source, "testdata/portable.sql")
	top.requireEqual(t)
	t.Run("mysqlbinlog", func(t *testing.T) { testMysqlbinlog(t, top) })
	t.Run("switched on and off", func(t *testing.T) { testChecksumSwitch(t, top, "CRC32", "NONE") })
	testbed.RequireSameHistory(t, top.source, gtid.Set{}, top.cluster.Members...)
}

// testChecksumSwitch has the syncer and the replicas stay connected through each
// switch, and then connect anew under it.
func testChecksumSwitch(t *testing.T, top *topology, settings ...string) {
	for _, setting := range settings {
		top.source.Exec(t, "SET GLOBAL binlog_checksum = "+setting)
		top.insert(t)
		top.requireEqual(t)
		for _, m := range top.cluster.Members {
			require.Equal(t, setting, testbed.Value(t, testbed.Connect(t, m.MySQLAddr, testbed.Login{}), "SELECT @@global.binlog_checksum"))
		}
		top.cluster.StopSyncer(t)
		top.cluster.Follow(t, top.source.Addr)
		top.reconnectReplicas(t)
		top.insert(t)
		top.requireEqual(t)
	}
}
