package testbed

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tool returns the path of a program of that MySQL version, such as mysqld,
// mysql or mysqlbinlog. It installs the version if need be.
func Tool(t testing.TB, version, name string) string {
	t.Helper()
	if path, err := exec.LookPath(filepath.Join(install(t, "mysql", version), name)); err == nil {
		return path
	}
	// Distributions keep the server in sbin and its clients in bin.
	path, err := exec.LookPath(name)
	require.NoError(t, err, "install MySQL's client programs")
	return path
}

// ClientTool returns one of MySQL's client programs, which logs in at addr and reads no option file.
func ClientTool(t testing.TB, version, name, addr string, login Login, args ...string) *exec.Cmd {
	t.Helper()
	host, port := SplitAddr(t, addr)
	login = login.orDefault()
	connect := []string{"--no-defaults", "--host=" + host, "--port=" + port, "--user=" + login.User, "--password=" + login.Password}
	return exec.Command(Tool(t, version, name), append(connect, args...)...)
}

// Client returns a client program of the server's version, with every privilege.
func (m *MySQL) Client(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	return ClientTool(t, m.Options.Version, name, m.Addr, adminLogin(), args...)
}

// ExecFile runs a file of SQL through the mysql shell.
func (m *MySQL) ExecFile(t testing.TB, path string) {
	t.Helper()
	shell := m.Client(t, "mysql", "--default-character-set=utf8mb4")
	shell.Stdin = strings.NewReader(readText(t, path))
	MustRun(t, shell)
}
