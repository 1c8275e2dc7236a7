//go:build bench

package bench

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const distantRoundTrip, distantRate = 200 * time.Millisecond, 500

// lagThreads are enough to offer distantRate. With 16, a source on two cores groups too few commits to reach it.
const lagThreads = 64

// regions is a semi-sync source with its voters, and a learner that can be moved away from them.
type regions struct {
	source  *testbed.MySQL
	cluster *testbed.Cluster
	learner *testbed.Member
}

func measureDistant(t *testing.T, results *table) {
	r := regions{source: startSemiSyncSource(t), cluster: testbed.StartCluster(t, testbed.ClusterOptions{Stock: true, Partitionable: true})}
	followLosslessly(t, r.cluster, r.source)
	r.learner = r.cluster.Join(t, "--learner")
	t.Run("bytes", func(t *testing.T) { r.measureBytes(t, results) })
	t.Run("commits", func(t *testing.T) { r.measureCommits(t, results) })
	t.Run("lag", func(t *testing.T) { r.measureLag(t, results) })
	requireAlwaysWaited(t, r.source)
}

// links returns the paths between the learner and the voters, both ways.
func (r regions) links(t *testing.T) (links []*testbed.Link) {
	for _, voter := range r.cluster.Others(r.learner) {
		links = append(links, r.cluster.Link(t, voter, r.learner), r.cluster.Link(t, r.learner, voter))
	}
	return links
}

// place restarts the learner at that distance, and waits until it is up to date.
func (r regions) place(t *testing.T, roundTrip time.Duration, compression string) {
	t.Helper()
	r.learner.Stop(t)
	for _, link := range r.links(t) {
		link.Delay(testbed.ToServer, roundTrip/2)
		link.Delay(testbed.ToClient, roundTrip/2)
	}
	r.learner.Env = []string{"BINRAFT_PEER_COMPRESSION=" + compression}
	// The learner outlives a subtest, since starting it registers no cleanup.
	r.learner.Start(t)
	r.learner.WaitFor(t, r.source.Commit(t, "UPDATE sbtest.sbtest1 SET k = k + 1 LIMIT 1"))
}

// write commits at distantRate for so many seconds, and returns the rate that it reached.
func (r regions) write(t *testing.T, workload string, threads, seconds int) float64 {
	t.Helper()
	return commitsPerSecond(t, sysbench(t, r.source, workload, "run", fmt.Sprint("--threads=", threads), "--time=0",
		fmt.Sprint("--rate=", distantRate), fmt.Sprint("--events=", scaled(t, seconds*distantRate))))
}

// measureBytes uses a live load, whose small batches compress worse than a backlog.
func (r regions) measureBytes(t *testing.T, results *table) {
	passed := func() (total int64) {
		for _, link := range r.links(t) {
			total += link.Passed(testbed.ToServer) + link.Passed(testbed.ToClient)
		}
		return total
	}
	perTransaction := func(compression string) float64 {
		r.place(t, distantRoundTrip, compression)
		held, before := r.source.Executed(t), passed()
		r.write(t, "oltp_write_only", 16, 4)
		written := r.source.Executed(t).Subtract(held)
		r.learner.WaitFor(t, written)
		return float64(passed()-before) / float64(written.Count())
	}
	plain, compressed := perTransaction("none"), perTransaction("zstd")
	results.add(result{
		measure: "Bytes over a distant learner's link, compressed", unit: "B/transaction", ours: compressed, peer: plain, peerName: "plain",
		target: "at most 0.6×", holds: compressed <= 0.6*plain,
	})
}

func (r regions) measureCommits(t *testing.T, results *table) {
	rate := func(roundTrip time.Duration, compression string) float64 {
		r.place(t, roundTrip, compression)
		return commitsPerSecond(t, sysbench(t, r.source, "oltp_write_only", "run", "--threads=16", "--time=2"))
	}
	const turns = 5
	var distant, near []float64
	for range turns { // so that a slow spell of the machine hits both
		near, distant = append(near, rate(0, "none")), append(distant, rate(distantRoundTrip, "zstd"))
	}
	t.Logf("commits/s with a distant learner: %.0f, a near one: %.0f", distant, near)
	results.add(result{
		measure: "Semi-sync commits with a distant, compressed learner",
		unit:    "/s", ours: median(distant), peer: median(near), peerName: "a near, plain one",
		target: "at least 0.9×", holds: median(distant) >= 0.9*median(near),
	})
}

