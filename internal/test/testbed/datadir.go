package testbed

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The account with every privilege, on every MySQL server.
const (
	AdminUser     = "admin"
	AdminPassword = "admin-Secret-1"
)

// AccountsSQL creates the test's own account, and the syncer's as the README gives it.
func AccountsSQL(t testing.TB) string {
	t.Helper()
	admin := Account{User: AdminUser, Password: AdminPassword}
	syncer := Account{User: User, Password: Password, Grants: []string{"syncer"}}
	statements := slices.Concat(admin.statements(t), []string{"GRANT ALL ON *.* TO " + admin.Name() + " WITH GRANT OPTION"}, syncer.statements(t))
	return strings.Join(statements, ";\n") + ";\n"
}

// mysqldCommand returns a command that none of the machine's option files affects.
// It names an empty one in tmpDir, because --no-defaults would also skip what SET PERSIST has saved.
func mysqldCommand(t testing.TB, mysqld, dataDir, tmpDir string, flags ...string) *exec.Cmd {
	t.Helper()
	optionFile := filepath.Join(tmpDir, "my.cnf")
	require.NoError(t, os.WriteFile(optionFile, []byte("[mysqld]\n"), 0o600))
	args := []string{"--defaults-file=" + optionFile, "--datadir=" + dataDir, "--secure-file-priv=NULL"}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return exec.Command(mysqld, append(args, flags...)...)
}

// emptyDataDir returns a cached data folder with the accounts and no history.
// Copying it is many times faster than initialising one.
func emptyDataDir(t testing.TB, mysqld, version string) string {
	t.Helper()
	return findOnce(t, "TESTBED_EMPTY"+version, func() string {
		banner := MustRun(t, exec.Command(mysqld, "--no-defaults", "--version"))
		accounts := AccountsSQL(t)
		name := fmt.Sprintf("empty-%s-%08x", version, crc32.ChecksumIEEE([]byte(banner+accounts)))
		return Cached(t, name, func(dir string) {
			initFile := filepath.Join(t.TempDir(), "accounts.sql")
			require.NoError(t, os.WriteFile(initFile, []byte(accounts), 0o600))
			MustRun(t, mysqldCommand(t, mysqld, dir, t.TempDir(), "--initialize-insecure", "--init-file="+initFile, smallRedoLog(version), "--innodb-doublewrite=0"))
			// Without this file each copy draws its own server UUID.
			require.NoError(t, os.Remove(filepath.Join(dir, "auto.cnf")))
		})
	})
}

func smallRedoLog(version string) string {
	if version == MySQL57 {
		return "--innodb-log-file-size=16M"
	}
	return "--loose-innodb-redo-log-capacity=32M"
}

// CopyDir copies the folder of a stopped server. On Linux, runs of zeros, which
// make up most of a new data folder, become holes. cp does the work because the
// race detector would check each byte that passes through the test's own memory.
func CopyDir(t testing.TB, from, to string) {
	t.Helper()
	args := []string{"-R", from + "/.", to}
	if runtime.GOOS == "linux" {
		args = append(args, "--sparse=always")
	}
	output, err := exec.Command("cp", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
