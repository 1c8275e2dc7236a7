package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// Percona returns a program of Percona Toolkit, which logs in to the server with every privilege. Its DSN ends
// in where, such as ",D=shop". It reads no option file, looks for no replica, and does not ask its makers for the latest version.
func (m *MySQL) Percona(t testing.TB, name, where string, args ...string) *exec.Cmd {
	t.Helper()
	host, port := SplitAddr(t, m.Addr)
	// The address must be in the DSN: pt-online-schema-change 3.2.1 ignores --port, and would dial 3306.
	dsn := fmt.Sprintf("h=%s,P=%s,u=%s,p=%s,F=%s%s", host, port, AdminUser, AdminPassword, os.DevNull, where)
	return exec.Command(filepath.Join(install(t, "percona-toolkit"), name),
		slices.Concat([]string{"--config", os.DevNull, "--no-version-check", "--recursion-method=none"}, args, []string{dsn})...)
}

// GhOst returns gh-ost, which works on the server alone with every privilege. Its socket and its
// flag file for throttling are in a folder of the test's, as by default all runs on a machine share them.
func (m *MySQL) GhOst(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	host, port := SplitAddr(t, m.Addr)
	cmd := exec.Command(filepath.Join(install(t, "gh-ost"), "gh-ost"), append([]string{
		"--host=" + host, "--port=" + port, "--user=" + AdminUser, "--password=" + AdminPassword, "--allow-on-master", "--assume-master-host=" + m.Addr,
		// The paths are relative, as that of a socket has about 100 bytes at most.
		"--serve-socket-file=gh-ost.sock", "--throttle-additional-flag-file=throttle",
	}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd
}
