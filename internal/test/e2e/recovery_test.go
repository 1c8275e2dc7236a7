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

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// walkThrough returns the commands of the manual's numbered steps.
func walkThrough(t *testing.T) (steps []string) {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/recovery.md")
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

	source.Exec(t, "CREATE TABLE app.notes_old (id INT PRIMARY KEY)", "INSERT INTO app.notes_old VALUES (1)",
		"CREATE TABLE app.sessions (id INT PRIMARY KEY, body TEXT)", "INSERT INTO app.sessions VALUES (1, '\\n### DELETE FROM `app`.`notes`\\n')")
	insertFew(t, source)
	shell("mysqldump " + clientOptions(t, source) + " --single-transaction --source-data=2 --databases app > backup.sql")
	insertMebibytes(t, source, 3)
	source.Exec(t, "UPDATE app.notes SET body = 'edited' WHERE id = 2")
	shortlyBefore := time.Now()
	firstSince := insert(t, source, 1, 40)
	insertFew(t, source)
	source.Exec(t, "DELETE FROM app.notes_old", "DELETE FROM app.sessions")
	routine := source.Commit(t, "DELETE FROM app.notes ORDER BY id DESC LIMIT 1").String()
	goodRows, goodSet := source.Checksums(t), source.Executed(t)
	badRows := source.Value(t, "SELECT COUNT(*) FROM app.notes WHERE id < 9")
	bad := source.Commit(t, "DELETE FROM app.notes WHERE id < 9").String()
	cluster.WaitFor(t, insertMebibytes(t, source, 2))
	member.WaitForStatus(t, "to purge the accident", func(status types.ServerStatus) bool {
		return testbed.ParseSet(t, status.PurgedGTIDSet).ContainsSet(goodSet)
	})

	steps := walkThrough(t)
	found := shell(steps[0], "SCHEMA=app", "TABLE=notes", "SHORTLY_BEFORE="+shortlyBefore.In(time.FixedZone("", 3600)).Format("2006-01-02 15:04:05.000000-07:00"))
	require.Equal(t, []string{routine + " deleted rows: 1", bad + " deleted rows: " + badRows}, regexp.MustCompile(`\S+ deleted rows: \d+`).FindAllString(found, -1), found)
	shell(steps[1])
	shell(steps[2], "BAD="+bad)
	require.Equal(t, goodRows, restored.Checksums(t))
	require.Equal(t, goodSet.String(), restored.Executed(t).String())
	exported, err := filepath.Glob(filepath.Join(folder, "replay", "*"))
	require.NoError(t, err)
	verifyWithMysqlbinlog(t, exported...)

	t.Run("locate", func(t *testing.T) {
		locate := func(name, value string) (types.Location, error) {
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
			require.Equal(t, status, types.StatusOf(err), "%s: %v", query, err)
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

	t.Run("files in pages", func(t *testing.T) {
		source.Exec(t, "FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
		testbed.MustRun(t, member.CLI(t, "binlog", "retention", "--retain-size", "0"))
		source.Exec(t, "FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
		cluster.WaitFor(t, insertFew(t, source))
		for _, list := range [][]string{{"binlog", "list"}, {"binlog", "list", "--archived"}} {
			names := func(flags ...string) (names []string) {
				for _, file := range runJSON[[]types.BinlogFile](t, member, append(list, flags...)...) {
					names = append(names, file.Name)
				}
				return names
			}
			all := names()
			require.Greater(t, len(all), 2)
			var paged []string
			for page := names("--limit", "2"); len(page) > 0; page = names("--limit", "2", "--after", page[len(page)-1]) {
				require.LessOrEqual(t, len(page), 2)
				paged = append(paged, page...)
			}
			require.Equal(t, all, paged)
			require.Equal(t, all[len(all)-2:], names("--last", "2"))
			require.Equal(t, all[1:2], names("--last", "1", "--before", all[2]))
		}
		for _, query := range []url.Values{{"limit": {"0"}}, {"last": {"x"}}, {"after": {"7"}}, {"limit": {"1"}, "last": {"1"}}} {
			_, err := member.API.ListFiles(t.Context(), false, query)
			require.Equal(t, http.StatusBadRequest, types.StatusOf(err), "%s: %v", query, err)
		}
	})

	t.Run("a cluster that starts from now", func(t *testing.T) {
		late := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
		api, request := late.Members[0].API, testbed.SourceRequest(source.Addr)
		request.StartFrom = new(types.StartNow)
		late.StartSyncer(t, request)
		late.WaitFor(t, source.Executed(t))
		require.Zero(t, testbed.MustCall(t, late, (*apiclient.Client).Retention).OldestCommitAt)
		first := insert(t, source, 1, 40)
		late.WaitFor(t, first)

		earlier := shortlyBefore.Format(time.RFC3339Nano)
		_, err := api.Locate(t.Context(), url.Values{"time": {earlier}})
		require.Equal(t, http.StatusGone, types.StatusOf(err), err)
		requireRefusal(t, err, "not held", first.String())
		_, err = api.PlanExport(t.Context(), url.Values{"from": {earlier}})
		requireRefusal(t, err, "not held")
		oldest := testbed.MustCall(t, late, (*apiclient.Client).Retention).OldestCommitAt
		at, err := api.Locate(t.Context(), url.Values{"time": {oldest.Format(time.RFC3339Nano)}})
		require.NoError(t, err)
		require.Equal(t, first.String(), at.GTID)
		require.Equal(t, oldest, at.Time)
	})

	t.Run("an export keeps what the source has lost apart", func(t *testing.T) {
		lost := source.Executed(t).Subtract(goodSet)
		cluster.WaitFor(t, lost)
		request := testbed.SourceRequest(restored.Addr)
		request.AcceptMissing = new(lost.String())
		cluster.StopSyncer(t)
		cluster.StartSyncer(t, request)
		later := insertFew(t, restored)
		cluster.WaitFor(t, later)

		_, err := member.API.PlanExport(t.Context(), url.Values{"from": {routine}})
		requireRefusal(t, err, lost.String(), "--before "+bad)
		end := regexp.MustCompile(`--from (\S+)$`).FindStringSubmatch(err.Error())[1]
		for want, part := range map[string]url.Values{
			routine: {"from": {routine}, "before": {bad}}, lost.String(): {"from": {bad}, "before": {end}}, later.String(): {"from": {end}},
		} {
			plan, err := member.API.PlanExport(t.Context(), part)
			require.NoError(t, err)
			require.Equal(t, want, plan.GTIDSet)
		}
	})
}
