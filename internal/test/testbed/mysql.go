package testbed

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The MySQL versions under test. Another release of the same series may stand in.
const (
	MySQL57 = "5.7.20"
	MySQL80 = "8.0.33"
	MySQL84 = "8.4.2"
	MySQL96 = "9.6.0"
)

const mysqldRestartCode = 16

// MySQLOptions describe a server. The zero value is a small MySQL 8.4 with
// GTIDs, which can be a source or a replica and loses nothing to kill -9.
type MySQLOptions struct {
	Version string
	// Flags go last on mysqld's command line, so they override the test bed's.
	Flags []string
	// SemiSync loads both plugins of a generation, switched off.
	SemiSync SemiSyncPlugins
	// Stock keeps MySQL's own sizes and durability, for benchmarks.
	Stock bool
	// Data fills the empty data folder, in place of a newly initialised one.
	Data func(dir string)
	// Supervised starts it again when it asks for that, as after a CLONE. It stays down after Kill and Stop.
	Supervised bool
}

// MySQL is a real MySQL server.
type MySQL struct {
	Addr     string
	UUID     string
	ServerID uint32
	DataDir  string
	// Options may be changed while the server is stopped.
	Options MySQLOptions

	mysqld  string
	tmpDir  string
	logPath string
	process *Process
}

// StartMySQL starts a server and waits until it answers.
func StartMySQL(t testing.TB, options MySQLOptions) *MySQL {
	t.Helper()
	return StartMySQLs(t, 1, options)[0]
}

// StartMySQLs starts n servers side by side.
func StartMySQLs(t testing.TB, n int, options MySQLOptions) []*MySQL {
	t.Helper()
	servers := make([]*MySQL, n)
	for i := range servers {
		servers[i] = launchMySQL(t, options)
	}
	for _, server := range servers {
		server.waitUntilUp(t)
	}
	return servers
}

// launchMySQL starts a server and does not wait for it.
func launchMySQL(t testing.TB, options MySQLOptions) *MySQL {
	t.Helper()
	options.Version = cmp.Or(options.Version, MySQL84)
	mysqld := Tool(t, options.Version, "mysqld")
	if options.Data == nil {
		empty := emptyDataDir(t, mysqld, options.Version)
		options.Data = func(dir string) { CopyDir(t, empty, dir) }
	}
	dir := t.TempDir()
	m := &MySQL{
		Addr:    FreeAddr(t),
		DataDir: filepath.Join(dir, "data"),
		Options: options,
		mysqld:  mysqld,
		tmpDir:  dir,
		logPath: filepath.Join(dir, "mysqld.log"),
	}
	m.ServerID = uint32(netip.MustParseAddrPort(m.Addr).Port())
	require.NoError(t, os.Mkdir(m.DataDir, 0o700))
	options.Data(m.DataDir)
	t.Cleanup(func() {
		m.process.Kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", m, logTail(m.logPath, 12))
		}
	})
	m.launch(t)
	return m
}

func (m *MySQL) String() string { return "MySQL " + m.Options.Version + " at " + m.Addr }

// PID returns the id of the server's process.
func (m *MySQL) PID() int { return m.process.PID() }

// Start starts a stopped server on its old address and data.
func (m *MySQL) Start(t testing.TB) {
	t.Helper()
	m.launch(t)
	m.waitUntilUp(t)
}

// Stop shuts the server down cleanly.
func (m *MySQL) Stop(t testing.TB) {
	t.Helper()
	m.process.stop(t, m)
}

// Kill ends the server as kill -9 does.
func (m *MySQL) Kill() { m.process.Kill() }

// Freeze stops the server with its connections open, as a stalled machine would.
func (m *MySQL) Freeze(t testing.TB) {
	t.Helper()
	m.process.Signal(t, syscall.SIGSTOP)
}

// Thaw lets a frozen server go on.
func (m *MySQL) Thaw(t testing.TB) {
	t.Helper()
	m.process.Signal(t, syscall.SIGCONT)
}

// Running reports whether the server's process exists, frozen or not.
func (m *MySQL) Running() bool { return m.process.Running() }

// Restart stops the server cleanly and starts it again.
func (m *MySQL) Restart(t testing.TB) {
	t.Helper()
	m.Stop(t)
	m.Start(t)
}

