//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

// measureSubscriptions gives the most subscriptions rows of 1 MB. All consumers but one get and never acknowledge.
func measureSubscriptions(t *testing.T, results *table) {
	const budgetBytes, memberLimit, rows = 2 << 30, 256, 50
	count := max(scaled(t, 100), 2)
	source := testbed.StartMySQL(t, relaxed())
	source.Exec(t, "CREATE DATABASE sbtest", "CREATE TABLE sbtest.big (id INT PRIMARY KEY, body LONGTEXT)")
	cluster := startLoneMember(t, source)
	member := cluster.Leader(t)
	for i := range count {
		_, err := member.API.SetSubscription(t.Context(), fmt.Sprint("s", i), types.SubscriptionRequest{
			Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"sbtest.big"}, Mode: "incremental"})
		require.NoError(t, err)
	}
	request := types.GetRequest{Consumer: "c", Wait: new(units.Duration(time.Second))}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := 1; i < count; i++ {
		running.Go(func() {
			for ctx.Err() == nil {
				_, _ = member.API.Get(ctx, fmt.Sprint("s", i), request) // an eviction may cut a reply short
			}
		})
	}
	var memberPeak, childrenPeak float64
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			own, children := privateBytes(member.Process().PID())
			memberPeak, childrenPeak = max(memberPeak, own), max(childrenPeak, children)
		}
	})
	time.Sleep(time.Duration(scaled(t, 15_000)) * time.Millisecond)
	_, idle := privateBytes(member.Process().PID())
	for id := range rows {
		source.Exec(t, fmt.Sprintf("INSERT INTO sbtest.big VALUES (%d, REPEAT('x', 1000000))", id))
	}

	began, end := time.Now(), source.Executed(t)
	for {
		require.Less(t, time.Since(began), longRun, "the consumer that acknowledges does not get its rows")
		batch, err := member.API.Get(ctx, "s0", request)
		if err != nil || member.API.Ack(ctx, "s0", types.AckRequest{Consumer: "c", BatchID: batch.BatchID}) != nil {
			require.NoError(t, member.API.Rollback(ctx, "s0", types.RollbackRequest{Consumer: "c"}))
		}
		status, err := member.API.Subscription(ctx, "s0")
		require.NoError(t, err)
		if testbed.ParseSet(t, status.ExecutedGTIDSet).ContainsSet(end) {
			break
		}
	}
	took := time.Since(began)
	time.Sleep(time.Duration(scaled(t, 30_000)) * time.Millisecond)
	stop()
	running.Wait()
	require.Positive(t, childrenPeak, "/proc gave no RssAnon")

	load := fmt.Sprintf("%d subscriptions with rows of 1 MB and no `ack`", count-1)
	results.add(result{measure: "Private memory of the processes of those subscriptions, before any row", unit: "MB", ours: idle / megabyte})
	results.add(result{measure: "Peak private memory of the member: " + load, unit: "MB", ours: memberPeak / megabyte,
		target: fmt.Sprintf("under %d MB", memberLimit), holds: memberPeak/megabyte < memberLimit})
	results.add(result{measure: "Peak private memory of their processes together", unit: "MB", ours: childrenPeak / megabyte,
		target: "under `--subscription-memory`, 2 GiB", holds: childrenPeak < budgetBytes})
	results.add(result{measure: fmt.Sprintf("Time for one more, which acknowledges, to get its %d rows", rows), unit: "s", ours: took.Seconds()})
}

// privateBytes returns the resident memory of a process and of its children, without the mapped files that they share.
func privateBytes(pid int) (own, children float64) {
	anonymous := regexp.MustCompile(`RssAnon:\s+\d+`)
	of := func(pid string) (kibibytes float64) {
		status, _ := os.ReadFile("/proc/" + pid + "/status") // a process that has ended holds nothing
		_, _ = fmt.Sscanf(string(anonymous.Find(status)), "RssAnon: %g", &kibibytes)
		return 1024 * kibibytes
	}
	all, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range all {
		stat, _ := os.ReadFile(path)
		// After the name come the state and the parent.
		if _, rest, _ := strings.Cut(string(stat), ") "); len(rest) > 2 && strings.HasPrefix(rest[2:], fmt.Sprint(pid, " ")) {
			children += of(filepath.Base(filepath.Dir(path)))
		}
	}
	return of(fmt.Sprint(pid)), children
}
