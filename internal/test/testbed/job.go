package testbed

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// URL is the server's address in a job file, with every privilege.
func (m *MySQL) URL() string { return "mysql://" + AdminUser + ":" + AdminPassword + "@" + m.Addr }

// BinlogURL is the cluster's address in a job file.
func (c *Cluster) BinlogURL() string {
	addrs := make([]string, len(c.Members))
	for i, m := range c.Members {
		addrs[i] = m.MySQLAddr
	}
	return "mysql://" + User + ":" + Password + "@" + strings.Join(addrs, ",")
}

// Job is a job file, and its latest runner.
type Job struct {
	Path string
	// Stdout, if set, takes the standard output of the next runner, in place of its log.
	Stdout io.Writer
	*Process
	logPath string
}

// NewJob writes a job file. If the test fails, it shows the end of the runners' log.
func NewJob(t testing.TB, format string, args ...any) *Job {
	t.Helper()
	dir := t.TempDir()
	j := &Job{Path: filepath.Join(dir, "job.yaml"), logPath: filepath.Join(dir, "job.log")}
	require.NoError(t, os.WriteFile(j.Path, fmt.Appendf(nil, format, args...), 0o600))
	t.Cleanup(func() {
		if j.Kill(); t.Failed() {
			t.Logf("the job's log ends:\n%s", logTail(j.logPath, 25))
		}
	})
	return j
}

// Add appends lines to the job file.
func (j *Job) Add(t testing.TB, lines string) {
	t.Helper()
	require.NoError(t, os.WriteFile(j.Path, []byte(readText(t, j.Path)+"\n"+lines+"\n"), 0o600))
}

// Remove takes lines out of the job file.
func (j *Job) Remove(t testing.TB, lines string) {
	t.Helper()
	text := readText(t, j.Path)
	require.Contains(t, text, lines)
	require.NoError(t, os.WriteFile(j.Path, []byte(strings.Replace(text, lines, "", 1)), 0o600))
}

// Start starts a runner, and does not wait for it.
func (j *Job) Start(t testing.TB, flags ...string) {
	t.Helper()
	cmd := Command(t, append([]string{"job", "run", j.Path}, flags...)...)
	cmd.Stdout = j.Stdout
	j.Process = spawnLogged(t, cmd, j.logPath)
}

// Log returns all that the runners have written.
func (j *Job) Log() string {
	text, _ := os.ReadFile(j.logPath)
	return string(text)
}

// Await is Eventually for something that the runner brings about. It fails at once if the runner has ended.
func (j *Job) Await(t testing.TB, what string, check func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		running, err := j.Running(), check()
		require.True(t, running || err == nil, "the job ended before %s: %v", what, err)
		return err
	})
}

// AwaitLog waits until the runners have logged a text so many times.
func (j *Job) AwaitLog(t testing.TB, text string, times int) {
	t.Helper()
	j.Await(t, "the job to log "+text, func() error {
		if got := strings.Count(j.Log(), text); got < times {
			return fmt.Errorf("it has %d times of %d", got, times)
		}
		return nil
	})
}

// RunUntil ends any runner as kill -9 does, and runs the job until it has applied the set.
func (j *Job) RunUntil(t testing.TB, until gtid.Set) {
	t.Helper()
	j.Kill()
	j.Start(t, "--until", until.String())
	require.Zero(t, j.Wait(t), "the job failed")
}

// Fails runs the job, which must fail, and requires each part in what it says.
func (j *Job) Fails(t testing.TB, parts ...string) (said string) {
	t.Helper()
	j.Kill()
	result := Run(t, Command(t, "job", "run", j.Path))
	require.NotZero(t, result.ExitCode, result.Stderr)
	for _, part := range parts {
		require.Contains(t, result.Stderr, part)
	}
	require.NotContains(t, result.Stderr, "Secret")
	return result.Stderr
}
