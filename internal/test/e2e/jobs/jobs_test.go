package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestClusterJobs(t *testing.T) {
	t.Parallel()
	b := startBed(t, withToken)
	t.Run("Lifecycle", b.testLifecycle)
	t.Run("CheckAndCutover", b.testCheckAndCutover)
	t.Run("Guards", b.testGuards)
	t.Run("StaleClaims", b.testStaleClaims)
	t.Run("Placement", b.testPlacement)
	b.requireNoSecretLogged(t)
}

func TestJobsThatStop(t *testing.T) {
	t.Parallel()
	testJobsThatStop(t, withoutToken)
}

func testJobsThatStop(t *testing.T, token string) {
	b := startBed(t, token)
	t.Run("Failure", b.testFailure)
	t.Run("HoldOwners", b.testHoldOwners)
	t.Run("Lag", b.testLag)
	t.Run("Files", b.testFiles)
	t.Run("Resync", b.testResync)
	t.Run("ResyncOfMessages", b.testResyncOfMessages)
	b.requireNoSecretLogged(t)
}

func (b *bed) testLifecycle(t *testing.T) {
	b.schema(t, "life")
	file := b.file(t, "life", b.target.URL(), "")
	b.submit(t, "life", file)
	member := b.awaitApplied(t, "life")
	child := childOf(t, member, "life")
	requireConfined(t, member, child)
	require.Regexp(t, `life +running +`+member.Name+` +streaming`, b.cli(t, "status"))
	require.Contains(t, b.cli(t, "job", "list", "--json"), `"name": "life"`)
	require.Contains(t, b.cli(t, "hold", "list"), "life")

	b.cli(t, "job", "submit", file.Path)
	b.source.Exec(t, "INSERT INTO life.heap VALUES (1)")
	require.Equal(t, child, childOf(t, b.awaitApplied(t, "life"), "life"), "an unchanged file restarts nothing")

	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	b.await(t, "life", "to restart", func(job types.Job) bool { return job.Counters.Restarts == 1 && job.Phase == "streaming" })

	require.Regexp(t, `State: +paused`, b.cli(t, "job", "pause", "life"))
	testbed.AwaitExit(t, childOf(t, member, "life"))
	b.source.Exec(t, "INSERT INTO life.heap VALUES (2)")
	require.Equal(t, "1", b.target.Value(t, "SELECT COUNT(*) FROM life.heap"))
	// The target has the checkpoint, so `job run` goes on from it, and the cluster from that.
	testbed.NewJob(t, "name: life\nsource: {url: %q, binlog: %q}\ntables: ['life.*']\ntarget: {url: %q}", b.source.URL(), b.cluster.BinlogURL(), b.target.URL()).
		RunUntil(t, b.source.Executed(t))
	b.source.Exec(t, "INSERT INTO life.heap VALUES (3)")
	b.cli(t, "job", "resume", "life")
	b.requireEqual(t, "life")

	require.NotContains(t, b.cli(t, "job", "delete", "life"), "Warning")
	require.NotContains(t, b.cli(t, "hold", "list"), "life")
	require.Equal(t, "0", b.target.Value(t, "SELECT COUNT(*) FROM binraft.documents WHERE job = 'life'"))
	for _, verb := range []string{"status", "pause", "resume", "delete"} {
		require.Contains(t, testbed.Run(t, b.command(t, "job", verb, "life")).Stderr, "no job named")
	}
}

func (b *bed) testFailure(t *testing.T) {
	b.schema(t, "denied")
	b.submit(t, "denied", b.file(t, "denied", "mysql://late:late-Secret-1@"+b.target.Addr, ""))
	require.Contains(t, b.awaitState(t, "denied", types.JobFailed).LastError, "refused the login")
	b.target.Exec(t, "CREATE USER late IDENTIFIED BY 'late-Secret-1'", "GRANT ALL ON *.* TO late")
	require.Regexp(t, `State: +failed`, b.cli(t, "job", "status", "denied"))
	b.cli(t, "job", "resume", "denied")
	b.requireEqual(t, "denied")

	b.cli(t, "job", "submit", b.file(t, "denied", "mysql://late:wrong-Secret-1@"+b.target.Addr, "").Path)
	b.awaitState(t, "denied", types.JobFailed)
	require.Contains(t, b.cli(t, "job", "delete", "denied"), "may remain")
	require.NotContains(t, b.cli(t, "hold", "list"), "denied")
}

