package applier_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier"
	"binraft/applier/connector"
	"binraft/applier/cutover"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

// watched is a runner whose status and log a test reads.
type watched struct {
	status atomic.Pointer[applier.Status]
	lines  *logtest.Hook
	stop   context.CancelFunc
	ended  chan error
}

func (b bed) watch(t *testing.T, job *jobfile.Job, options applier.Options) *watched {
	log := logrus.New()
	log.SetOutput(t.Output())
	w := &watched{lines: logtest.NewLocal(log), ended: make(chan error, 1)}
	w.status.Store(&applier.Status{})
	options.Log, options.Report = log, func(s applier.Status) { w.status.Store(&s) }
	var ctx context.Context
	ctx, w.stop = context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_, err := applier.Run(ctx, job, options)
		w.ended <- err
	})
	t.Cleanup(running.Wait)
	return w
}

func (w *watched) await(t *testing.T, what string, holds func(*applier.Status) bool) {
	t.Helper()
	testbed.Eventually(t, what, func() error {
		require.Empty(t, w.ended, "the job has ended")
		if s := w.status.Load(); !holds(s) {
			return fmt.Errorf("its status is %+v", *s)
		}
		return nil
	})
}

func (w *watched) awaitPause(t *testing.T, why string) {
	t.Helper()
	w.await(t, "the job to give way: "+why, func(s *applier.Status) bool { return strings.Contains(s.GivingWay, why) })
}

func (w *watched) logged(text string) (times int) {
	for _, entry := range w.lines.AllEntries() {
		times += strings.Count(entry.Message, text)
	}
	return times
}

func (b bed) awaitValue(t *testing.T, query, want string) {
	t.Helper()
	testbed.Eventually(t, query+" to give "+want, func() error {
		if got := b.server.Value(t, query); got != want {
			return errors.New("it gives " + got)
		}
		return nil
	})
}

// busyThreads is far more than a job and a test run at once.
const busyThreads = 20

// burden raises Threads_running above busyThreads, with sessions that wait for a lock.
func (b bed) burden(t *testing.T) (relieve func()) {
	holder := b.server.Connect(t)
	testbed.Query(t, holder, "DO GET_LOCK('burden', 0)")
	var waiting sync.WaitGroup
	for range busyThreads {
		waiting.Go(func() { _ = b.server.TryExec("DO GET_LOCK('burden', 600)") })
	}
	b.awaitValue(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User lock'", strconv.Itoa(busyThreads))
	return func() {
		testbed.Query(t, holder, "DO RELEASE_LOCK('burden')")
		waiting.Wait()
	}
}

func (b bed) testBusySource(t *testing.T) {
	limit := fmt.Sprintf("limit: {max_load: {Threads_running: %d}}", busyThreads)
	require.ErrorContains(t, b.run(t, b.create(t, "misspelt_load", "limit: {max_load: Thread_running=5}"), applier.Options{}), "did you mean Threads_running?")
	require.ErrorContains(t, b.run(t, b.create(t, "wordy_load", "limit: {max_load: Ssl_cipher=5}"), applier.Options{}), "is not a number")

	job, relieve := b.create(t, "busy", limit), b.burden(t)
	first := b.watch(t, job, applier.Options{})
	first.awaitPause(t, "is busy: Threads_running is")
	second := b.watch(t, job, applier.Options{})
	require.ErrorIs(t, testbed.Receive(t, "the replaced runner to end", first.ended), endpoint.ErrTakenOver)
	second.awaitPause(t, "is busy")
	require.Equal(t, "0", b.server.Value(t, "SELECT COUNT(*) FROM busy_copy.t"))
	relieve()
	second.await(t, "the copy to end", func(s *applier.Status) bool { return s.Phase == "streaming" && s.GivingWay == "" })
	require.Equal(t, 1, second.logged("giving way"))

	defer b.burden(t)()
	b.server.Exec(t, "UPDATE busy.t SET v = 7")
	b.awaitValue(t, "SELECT v FROM busy_copy.t", "7")
}

// afterCopy is a writer that calls a function after each of its chunks.
type afterCopy struct {
	endpoint.Writer
	then func()
}

func (w afterCopy) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	defer w.then()
	return w.Writer.Copy(ctx, chunk)
}

