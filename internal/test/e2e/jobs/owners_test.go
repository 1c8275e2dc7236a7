package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier/connector/statefile"
	"binraft/internal/test/testbed"
)

// publisher is a job that `job run` takes from the log to a file, with a state file beside its job file.
type publisher struct {
	*testbed.Job
	state, out string
}

func (b *bed) publisher(t *testing.T, name string) publisher {
	t.Helper()
	job := testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['owned.*']\nmode: incremental\ntarget: {url: 'file:out.jsonl'}",
		name, b.source.URL(), b.cluster.BinlogURL())
	dir := filepath.Dir(job.Path)
	return publisher{job, filepath.Join(dir, name+".state"), filepath.Join(dir, "out.jsonl")}
}

func (p publisher) reset(t *testing.T) testbed.Result {
	return testbed.Run(t, testbed.Command(t, "job", "reset", p.Path))
}

// dropID rewrites the checkpoint as the first release wrote it.
func (p publisher) dropID(t *testing.T) {
	t.Helper()
	store := statefile.Open(p.state)
	defer store.Close()
	_, err := store.Claim(t.Context(), 0)
	require.NoError(t, err)
	documents, err := store.Load(t.Context())
	require.NoError(t, err)
	var progress map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(documents["progress"], &progress))
	delete(progress, "id")
	documents["progress"], err = json.Marshal(progress)
	require.NoError(t, err)
	require.NoError(t, store.Save(t.Context(), documents))
}

// hold returns the zero value if there is none.
func (b *bed) hold(t *testing.T, name string) types.Hold {
	t.Helper()
	holds := testbed.MustCall(t, b.cluster, (*apiclient.Client).Holds)
	i := slices.IndexFunc(holds, func(hold types.Hold) bool { return hold.Name == name })
	if i < 0 {
		return types.Hold{}
	}
	holds[i].Bytes = 0 // which grows with the log
	return holds[i]
}

