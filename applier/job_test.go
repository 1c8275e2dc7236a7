package applier_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/check"
	"binraft/applier/connector"
	"binraft/applier/cutover"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/test/testbed"
)

// bed is a cluster and the server that it follows, where a job takes the schema NAME to NAME_copy.
type bed struct {
	server  *testbed.MySQL
	cluster *testbed.Cluster
	log     *logrus.Logger
}

func TestJobs(t *testing.T) {
	b := bed{testbed.StartMySQL(t, testbed.MySQLOptions{}), testbed.StartCluster(t, testbed.ClusterOptions{Size: 1}), logrus.New()}
	b.log.SetOutput(t.Output())
	b.cluster.Follow(t, b.server.Addr)
	t.Run("a copy and its hold", b.testHolds)
	t.Run("a replayed insert meets another source table's row", b.testReplayedCollision)
	t.Run("a checkpoint vanishes", b.testVanishedCheckpoint)
	t.Run("a session of the runner is ended", b.testEndedSession)
	t.Run("a schema that is misspelt", b.testMisspeltSchema)
	t.Run("a table that is looked up changes", b.testLookupChange)
	t.Run("a table outside the job is looked up", b.testOutsideLookup)
	t.Run("a job that cannot go on says so", b.testStalls)
	t.Run("a repair where the target is newer", b.testRefusedRepairs)
	t.Run("a runner that was paused and replaced", b.testPausedRunners)
	t.Run("a busy source", b.testBusySource)
	t.Run("a paused read and DDL", b.testPausedRead)
	t.Run("a lagging replica", b.testLaggingReplica)
}

// create makes a schema with the tables t and u, each with a row, and returns its job.
func (b bed) create(t *testing.T, name, more string) *jobfile.Job {
	t.Helper()
	b.server.Exec(t, "CREATE DATABASE "+name, "USE "+name, "CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT)", "CREATE TABLE u LIKE t",
		"INSERT INTO t VALUES (1, 2, 0)", "INSERT INTO u VALUES (2, 5, 0)")
	job, err := jobfile.Parse(fmt.Appendf(nil, "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['%[1]s.*']\ntarget: {url: '%[2]s/%[1]s_copy'}\n%[4]s",
		name, b.server.URL(), b.cluster.BinlogURL(), more), t.TempDir(), nil)
	require.NoError(t, err)
	return job
}

// run takes a job to the present end of the log.
func (b bed) run(t *testing.T, job *jobfile.Job, options applier.Options) error {
	options.Log, options.Until = b.log, new(b.server.Executed(t))
	_, err := applier.Run(t.Context(), job, options)
	return err
}

func (b bed) checker(t *testing.T, job *jobfile.Job) *check.Checker {
	t.Helper()
	checker, err := check.Open(t.Context(), job, b.log)
	require.NoError(t, err)
	t.Cleanup(checker.Close)
	return checker
}

func (b bed) testHolds(t *testing.T) {
	heldAfterRun := func(job *jobfile.Job) bool {
		require.NoError(t, b.run(t, job, applier.Options{}))
		holds, err := testbed.Call(t, b.cluster, func(ctx context.Context, api *apiclient.Client) ([]types.Hold, error) { return api.Holds(ctx) })
		require.NoError(t, err)
		return slices.ContainsFunc(holds, func(hold types.Hold) bool { return hold.Name == job.Name })
	}
	once := b.create(t, "once", "mode: full")
	require.False(t, heldAfterRun(once))
	require.False(t, heldAfterRun(once))

	staged := b.create(t, "staged", "")
	require.NoError(t, staged.SetMode(jobfile.ModeFull))
	require.True(t, heldAfterRun(staged), "its file is for following the log")
}

func (b bed) testReplayedCollision(t *testing.T) {
	job := b.create(t, "merged", "rules: [{table: merged.*, to: whole}]\nconsistency: row\ncheckpoint: file://"+t.TempDir()+"/state")
	require.NoError(t, b.run(t, job, applier.Options{}))
	insert := b.server.Commit(t, "INSERT INTO merged.u VALUES (1, 99, 0)")

	// A crash has left the insert in doubt.
	store, err := connector.OpenStore(t.Context(), job.StoreURL(), job.Name)
	require.NoError(t, err)
	_, err = store.Claim(t.Context(), 0)
	require.NoError(t, err)
	state, err := checkpoint.Load(t.Context(), store)
	require.NoError(t, err)
	state.Sources[0].Attempted = insert
	documents, err := state.Documents(false)
	require.NoError(t, err)
	require.NoError(t, store.Save(t.Context(), documents))
	store.Close()

	require.ErrorContains(t, b.run(t, job, applier.Options{}), "both have the key")
	require.Equal(t, "2", b.server.Value(t, "SELECT v FROM merged_copy.whole WHERE id = 1"))
}

// forgetful is a store whose server restarts without its data after one save.
type forgetful struct {
	endpoint.Store
	saves int
}

func (s *forgetful) Claim(context.Context, int64) (int64, error)     { return 1, nil }
func (s *forgetful) Load(context.Context) (map[string][]byte, error) { return nil, nil }
func (s *forgetful) Save(_ context.Context, documents map[string][]byte) error {
	if len(documents) == 0 {
		return nil
	}
	if s.saves++; s.saves == 2 {
		return endpoint.Retryable(errors.New("the server restarts"))
	}
	return nil
}

func (b bed) testVanishedCheckpoint(t *testing.T) {
	require.ErrorContains(t, b.run(t, b.create(t, "vanished", ""), applier.Options{Store: &forgetful{}}), "checkpoint of job vanished is gone")
}