// measureLag follows the row that each transaction inserts from the source's binlog to the target's.
func (r regions) measureLag(t *testing.T, results *table) {
	r.place(t, distantRoundTrip, "zstd")
	target := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
	job := newJob(t, r.source, &testbed.Cluster{Members: []*testbed.Member{r.learner}}, target.URL()+withoutTLS)
	job.Start(t)
	catchUp := func() {
		want := r.source.Checksums(t)
		job.Await(t, "the target to catch up", func() error {
			if !maps.Equal(want, target.Checksums(t)) {
				return errors.New("its tables differ")
			}
			return nil
		})
	}
	catchUp()
	r.write(t, "oltp_write_only", lagThreads, 2) // to warm up
	catchUp()

	for _, workload := range []string{"oltp_write_only", "oltp_insert"} {
		t.Run(workload, func(t *testing.T) { r.timeLag(t, workload, target, catchUp, results) })
	}
}

func (r regions) timeLag(t *testing.T, workload string, target *testbed.MySQL, catchUp func(), results *table) {
	atSource, atTarget := recordCommits(t, r.source), recordCommits(t, target)
	rate := r.write(t, workload, lagThreads, 20)
	time.Sleep(time.Second) // comparing tables would delay the last transactions
	catchUp()
	arrivals := map[string]time.Time{}
	for _, commit := range slices.Backward(atTarget()) {
		for _, text := range sysbenchTexts(slices.Concat(commit.inserts, commit.updates)) {
			arrivals[text] = commit.at
		}
	}
	commits := atSource()
	var lags []time.Duration
	for _, commit := range commits {
		for _, text := range sysbenchTexts(commit.inserts) {
			if arrival, arrived := arrivals[text]; arrived {
				lags = append(lags, arrival.Sub(commit.at))
			}
		}
	}
	// The others were overwritten within the same batch.
	require.Greater(t, len(lags), len(commits)*3/4, "too few rows were seen on the target")
	t.Logf("%d of %d transactions timed; p50 %v, most %v", len(lags), len(commits), median(lags), slices.Max(lags))
	lag := percentile(lags, 99)
	results.add(result{
		measure: fmt.Sprintf("Lag to a target beyond a round trip of %d ms at %.0f commits/s of `%s`, p99", distantRoundTrip.Milliseconds(), rate, workload),
		unit:    "ms", ours: milliseconds(lag),
		target: fmt.Sprintf("under 1000 ms at %d/s", distantRate), holds: lag < time.Second && rate >= 0.95*distantRate,
	})
}

// sysbenchTexts returns the values of the column c, which are random enough to name a row's version.
func sysbenchTexts(events []byte) []string {
	return regexp.MustCompile(`(?:\d{11}-){9}\d{11}`).FindAllString(string(events), -1)
}

// loggedCommit is a transaction's row events, and when its end was read.
type loggedCommit struct {
	inserts, updates []byte
	at               time.Time
}

// recordCommits reads what a server commits from now on. The function that it
// returns ends the reading at the next heartbeat.
func recordCommits(t *testing.T, server *testbed.MySQL) func() []loggedCommit {
	t.Helper()
	reader := testbed.Dump(t, server.Addr, testbed.DumpOptions{Has: server.Executed(t)})
	awaitHeartbeats(t, reader, 2)
	var commits []loggedCommit
	var stop atomic.Bool
	ended := make(chan error, 1)
	go func() {
		var open loggedCommit
		for {
			event, err := reader.Next()
			switch {
			case err != nil || event.IsHeartbeat() && stop.Load():
				ended <- err
				return
			case event.Type() == replication.WRITE_ROWS_EVENTv2:
				open.inserts = append(open.inserts, event.Raw...)
			case event.Type() == replication.UPDATE_ROWS_EVENTv2:
				open.updates = append(open.updates, event.Raw...)
			case event.Type() == replication.XID_EVENT:
				open.at = time.Now()
				commits, open = append(commits, open), loggedCommit{}
			}
		}
	}()
	return func() []loggedCommit {
		stop.Store(true)
		require.NoError(t, testbed.Receive(t, "the reader to reach the end", ended))
		return commits
	}
}