func (b *bed) testHoldOwners(t *testing.T) {
	b.schema(t, "owned")
	advance := func(t *testing.T, p publisher) {
		b.source.Exec(t, "INSERT INTO owned.heap VALUES (1)")
		p.RunUntil(t, b.source.Executed(t))
	}
	// stops requires that a run neither writes nor moves the hold.
	stops := func(t *testing.T, p publisher, name string) {
		before := b.hold(t, name)
		written, _ := os.ReadFile(p.out)
		b.source.Exec(t, "INSERT INTO owned.heap VALUES (2)")
		result := testbed.Run(t, testbed.Command(t, "job", "run", p.Path, "--until", b.source.Executed(t).String()))
		require.NotZero(t, result.ExitCode)
		require.Regexp(t, "binraft job reset.*another name.*binraft hold delete", result.Stderr)
		require.Equal(t, before, b.hold(t, name))
		after, _ := os.ReadFile(p.out)
		require.Equal(t, written, after)
	}

	t.Run("a job that has lost its checkpoint stops until it is reset", func(t *testing.T) {
		p := b.publisher(t, "lost")
		advance(t, p)
		require.NoError(t, os.Remove(p.state))
		stops(t, p, "lost")
		require.Zero(t, p.reset(t).ExitCode)
		require.Zero(t, b.hold(t, "lost"))
		advance(t, p)
	})

	t.Run("a second job of the name neither moves nor releases the hold", func(t *testing.T) {
		first, second := b.publisher(t, "twice"), b.publisher(t, "twice")
		advance(t, first)
		held := b.hold(t, "twice")
		stops(t, second, "twice")
		require.NoFileExists(t, second.out)
		require.Contains(t, second.reset(t).Stderr, first.state)

		b.submit(t, "twice", testbed.NewJob(t, "name: twice\nsource: {url: %q}\ntables: ['owned.*']\ntarget: {url: %q}", b.source.URL(), b.target.URL()))
		require.Contains(t, b.awaitState(t, "twice", types.JobFailed).LastError, "another name")
		require.Empty(t, b.target.Query(t, "SHOW DATABASES LIKE 'owned'"))
		require.NotContains(t, b.cli(t, "job", "delete", "twice"), "Warning")

		conn := testbed.Connect(t, b.cluster.Follower(t).MySQLAddr, testbed.Login{})
		for _, call := range []string{"CALL binraft.release('twice')", "CALL binraft.hold('twice', '')"} {
			_, err := conn.Execute(call)
			require.ErrorContains(t, err, "belongs to another job")
		}
		require.Equal(t, held, b.hold(t, "twice"))

		t.Log("an operator can give it to the second, and the first then stops")
		b.cli(t, "hold", "set", "twice", b.source.Executed(t).String())
		require.Equal(t, held.Owner, b.hold(t, "twice").Owner)
		b.cli(t, "hold", "delete", "twice")
		advance(t, second)
		stops(t, first, "twice")
		require.Zero(t, first.reset(t).ExitCode)
		require.Contains(t, b.hold(t, "twice").Checkpoint, second.state)
	})

	t.Run("a second job of the name on the same server leaves the first running", func(t *testing.T) {
		b.schema(t, "same_name")
		file := func(schema, binlog string) *testbed.Job {
			return testbed.NewJob(t, "name: same_name\nsource: {url: %q%s}\ntables: ['%s.*']\ntarget: {url: %q}", b.source.URL(), binlog, schema, b.target.URL())
		}
		binlog := fmt.Sprintf(", binlog: %q", b.cluster.BinlogURL())
		first, second := file("same_name", binlog), file("owned", binlog)
		first.Start(t)
		first.AwaitLog(t, "following the log", 1)
		second.Fails(t, "another name")
		require.Contains(t, testbed.Run(t, testbed.Command(t, "job", "reset", second.Path)).Stderr, "is running")
		b.submit(t, "same_name", file("owned", ""))
		require.Contains(t, b.awaitState(t, "same_name", types.JobFailed).LastError, "another name")
		require.NotContains(t, b.cli(t, "job", "delete", "same_name"), "Warning")

		b.source.Exec(t, "INSERT INTO same_name.heap VALUES (1)")
		first.Await(t, "the first job to go on", func() error {
			if rows := b.target.Value(t, "SELECT COUNT(*) FROM same_name.heap"); rows != "1" {
				return fmt.Errorf("it has %s rows", rows)
			}
			return nil
		})
		require.NotEmpty(t, b.hold(t, "same_name").Owner)
	})

	t.Run("a checkpoint and a hold without an owner go on", func(t *testing.T) {
		p := b.publisher(t, "older")
		advance(t, p)
		position := b.hold(t, "older").GTIDSet
		p.dropID(t)
		b.cli(t, "hold", "delete", "older")
		b.cli(t, "hold", "set", "older", position, "--account", testbed.User)
		stranger := b.publisher(t, "older")
		stops(t, stranger, "older")
		require.Contains(t, stranger.reset(t).Stderr, "binraft hold delete older")
		advance(t, p)
		adopted := b.hold(t, "older")
		require.NotEmpty(t, adopted.Owner)
		require.NotEqual(t, position, adopted.GTIDSet)

		p.dropID(t)
		advance(t, p)
		require.Equal(t, adopted.Owner, b.hold(t, "older").Owner)
	})

	t.Run("a checkpoint without a hold takes one, and its reader names the job", func(t *testing.T) {
		p := b.publisher(t, "unheld")
		advance(t, p)
		b.cli(t, "hold", "delete", "unheld") // as after a crash just after the first checkpoint
		p.Start(t)
		awaitHeld := func() {
			p.Await(t, "the hold and the reader", func() error {
				readers := b.cluster.Members[0].Status(t).Slaves
				if b.hold(t, "unheld").Owner == "" || !slices.ContainsFunc(readers, func(r types.Slave) bool { return r.Job == "unheld" }) {
					return fmt.Errorf("the readers are %+v", readers)
				}
				return nil
			})
		}
		awaitHeld()
		b.cli(t, "hold", "delete", "unheld")
		awaitHeld()
		require.Zero(t, p.reset(t).ExitCode)
		require.NotZero(t, p.Wait(t))
		require.Zero(t, b.hold(t, "unheld"))
	})
}