// seized is a store whose session is ended after one save, and whose next claim fails with why.
type seized struct {
	forgetful
	why error
}

func (s *seized) Claim(_ context.Context, had int64) (int64, error) {
	if had != 0 {
		return 0, s.why
	}
	return 1, nil
}

func (b bed) testEndedSession(t *testing.T) {
	warns := func(name string, why error) bool {
		log, hook := logtest.NewNullLogger()
		job := b.create(t, name, "")
		_, err := applier.Run(t.Context(), job, applier.Options{Log: log, Store: &seized{why: why}})
		require.ErrorIs(t, err, why)
		return slices.ContainsFunc(hook.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, "the server restarts; trying again") })
	}
	require.False(t, warns("succeeded", endpoint.ErrTakenOver), "a cutover ends the session on purpose")
	require.True(t, warns("faulty", errors.New("the login is refused")))
}

func (b bed) testMisspeltSchema(t *testing.T) {
	job := b.create(t, "spelt", "")
	b.server.Exec(t, "CREATE USER speller IDENTIFIED BY 'pw'", "GRANT SELECT ON spelt.* TO speller")
	job.Tables, job.Sources[0].URL.User, job.Sources[0].URL.Password = []string{"splet.*"}, "speller", "pw"
	require.ErrorContains(t, b.run(t, job, applier.Options{}), "check the spelling in `tables`")
}

func (b bed) testLookupChange(t *testing.T) {
	job := b.create(t, "looked", `rules: [{table: looked.t, columns: {w: 'lookup("looked.u", "v", {id: v})'}}]`)
	require.NoError(t, b.run(t, job, applier.Options{}))
	checker := b.checker(t, job)
	require.NoError(t, checker.Watch(t.Context()))
	recheckAfter := func(statement string) (check.Backlog, *check.Report) {
		b.server.Exec(t, statement)
		require.NoError(t, b.run(t, job, applier.Options{}))
		backlog, err := checker.Backlog(t.Context())
		require.NoError(t, err)
		report, err := checker.RecheckFrozen(t.Context())
		require.NoError(t, err)
		return backlog, report
	}
	backlog, report := recheckAfter("UPDATE looked.u, looked.t SET u.w = 1, t.w = 1")
	require.Zero(t, backlog.Tables, "no rule reads that column")
	require.Equal(t, check.Equal, report.Result)

	backlog, report = recheckAfter("UPDATE looked.u SET v = 6")
	require.Equal(t, 1, backlog.Tables)
	require.NotEqual(t, check.Equal, report.Result)
}

func (b bed) testOutsideLookup(t *testing.T) {
	job := b.create(t, "outside", `rules: [{table: outside.t, columns: {w: 'lookup("outside.u", "v", {id: v})'}}]`)
	job.Tables = []string{"outside.t"}
	require.NoError(t, b.run(t, job, applier.Options{}))
	report, err := b.checker(t, job).Run(t.Context(), check.Options{})
	require.NoError(t, err)
	require.Equal(t, check.Equal, report.Result)
	b.server.Exec(t, "UPDATE outside.u SET v = v + 1")
	report, err = b.checker(t, job).Run(t.Context(), check.Options{})
	require.NoError(t, err)
	require.Equal(t, check.Different, report.Result)
}

func (b bed) testStalls(t *testing.T) {
	job := b.create(t, "stalled", "")
	require.NoError(t, b.run(t, job, applier.Options{}))
	var latest atomic.Pointer[applier.Status]
	latest.Store(new(applier.Status))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		_, _ = applier.Run(ctx, job, applier.Options{Log: b.log, Report: func(s applier.Status) { latest.Store(&s) }})
	})
	await := func(what string, holds func(*applier.Status) bool) {
		testbed.Eventually(t, what, func() error {
			if s := latest.Load(); !holds(s) {
				return fmt.Errorf("its status is %+v", s)
			}
			return nil
		})
	}
	b.server.Exec(t, "UPDATE stalled.t SET w = 1")
	await("the job to stream", func(s *applier.Status) bool { return s.Changes == 1 })

	lock := b.server.Connect(t)
	testbed.Query(t, lock, "LOCK TABLES stalled_copy.t READ")
	b.server.Exec(t, "UPDATE stalled.t SET w = 2")
	await("the lag to grow while the target blocks", func(s *applier.Status) bool { return s.Changes == 1 && s.Lag > 1500*time.Millisecond })
	testbed.Query(t, lock, "UNLOCK TABLES")
	await("the lag to end", func(s *applier.Status) bool { return s.Changes == 2 && s.Lag == 0 })

	b.cluster.Kill()
	await("the outage to show", func(s *applier.Status) bool { return strings.Contains(s.LastError, "no member serves the log") })
	b.cluster.Start(t)
	await("the outage to end", func(s *applier.Status) bool { return s.LastError == "" })
}

func (b bed) testRefusedRepairs(t *testing.T) {
	job := b.create(t, "moved", "")
	refuses := func(job *jobfile.Job, why string) {
		_, err := b.checker(t, job).Run(t.Context(), check.Options{Repair: true})
		require.ErrorContains(t, err, why)
		require.Equal(t, "7", b.server.Value(t, "SELECT v FROM moved_copy.t"))
	}
	_, err := cutover.Run(t.Context(), job, cutover.Options{MaxPause: time.Minute, Log: b.log})
	require.NoError(t, err)
	b.server.Exec(t, "UPDATE moved_copy.t SET v = 7")
	refuses(job, "has been cut over")
	require.NoError(t, applier.Reset(t.Context(), job, applier.Options{Log: b.log}))
	refuses(job, "a cutover guards moved.")
	job.TwoWay.Conflict = "latest"
	refuses(job, "two-way sync")
}
