package jobs

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// testResync asks a job whose target has its checkpoint, by the route, by its name and by its file.
func (b *bed) testResync(t *testing.T) {
	b.schema(t, "again")
	file := b.file(t, "again", b.target.URL(), "")
	b.submit(t, "again", file)
	b.awaitApplied(t, "again")
	api := b.cluster.Follower(t).API
	for _, c := range []struct {
		job, table, want string
		status           int
	}{
		{"absent", "again.counter", "no job named", http.StatusNotFound},
		{"again", "again.countre", "did you mean again.counter?", http.StatusBadRequest},
		{"again", "", `"tables" is required`, http.StatusBadRequest},
	} {
		_, err := api.ResyncJob(t.Context(), c.job, types.ResyncRequest{Table: c.table})
		require.ErrorContains(t, err, c.want)
		require.Equal(t, c.status, types.StatusOf(err))
	}

	b.target.Exec(t, "ALTER TABLE again.counter ADD own INT")
	refused := testbed.Run(t, b.command(t, "job", "resync", "again", "counter"))
	require.Equal(t, 1, refused.ExitCode)
	require.Contains(t, refused.Stderr, "columns of its own (own)")
	b.target.Exec(t, "ALTER TABLE again.counter DROP own", "UPDATE again.counter SET n = 99")

	// An open transaction on the target keeps the new copy from its place.
	reader := b.target.Connect(t)
	execute := func(statement string) {
		_, err := reader.Execute(statement)
		require.NoError(t, err)
	}
	execute("BEGIN")
	execute("SELECT * FROM again.counter")
	asked, err := api.ResyncJob(t.Context(), "again", types.ResyncRequest{Table: "counter"})
	require.NoError(t, err)
	require.Equal(t, []string{"again.counter"}, asked.Tables)
	job := b.await(t, "again", "to resync", func(job types.Job) bool { return job.Phase == "resyncing" && job.ResyncingTables == 1 })
	require.Equal(t, "again.counter", job.Resyncs[0].Name)
	require.Contains(t, job.ResyncAnswers, types.ResyncAnswer{ID: asked.ID, State: types.ResyncAccepted})

	require.Regexp(t, `Resyncing: +again.counter`, b.cli(t, "job", "pause", "again"))
	require.Positive(t, *b.awaitState(t, "again", types.JobPaused).LagSeconds)
	unchecked := testbed.Run(t, b.command(t, "job", "check", file.Path, "--repair"))
	require.Equal(t, 2, unchecked.ExitCode, unchecked.Stderr)
	require.Contains(t, unchecked.Stdout, "is being resynced")
	require.Equal(t, "99", b.target.Value(t, "SELECT n FROM again.counter"), "the check has repaired a table under resync")

	b.cli(t, "job", "resume", "again")
	b.await(t, "again", "to resync", func(job types.Job) bool { return job.State == types.JobRunning && job.Phase == "resyncing" })
	check := b.command(t, "job", "check", file.Path)
	said := &lockedText{}
	check.Stderr = said
	checking := testbed.StartProcess(t, check)
	testbed.Eventually(t, "the check to wait", func() error { return said.has("waiting for the resync of again.counter") })
	execute("COMMIT")
	require.Zero(t, checking.Wait(t), said)
	b.requireEqual(t, "again")

	// Without the cluster's URL, the request goes straight to the target.
	b.target.Exec(t, "INSERT INTO again.heap VALUES (99)")
	var done types.Resync
	require.NoError(t, json.Unmarshal([]byte(testbed.MustRun(t, testbed.Command(t, "job", "resync", file.Path, "again.h*", "--wait", "--json"))), &done))
	require.Equal(t, types.ResyncDone, done.State)
	require.Equal(t, "0", b.target.Value(t, "SELECT COUNT(*) FROM again.heap"))
	b.await(t, "again", "to count its resyncs", func(job types.Job) bool { return job.Counters.ResyncsDone == 2 && job.ResyncingTables == 0 })
}

// testResyncOfMessages asks a job whose checkpoint is replicated while it is paused, and then changes the leader.
func (b *bed) testResyncOfMessages(t *testing.T) {
	received := &lockedText{}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(received, r.Body) }))
	t.Cleanup(hook.Close)
	b.schema(t, "resent")
	b.source.Exec(t, "INSERT INTO resent.heap VALUES (4711)")
	file := b.file(t, "resent", hook.URL, "")
	b.submit(t, "resent", file)
	b.awaitApplied(t, "resent")
	b.cli(t, "job", "pause", "resent")

	require.Contains(t, b.cli(t, "job", "resync", file.Path, "resent.heap"), "the request is kept")
	b.cli(t, "member", "leader", b.cluster.Follower(t).Name)
	b.cli(t, "job", "resume", "resent")
	b.await(t, "resent", "to end the resync", func(job types.Job) bool {
		return len(job.ResyncAnswers) == 1 && job.ResyncAnswers[0].State == types.ResyncDone
	})
	require.Regexp(t, `State: +done`, b.cli(t, "job", "resync", "resent", "heap", "--wait"))
	require.Equal(t, 3, strings.Count(received.String(), `"4711"`))
	require.Equal(t, 2, strings.Count(received.String(), `"type":"TRUNCATE"`))

	// Submitted again with more tables, it sends the new ones and no others.
	b.source.Exec(t, "CREATE DATABASE gained", "CREATE TABLE gained.t (id INT PRIMARY KEY)", "INSERT INTO gained.t VALUES (815)")
	b.cli(t, "job", "submit", testbed.NewJob(t, "name: resent\nsource: {url: %q}\ntables: ['resent.*', 'gained.*']\ntarget: {url: %q}", b.source.URL(), hook.URL).Path)
	b.await(t, "resent", "to send the new table", func(job types.Job) bool { return job.Phase == "streaming" && received.has(`"815"`) == nil })
	require.Equal(t, 3, strings.Count(received.String(), `"4711"`))
}

// lockedText is a strings.Builder that one goroutine writes while another reads.
type lockedText struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.String()
}

func (l *lockedText) has(part string) error {
	if text := l.String(); !strings.Contains(text, part) {
		return fmt.Errorf("it has %q", text)
	}
	return nil
}