// A table without a key is read by one statement, which stands still in a pause.
func (b bed) testPausedRead(t *testing.T) {
	job := b.create(t, "yielding", fmt.Sprintf("mode: full\nexclude: [yielding.t, yielding.u]\nrules: [{table: yielding.big, columns: {text: null}}]\n"+
		"limit: {max_load: {Threads_running: %d}}", busyThreads))
	b.server.Exec(t, "SET sql_log_bin = 0", "CREATE TABLE yielding.big (n INT, text MEDIUMTEXT) ENGINE = InnoDB",
		"INSERT INTO yielding.big WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 30) SELECT n, REPEAT('x', 1 << 20) FROM r")
	copied, burdened := make(chan bool), make(chan bool)
	once := sync.OnceFunc(func() { copied <- true; <-burdened })
	runner := b.watch(t, job, applier.Options{Writer: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
		parts, err := connector.Table{}.OpenWriter(ctx, settings)
		parts.Writer = afterCopy{parts.Writer, once}
		return parts, err
	}})
	testbed.Receive(t, "the first page", copied)
	defer b.burden(t)()
	// A verdict stands for a while, and the pages that are left would fit into that.
	b.server.Exec(t, "DO SLEEP(0.25)")
	close(burdened)
	runner.awaitPause(t, "is busy")
	b.awaitValue(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'Sending to client'", "1")

	b.server.Exec(t, "SET sql_log_bin = 0", "ALTER TABLE yielding.big COMMENT 'gets through'")
	require.NoError(t, testbed.Receive(t, "the copy to end", runner.ended))
	require.Equal(t, 1, runner.logged("does not give way"))
	require.Equal(t, "30", b.server.Value(t, "SELECT COUNT(*) FROM yielding_copy.big"))

	reader, err := connector.OpenReader(t.Context(), job.ReaderSettings(job.Sources[0].URL))
	require.NoError(t, err)
	defer reader.Close()
	snapshot, err := reader.Live.Pin(t.Context(), nil, 1, b.log)
	require.NoError(t, err)
	defer snapshot.Close()
	require.NoError(t, snapshot.Do(t.Context(), func(conn *client.Bulk) error {
		patience, err := conn.Value("@@net_write_timeout")
		require.Equal(t, "2000000", patience, "the server would end a read in a long pause")
		return err
	}))
}

func (b bed) testLaggingReplica(t *testing.T) {
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--replicate-wild-do-table=lagging%.%"}})
	replica.Exec(t, "SET sql_log_bin = 0", "CREATE USER watcher IDENTIFIED BY 'watcher-Secret'", fmt.Sprintf("SET GLOBAL gtid_purged = '+%s'", b.server.Executed(t)))
	job := b.create(t, "lagging", "limit: {max_replica_lag: 1s, rows_per_second: 20, replicas: 'mysql://watcher:watcher-Secret@"+replica.Addr+"'}")
	require.ErrorContains(t, b.run(t, job, applier.Options{}), "GRANT REPLICATION CLIENT ON *.* TO 'watcher'@'%';")
	replica.Exec(t, "SET sql_log_bin = 0", "GRANT REPLICATION CLIENT ON *.* TO watcher")
	require.ErrorContains(t, b.run(t, job, applier.Options{}), "it replicates from no server")
	replica.ReplicateFromMySQL(t, b.server)

	replica.Control(t, "STOP REPLICA IO_THREAD")
	runner := b.watch(t, job, applier.Options{})
	runner.awaitPause(t, "its receiver is stopped")
	require.Equal(t, "0", b.server.Value(t, "SELECT COUNT(*) FROM lagging_copy.t"))
	replica.Control(t, "START REPLICA")
	runner.await(t, "the copy to end", func(s *applier.Status) bool { return s.Phase == "streaming" })

	// The limit splits this transaction, and the replica stops while it is open on the target.
	b.server.Exec(t, "INSERT INTO lagging.t WITH RECURSIVE r AS (SELECT 10 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 39) SELECT n, 0, 0 FROM r")
	runner.await(t, "a part of the transaction", func(s *applier.Status) bool { return s.Changes > 0 })
	replica.Control(t, "STOP REPLICA SQL_THREAD")
	b.awaitValue(t, "SELECT COUNT(*) FROM lagging_copy.t", "31")

	b.server.Exec(t, "UPDATE lagging.u SET v = 7")
	runner.awaitPause(t, "its applier is stopped")
	runner.await(t, "the lag to grow", func(s *applier.Status) bool { return s.Lag.Seconds() > 1 })
	require.Equal(t, "5", b.server.Value(t, "SELECT v FROM lagging_copy.u"))

	// A cutover waits before it touches the source.
	ctx, interrupt := context.WithCancel(t.Context())
	log, lines := logtest.NewNullLogger()
	refused := make(chan error, 1)
	go func() {
		_, err := cutover.Run(ctx, job, cutover.Options{MaxPause: time.Second, Log: log})
		refused <- err
	}()
	runner.await(t, "the cutover to wait", func(*applier.Status) bool {
		require.Empty(t, refused)
		return (&watched{lines: lines}).logged("waiting, as the job gives way") > 0
	})
	require.Empty(t, b.server.Query(t, "SHOW TRIGGERS FROM lagging"))
	interrupt()
	require.ErrorIs(t, testbed.Receive(t, "the cutover to end", refused), context.Canceled)

	replica.Kill()
	runner.awaitPause(t, "cannot connect to "+replica.Addr)
	runner.stop()
	require.ErrorIs(t, testbed.Receive(t, "the runner to stop", runner.ended), context.Canceled)
	require.Zero(t, runner.logged("watcher-Secret"))
}