func (b *bed) testCheckAndCutover(t *testing.T) {
	b.schema(t, "moved")
	file := b.file(t, "moved", b.target.URL(), "")
	b.submit(t, "moved", file)
	b.awaitApplied(t, "moved")
	stop := b.startLoad(t, "moved")
	b.cli(t, "job", "check", file.Path)
	stop()
	b.cli(t, "job", "cutover", file.Path, "--max-pause", "60s")
	require.Equal(t, "cut over", b.awaitState(t, "moved", types.JobDone).Phase)
	require.Equal(t, b.source.Checksums(t, "moved"), b.target.Checksums(t, "moved"))
	require.NotContains(t, b.cli(t, "user", "list"), "binraft_")
}

func (b *bed) testGuards(t *testing.T) {
	outside := t.TempDir()
	require.NoError(t, os.Symlink(outside, filepath.Join(b.jobDir, "link")))
	webhook := `{"url": "http://` + testbed.FreeAddr(t) + `"`
	for rest, want := range map[string]string{
		webhook + `, "secret": "${MEMBERS_OWN}"}`:                         "fills in no variable",
		webhook + `}, "members": ["n9"]`:                                  "no member n9",
		webhook + `}, "name": "other"`:                                    "name differs",
		webhook + `}, "reject_file": "` + outside + `/r"`:                 "below --job-dir",
		webhook + `}, "state_file": "link/s"`:                             "symbolic link",
		webhook + `}, "checkpoint": "file://` + outside + `/c"`:           "below --job-dir",
		`{"url": "stdout:"}`:                                              "no standard output",
		`{"url": "file:../out"}`:                                          "no .. in a path",
		`{"url": "csv:link"}`:                                             "symbolic link",
		`{"url": "file:out"}, "members": ["n1"]`:                          "without --job-dir",
		`{"url": "` + b.target.URL() + `?ssl-ca=` + outside + `/ca"}`:     "reads no file",
		`{"url": "postgres://u@` + b.target.Addr + `/d?passfile=link/p"}`: "takes only these",
	} {
		file := `{"source": {"url": "` + b.source.URL() + `"}, "target": ` + rest + `}`
		_, err := b.cluster.Members[0].API.SubmitJob(t.Context(), "guarded", json.RawMessage(file))
		require.ErrorContains(t, err, want, rest)
		require.Equal(t, http.StatusBadRequest, types.StatusOf(err), rest)
		require.NotContains(t, err.Error(), "Secret")
	}
	require.NotContains(t, b.cli(t, "job", "list"), "guarded")
}

func (b *bed) testFiles(t *testing.T) {
	b.schema(t, "filed")
	path := filepath.Join(b.jobDir, "out", "changes.jsonl")
	submit := b.command(t, "job", "submit", b.file(t, "filed", "file://${OUT}", "").Path)
	submit.Env = append(submit.Env, "OUT="+path)
	require.Regexp(t, `Kept on: +n3`, testbed.MustRun(t, submit))
	b.awaitApplied(t, "filed")
	b.source.Exec(t, "INSERT INTO filed.heap VALUES (4711)")
	require.Equal(t, "n3", b.awaitApplied(t, "filed").Name)
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(written), `"4711"`)

	b.cli(t, "job", "pause", "filed")
	elsewhere := filepath.Join(t.TempDir(), "elsewhere")
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink(elsewhere, path))
	b.cli(t, "job", "resume", "filed")
	require.Contains(t, b.awaitState(t, "filed", types.JobFailed).LastError, "symbolic link")
	require.NoFileExists(t, elsewhere)
	b.cli(t, "job", "delete", "filed")
}

func (b *bed) testPlacement(t *testing.T) {
	places := map[string]bool{}
	for i, more := range []string{"members: [n1]", ""} {
		name := fmt.Sprint("placed", i)
		b.schema(t, name)
		b.submit(t, name, b.file(t, name, b.target.URL(), more))
		places[b.awaitApplied(t, name).Name] = true
	}
	require.Len(t, places, 2, "jobs are spread")

	learner := b.cluster.Join(b.t, "--learner", "--job-memory", "8MiB")
	job := b.await(t, "placed1", "to pass the learner's limit", func(job types.Job) bool { return strings.Contains(job.LastError, "memory limit") })
	require.Equal(t, learner.Name, job.Member)
	learner.Flags = append(learner.Flags, "--job-memory", "1GiB")
	learner.Stop(t)
	startThenUpgrade(b.t, learner)
	b.source.Exec(t, "INSERT INTO placed1.heap VALUES (1)")
	b.await(t, "placed1", "to run on the learner", func(job types.Job) bool { return job.Member == learner.Name && job.State == types.JobRunning })
	b.requireEqual(t, "placed1")
	requireConfined(t, learner, childOf(t, learner, "placed1"))
	require.Equal(t, "n1", b.awaitApplied(t, "placed0").Name)
}
