//go:build bench

package bench

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// measureReaders puts every reader on the leader, which also runs the syncer.
func measureReaders(t *testing.T, results *table) {
	const count, limit, transactions = 1000, 512, 2000
	source := testbed.StartMySQL(t, testbed.MySQLOptions{})
	prepareSysbench(t, source)
	cluster := startFilledCluster(t, source)
	member, held := cluster.Leader(t), source.Executed(t)
	stage := func(name string, work func()) {
		peak := peakAnonymousBytes(t, []*testbed.Member{member}, work) / megabyte
		results.add(result{
			measure: fmt.Sprintf("Peak anonymous memory of a member: %d %s readers", count, name),
			unit:    "MB", ours: peak, target: fmt.Sprintf("under %d MB", limit), holds: peak < limit,
		})
	}

	readers := make([]*testbed.Reader, count)
	stage("idle", func() {
		for i := range readers {
			readers[i] = testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{Has: held, ServerID: uint32(1<<20 + i), Heartbeat: time.Second})
		}
		for _, reader := range readers {
			awaitHeartbeats(t, reader, 5)
		}
		require.Len(t, member.Status(t).Slaves, count)
	})
	stage("tailing", func() {
		var reading sync.WaitGroup
		errs := make([]error, count)
		for i, reader := range readers {
			reading.Go(func() { _, errs[i] = reader.Discard(transactions) })
		}
		sysbench(t, source, "oltp_write_only", "run", "--threads=4", fmt.Sprint("--events=", transactions), "--time=0")
		reading.Wait()
		require.NoError(t, errors.Join(errs...))
	})
}

func awaitHeartbeats(t *testing.T, reader *testbed.Reader, n int) {
	t.Helper()
	for n > 0 {
		event, err := reader.Next()
		require.NoError(t, err)
		if event.IsHeartbeat() {
			n--
		}
	}
}
