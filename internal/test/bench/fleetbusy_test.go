//go:build bench

package bench

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// measureFleetIngest times each side from its start commands until all three members
// hold everything. Each turn has a new cluster, whose data goes when the turn ends.
func measureFleetIngest(t *testing.T, results *table) {
	many := scaledChannels(t, 20)
	short := startBulkSource(t, float64(scaled(t, 35*megabyte)))
	// Without the margin, the bytes that both histories begin with would cost the long one another batch.
	long := startBulkSource(t, 0.99*float64(many)*binlogBytes(t, short))
	sources := map[int]*testbed.MySQL{1: long, many: short}
	speeds := map[int][]float64{}
	for _, n := range []int{1, many, many, 1} { // so that a drift of the machine hits both
		require.True(t, t.Run(fmt.Sprint(n, " channels"), func(t *testing.T) {
			source, f := sources[n], startFleet(t)
			backlog := source.Executed(t)
			f.add(t, channelNames("busy", n)...)
			f.settle(t)
			speeds[n] = append(speeds[n], perSecond(float64(n)*binlogBytes(t, source)/megabyte, func() {
				f.follow(t, plainRequest(source), f.channels...)
				f.awaitHeld(t, backlog, f.channels...)
			}))
		}))
	}
	t.Logf("MB/s of %d channels: %.1f, of one: %.1f", many, speeds[many], speeds[1])
	ours, peer := (speeds[many][0]+speeds[many][1])/2, (speeds[1][0]+speeds[1][1])/2
	results.add(result{
		measure: fmt.Sprintf("Total ingest of %d channels that fetch %.0f MB each", many, binlogBytes(t, short)/megabyte),
		unit:    "MB/s", ours: ours, peer: peer, peerName: fmt.Sprintf("one that fetches %.0f MB", binlogBytes(t, long)/megabyte),
		target: "at least 0.8×", holds: ours >= 0.8*peer,
	})
}

// The sides of measureFleetIsolation are watched for isolationWindow a turn, with a call every isolationStep.
const isolationWindow, isolationStep = 3 * time.Second, 100 * time.Millisecond

func measureFleetIsolation(t *testing.T, results *table) {
	const turns, calm = 4, "calm"
	// Even in a try, the backlog must last for some steps.
	bulk := startBulkSource(t, float64(max(scaled(t, gigabyte), 200*megabyte)))
	transactions := bulk.Executed(t).Count()
	source, f := startSemiSyncSource(t), startFleet(t)
	source.RequireSemiSyncAcks(t)
	request := plainRequest(source)
	request.SemiSync = new(true)
	f.add(t, calm)
	f.follow(t, request, calm)
	f.awaitAll(t, f.Members[0], "with a source to be lossless", func(c types.Channel) bool { return c.Lossless || c.Name != calm })
	writer := testbed.StartWriters(t, source, 1, time.Millisecond)

	var alone, beside []time.Duration
	var fetched int64
	var fetching time.Duration
	// A new channel has the whole backlog before it again.
	for _, flooded := range channelNames("flooded", turns) {
		f.add(t, flooded)
		f.settle(t)
		syscall.Sync() // the quiet side does not pay for the last flood
		writer.WaitForMore(t, 200)

		from := time.Now()
		for time.Since(from) < isolationWindow {
			time.Sleep(isolationStep)
			f.countHeld(t, flooded) // both sides bear the same polling
		}
		alone = append(alone, commitTimes(t, writer, from, time.Now())...)

		f.follow(t, plainRequest(bulk), flooded)
		from, until, count := f.watchFetch(t, flooded, transactions)
		beside = append(beside, commitTimes(t, writer, from, until)...)
		fetched, fetching = fetched+count, fetching+until.Sub(from)
		f.remove(t, flooded)
	}
	writer.Stop(t)
	requireAlwaysWaited(t, source)

	require.NotEmpty(t, beside, "no commit began while the backlog was fetched")
	t.Logf("%d commits alone, with a median of %v; %d in %v beside the backlog, with %v", len(alone), median(alone), len(beside), fetching, median(beside))
	ours, peer := milliseconds(percentile(beside, 99)), milliseconds(percentile(alone, 99))
	results.add(result{
		measure: "Semi-sync commit p99 while another channel fetches a backlog",
		unit:    "ms", ours: ours, peer: peer, peerName: "alone", target: "at most 3×", holds: ours <= 3*peer,
	})
	results.add(result{
		measure: "Ingest of that backlog meanwhile", unit: "MB/s",
		ours: binlogBytes(t, bulk) / megabyte * float64(fetched) / float64(transactions) / fetching.Seconds(),
	})
}

func (f *fleet) countHeld(t *testing.T, channel string) int64 {
	t.Helper()
	described, err := f.Members[0].API.Fleet().Channel(t.Context(), channel)
	require.NoError(t, err)
	return testbed.ParseSet(t, described.ExecutedGTIDSet).Count()
}

// watchFetch returns a window throughout which the channel fetched a backlog of total transactions,
// and how many it got. On a fast machine the window ends early, at the last step that left some.
func (f *fleet) watchFetch(t *testing.T, channel string, total int64) (from, until time.Time, fetched int64) {
	t.Helper()
	const longestHalt = time.Second
	var first int64
	testbed.Eventually(t, "the fetch to begin", func() error {
		if first = f.countHeld(t, channel); first == 0 {
			return fmt.Errorf("%s holds nothing", channel)
		}
		return nil
	})
	from = time.Now()
	for until = from; until.Sub(from) < isolationWindow; {
		time.Sleep(isolationStep)
		asked, held := time.Now(), f.countHeld(t, channel)
		if held == total {
			break
		}
		if held-first > fetched {
			until, fetched = asked, held-first
		} else {
			require.Less(t, asked.Sub(until), longestHalt, "the fetch has halted, so the commits had nothing to compete with")
		}
	}
	require.Positive(t, fetched, "the backlog was fetched too soon to measure anything")
	return from, until, fetched
}

// commitTimes returns how long the commits took that began between from and until.
func commitTimes(t *testing.T, writer *testbed.Writers, from, until time.Time) (times []time.Duration) {
	t.Helper()
	writer.WaitForMore(t, 1) // one that is still stalled counts too
	for _, commit := range writer.Acknowledged() {
		if commit.Started.After(from) && commit.Started.Before(until) {
			times = append(times, commit.Returned.Sub(commit.Started))
		}
	}
	return times
}
