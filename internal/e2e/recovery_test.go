package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/admin"
	"binraft/internal/testbed"
)

// walkThrough returns the commands of the manual's numbered steps.
func walkThrough(t *testing.T) (steps []string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/recovery.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)\n   ```sh\n(.*?)\n   ```").FindAllStringSubmatch(string(manual), -1) {
		steps = append(steps, block[1])
	}
	require.Len(t, steps, 3)
	return steps
}

func clientOptions(t *testing.T, server *testbed.MySQL) string {
	t.Helper()
	host, port := testbed.SplitAddr(t, server.Addr)
	return fmt.Sprintf("--host=%s --port=%s --user=%s", host, port, testbed.AdminUser)
}

func TestUndoingABadDelete(t *testing.T) {
	t.Parallel()
	source, restored := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: append(smallFiles(), "--retain-size", "1MiB", "--archive", "file://"+t.TempDir())})
	member, folder := cluster.Members[0], t.TempDir()
	cluster.Follow(t, source.Addr)

	// The programs go by their plain names, and read no option file of this machine.
	programs := t.TempDir()
	for name, command := range map[string]string{
		"binraft": testbed.Binary(t), "mysql": testbed.Tool(t, testbed.MySQL84, "mysql") + " --no-defaults",
		"mysqlbinlog": testbed.Tool(t, testbed.MySQL84, "mysqlbinlog") + " --no-defaults", "mysqldump": testbed.Tool(t, testbed.MySQL84, "mysqldump") + " --no-defaults",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\nexec "+command+` "$@"`), 0o700))
	}
	shell := func(script string, env ...string) string {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = folder, append(env, "PATH="+programs+":"+os.Getenv("PATH"), "BINRAFT_ADMIN_URL="+member.AdminURL(),
			"MYSQL_PWD="+testbed.AdminPassword, "RESTORED="+clientOptions(t, restored))
		return testbed.MustRun(t, cmd)
	}

	insertFew(t, source)
	shell("mysqldump " + clientOptions(t, source) + " --single-transaction --source-data=2 --databases app > backup.sql")
	insertMebibytes(t, source, 3)
	source.Exec(t, "UPDATE app.notes SET body = 'edited' WHERE id = 2")
	shortlyBefore := time.Now()
	firstSince := insert(t, source, 1, 40)
	insertFew(t, source)
	goodRows, goodSet := source.Checksums(t), source.Executed(t)
	bad := source.Commit(t, "DELETE FROM app.notes WHERE id < 9").String()
	cluster.WaitFor(t, insertMebibytes(t, source, 2))
	member.WaitForStatus(t, "to purge the accident", func(status admin.ServerStatus) bool {
		return testbed.ParseSet(t, status.PurgedGTIDSet).ContainsSet(goodSet)
	})

	steps := walkThrough(t)
	require.Contains(t, shell(steps[0], "SHORTLY_BEFORE="+shortlyBefore.In(time.FixedZone("", 3600)).Format("2006-01-02 15:04:05.000000-07:00")), bad)
	shell(steps[1])
	shell(steps[2], "BAD="+bad)
	require.Equal(t, goodRows, restored.Checksums(t))
	require.Equal(t, goodSet.String(), restored.Executed(t).String())
	exported, err := filepath.Glob(filepath.Join(folder, "replay", "*"))
	require.NoError(t, err)
	verifyWithMysqlbinlog(t, exported...)

	t.Run("locate", func(t *testing.T) {
		locate := func(name, value string) (admin.Location, error) {
			return member.API.Locate(t.Context(), url.Values{name: {value}})
		}
		at, err := locate("gtid", strings.ToUpper(bad))
		require.NoError(t, err)
		require.Equal(t, goodSet.String(), at.GTIDSet)
		next := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{File: at.File, Position: uint32(at.Position)}).ReadThrough(t, testbed.ParseSet(t, bad))
		require.Len(t, next, 1)
		for name, value := range map[string]string{"time": at.Time.Format(time.RFC3339Nano), "after": goodSet.String(), "position": fmt.Sprint(at.File, ":", at.Position)} {
			same, err := locate(name, value)
			require.NoError(t, err)
			require.Equal(t, at, same, name)
		}
		since, err := locate("time", shortlyBefore.Format(time.RFC3339Nano))
		require.NoError(t, err)
		require.Equal(t, firstSince.String(), since.GTID)
		end, err := locate("time", time.Now().Add(time.Hour).Format(time.RFC3339))
		require.NoError(t, err)
		require.Empty(t, end.GTID)
		require.Equal(t, source.Executed(t).String(), end.GTIDSet)

		for query, status := range map[[2]string]int{
			{"gtid", source.UUID + ":99999"}: http.StatusNotFound, {"gtid", "nonsense"}: http.StatusBadRequest, {"gitd", bad}: http.StatusBadRequest,
			{"time", "2026-01-31 08:00:00"}: http.StatusBadRequest, {"position", fmt.Sprint(at.File, ":", at.Position+1)}: http.StatusBadRequest,
			{"position", "binraft-bin.999999"}: http.StatusNotFound,
		} {
			_, err := locate(query[0], query[1])
			require.Equal(t, status, admin.StatusOf(err), "%s: %v", query, err)
		}
	})

	t.Run("export refuses", func(t *testing.T) {
		for says, args := range map[string][]string{
			"is not empty":         {"--out", filepath.Join(folder, "replay")},
			"holds no transaction": {"--out", filepath.Join(folder, "none"), "--from", bad, "--before", firstSince.String()},
		} {
			result := testbed.Run(t, member.CLI(t, append([]string{"binlog", "export"}, args...)...))
			require.Equal(t, 1, result.ExitCode)
			require.Contains(t, result.Stderr, says)
		}
	})
}
