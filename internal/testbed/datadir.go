package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// The account with every privilege, on every MySQL server.
const (
	AdminUser     = "admin"
	AdminPassword = "admin-Secret-1"
)

const accountsSQL = `CREATE USER '` + AdminUser + `'@'127.0.0.1' IDENTIFIED BY '` + AdminPassword + `';
GRANT ALL ON *.* TO '` + AdminUser + `'@'127.0.0.1' WITH GRANT OPTION;
CREATE USER '` + User + `'@'127.0.0.1' IDENTIFIED BY '` + Password + `';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO '` + User + `'@'127.0.0.1';
`

// mysqldCommand returns a command that no option file affects.
func mysqldCommand(mysqld, dataDir string, flags ...string) *exec.Cmd {
	args := []string{"--no-defaults", "--datadir=" + dataDir, "--secure-file-priv=NULL"}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return exec.Command(mysqld, append(args, flags...)...)
}

// emptyDataDir returns a cached data folder with the accounts and no history.
// Copying it is many times faster than initialising one.
func emptyDataDir(t testing.TB, mysqld, version string) string {
	t.Helper()
	banner := MustRun(t, exec.Command(mysqld, "--no-defaults", "--version"))
	name := fmt.Sprintf("empty-%s-%08x", version, crc32.ChecksumIEEE([]byte(banner+accountsSQL)))
	return Cached(t, name, func(dir string) {
		initFile := filepath.Join(t.TempDir(), "accounts.sql")
		require.NoError(t, os.WriteFile(initFile, []byte(accountsSQL), 0o600))
		MustRun(t, mysqldCommand(mysqld, dir, "--initialize-insecure", "--init-file="+initFile, smallRedoLog(version)))
		// Without this file each copy draws its own server UUID.
		require.NoError(t, os.Remove(filepath.Join(dir, "auto.cnf")))
	})
}

func smallRedoLog(version string) string {
	if version == MySQL57 {
		return "--innodb-log-file-size=16M"
	}
	return "--loose-innodb-redo-log-capacity=32M"
}

// CopyDir copies the folder of a stopped server. Runs of zeros, which make up
// most of a new data folder, become holes.
func CopyDir(t testing.TB, from, to string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o700)
		default:
			return copySparse(filepath.Join(from, path), filepath.Join(to, path))
		}
	}))
}

func copySparse(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	var block, zeros [64 << 10]byte
	for offset := int64(0); ; {
		n, err := in.Read(block[:])
		if errors.Is(err, io.EOF) {
			return out.Truncate(offset)
		}
		if err == nil && !bytes.Equal(block[:n], zeros[:n]) {
			_, err = out.WriteAt(block[:n], offset)
		}
		if err != nil {
			return err
		}
		offset += int64(n)
	}
}