func (m *MySQL) launch(t testing.TB) {
	t.Helper()
	require.False(t, m.process.Running(), "%s is already running", m)
	host, port := SplitAddr(t, m.Addr)
	flags := []string{
		"--bind-address=" + host, "--port=" + port, "--socket=", "--loose-mysqlx=OFF", "--skip-name-resolve",
		"--tmpdir=" + m.tmpDir, "--pid-file=" + filepath.Join(m.tmpDir, "mysqld.pid"),
		fmt.Sprint("--server-id=", m.ServerID), "--gtid-mode=ON", "--enforce-gtid-consistency=ON",
		"--log-bin=binlog", "--relay-log=relay", "--max-allowed-packet=1G",
	}
	if m.Options.Version == MySQL57 {
		flags = append(flags, "--log-slave-updates", "--slave-parallel-type=LOGICAL_CLOCK", "--slave-parallel-workers=4",
			"--slave-preserve-commit-order=ON", "--slave-pending-jobs-size-max=128M")
		// conda-forge's build looks for its plugins and messages in the wrong folder.
		if prefix := filepath.Dir(filepath.Dir(m.mysqld)); m.Options.SemiSync != (SemiSyncPlugins{}) {
			flags = append(flags, "--plugin-dir="+prefix+"/lib/plugin", "--lc-messages-dir="+prefix+"/share/mysql")
		}
	}
	if plugins := m.Options.SemiSync; plugins != (SemiSyncPlugins{}) {
		flags = append(flags, "--plugin-load-add=semisync_"+plugins.source+".so", "--plugin-load-add=semisync_"+plugins.replica+".so")
	}
	if !m.Options.Stock {
		flags = append(flags, smallServerFlags(m.Options.Version)...)
	}
	cmd := mysqldCommand(t, m.mysqld, m.DataDir, m.tmpDir, slices.Concat(flags, m.Options.Flags)...)
	if m.Options.Supervised {
		// This is how mysqld knows of a supervisor, which it asks for a restart by an exit code.
		cmd.Env = append(os.Environ(), fmt.Sprint("MYSQLD_PARENT_PID=", os.Getpid()))
	}
	m.process = spawnLogged(t, cmd, m.logPath, mysqldRestartCode)
}

// smallServerFlags make a server start fast and stay small. InnoDB does not sync,
// which only a crash of the machine could reveal.
func smallServerFlags(version string) []string {
	return []string{
		smallRedoLog(version), "--innodb-buffer-pool-size=32M", "--innodb-log-buffer-size=4M",
		"--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0",
		"--innodb-use-native-aio=OFF", "--innodb-read-io-threads=1", "--innodb-write-io-threads=1", "--innodb-purge-threads=1",
		"--innodb-buffer-pool-load-at-startup=OFF", "--innodb-buffer-pool-dump-at-shutdown=OFF",
		"--loose-innodb-log-writer-threads=OFF",
		// With more servers than processors, spinning only keeps the lock's holder waiting.
		"--innodb-sync-spin-loops=0",
		"--performance-schema-instrument=memory/%=OFF", "--performance-schema-instrument=wait/io/%=OFF", "--performance-schema-instrument=wait/lock/table/%=OFF",
		"--performance-schema-digests-size=0", "--loose-performance-schema-error-size=0",
		"--performance-schema-events-statements-history-long-size=0", "--performance-schema-events-statements-history-size=0",
		"--performance-schema-events-waits-history-long-size=0", "--performance-schema-events-stages-history-long-size=0",
		"--performance-schema-events-transactions-history-long-size=0",
		// Each of these would be allocated and cleared at the start, for 128 or more.
		"--performance-schema-accounts-size=0", "--performance-schema-hosts-size=0", "--performance-schema-users-size=0",
		"--performance-schema-max-memory-classes=0", "--performance-schema-events-waits-history-size=0",
		"--performance-schema-events-stages-history-size=0", "--performance-schema-events-transactions-history-size=0",
	}
}

func (m *MySQL) waitUntilUp(t testing.TB) {
	t.Helper()
	Eventually(t, m.String()+" to start", func() error {
		require.True(t, m.process.Running(), "%s exited:\n%s", m, logTail(m.logPath, 30))
		return m.TryExec("DO 0")
	})
	m.UUID = m.Value(t, "SELECT @@server_uuid")
}
