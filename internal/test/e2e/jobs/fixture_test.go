package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// bed is a source, a cluster that follows it, and a target. Only n3 has a directory for jobs.
type bed struct {
	source, target *testbed.MySQL
	cluster        *testbed.Cluster
	jobDir         string
	// t is the whole test's, for members that must outlast a subtest.
	t *testing.T
}

// A process with the token derives a key from it, which takes half a second under the
// race detector. Each command and each job is a process, so only some tests have a token.
const (
	withToken    = "token-Secret-1"
	withoutToken = ""
)

func startBed(t *testing.T, token string) *bed {
	t.Helper()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	b := &bed{source: servers[0], target: servers[1], jobDir: t.TempDir(), t: t}
	b.cluster = testbed.StartCluster(t, testbed.ClusterOptions{Size: 3, Token: token, Prepare: func(m *testbed.Member) {
		m.Env = append(m.Env, "MEMBERS_OWN=member-Secret-1", "PGPASSWORD=member-Secret-2")
		if m.Name == "n3" {
			m.Flags = append(m.Flags, "--job-dir", b.jobDir)
		}
	}})
	b.cluster.Follow(t, b.source.Addr)
	return b
}

// schema makes a table without a key, which shows whatever is applied twice, and a counter.
func (b *bed) schema(t *testing.T, name string) {
	t.Helper()
	b.source.Exec(t, "CREATE DATABASE "+name, "CREATE TABLE "+name+".heap (n INT)", "CREATE TABLE "+name+".counter (id INT PRIMARY KEY, n INT)",
		"INSERT INTO "+name+".counter VALUES (1, 0)")
}

// file describes a job that takes the schema of its name to target, from this cluster's log.
func (b *bed) file(t *testing.T, name, target, more string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: %q}\ntables: ['%[1]s.*']\ntarget: {url: %[3]q}\n%s\n", name, b.source.URL(), target, more)
}

func (b *bed) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return b.cluster.Follower(t).CLI(t, args...)
}

// cli runs a command against a follower, and requires success and no password.
func (b *bed) cli(t *testing.T, args ...string) string {
	t.Helper()
	out := testbed.MustRun(t, b.command(t, args...))
	require.NotContains(t, out, "Secret")
	return out
}

// submit submits a job, which is deleted when the test ends.
func (b *bed) submit(t *testing.T, name string, file *testbed.Job) {
	t.Helper()
	b.cli(t, "job", "submit", file.Path)
	t.Cleanup(func() { _, _ = b.cluster.Live()[0].API.DeleteJob(context.Background(), name) })
}

func (b *bed) await(t *testing.T, name, what string, ok func(types.Job) bool) (job types.Job) {
	t.Helper()
	testbed.Eventually(t, "job "+name+" "+what, func() (err error) {
		if job, err = b.cluster.Live()[0].API.Job(t.Context(), name); err != nil {
			return err
		}
		text, _ := json.Marshal(job)
		require.NotContains(t, string(text), "Secret")
		if ok(job) {
			return nil
		}
		require.NotEqual(t, types.JobFailed, job.State, job.LastError)
		return fmt.Errorf("it is %s", text)
	})
	return job
}

func (b *bed) awaitState(t *testing.T, name, state string) types.Job {
	t.Helper()
	return b.await(t, name, "to be "+state, func(job types.Job) bool { return job.State == state })
}

// awaitApplied waits until a job runs with all that the source has now, and returns its member.
func (b *bed) awaitApplied(t *testing.T, name string, but ...*testbed.Member) *testbed.Member {
	t.Helper()
	want := b.source.Executed(t)
	job := b.await(t, name, "to apply "+want.String(), func(job types.Job) bool {
		return job.State == types.JobRunning && job.Phase == "streaming" && testbed.ParseSet(t, job.ExecutedGTIDSet).ContainsSet(want) &&
			(but == nil || job.Member != but[0].Name)
	})
	for _, member := range b.cluster.Members {
		if member.Name == job.Member {
			return member
		}
	}
	require.FailNow(t, "no member is named "+job.Member)
	return nil
}

func (b *bed) requireEqual(t *testing.T, name string) {
	t.Helper()
	b.awaitApplied(t, name)
	want := b.source.Checksums(t, name)
	require.NotEmpty(t, want)
	require.Equal(t, want, b.target.Checksums(t, name))
	rows := "SELECT COUNT(*) FROM " + name + ".heap"
	require.Equal(t, b.source.Value(t, rows), b.target.Value(t, rows))
}

// startLoad commits to both tables of a schema until stop is called.
func (b *bed) startLoad(t *testing.T, name string) (stop func()) {
	t.Helper()
	return testbed.StartLoad(t, b.source, testbed.LoadOptions{Pause: 10 * time.Millisecond, Database: name}, func(r *rand.Rand) []string {
		return []string{"BEGIN", fmt.Sprintf("INSERT INTO heap VALUES (%d)", r.IntN(7)), "UPDATE counter SET n = n + 1", "COMMIT"}
	}).Stop
}

// childOf returns the latest process that a member has started for a job.
func childOf(t *testing.T, member *testbed.Member, name string) int {
	t.Helper()
	starts := regexp.MustCompile(`process has started" job=`+name+` member=\w+ pid=(\d+)`).FindAllStringSubmatch(member.Log(t), -1)
	require.NotEmpty(t, starts)
	pid, err := strconv.Atoi(starts[len(starts)-1][1])
	require.NoError(t, err)
	return pid
}

func (b *bed) requireNoSecretLogged(t *testing.T) {
	t.Helper()
	for _, member := range b.cluster.Members {
		require.NotContains(t, member.Log(t), "Secret")
	}
}
