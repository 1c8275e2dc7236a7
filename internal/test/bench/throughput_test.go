//go:build bench

package bench

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// measureIngest times each side from its start command until it holds the
// backlog. The sides take turns, so that a slow spell of the machine hits both.
func measureIngest(t *testing.T, results *table) {
	source := startBacklogSource(t)
	backlog, size := source.Executed(t), binlogBytes(t, source)
	speed := func(ingest func()) float64 {
		syscall.Sync() // no side pays for what was written before its turn
		start := time.Now()
		ingest()
		return size / megabyte / time.Since(start).Seconds()
	}
	var ours, peer []float64
	for range rounds {
		require.True(t, t.Run("replica", func(t *testing.T) {
			replica := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
			pointReceiver(t, replica, source)
			peer = append(peer, speed(func() { receive(t, replica, backlog) }))
		}))
		require.True(t, t.Run("cluster", func(t *testing.T) {
			cluster := startCluster(t)
			ours = append(ours, speed(func() {
				cluster.StartSyncer(t, plainRequest(source))
				cluster.WaitFor(t, backlog)
			}))
		}))
	}
	t.Logf("MB/s of the cluster: %.1f, of the replica: %.1f", ours, peer)
	results.add(result{
		measure: fmt.Sprintf("Ingest %.0f MB (%d transactions) until all three members hold it", size/megabyte, backlog.Count()),
		unit:    "MB/s", ours: median(ours), peer: median(peer), peerName: "a replica's receiver",
		target: "at least 1.5×", holds: median(ours) >= 1.5*median(peer),
		aim: "at least 2×", reached: median(ours) >= 2*median(peer),
	})
}

// catchingUpReaders is how many readers fetch the whole backlog at once.
const catchingUpReaders = 16

func measureServing(t *testing.T, results *table) {
	source := startBacklogSource(t)
	transactions := source.Executed(t).Count()
	member := startFilledCluster(t, source).Members[0]
	cost := func(addr string, pid int) float64 {
		before := cpuSeconds(t, pid)
		size := drain(t, openReaders(t, addr, catchingUpReaders, gtid.Set{}), transactions)
		return (cpuSeconds(t, pid) - before) / (size / gigabyte)
	}
	var ofMember, ofSource []float64
	for range rounds { // so that a slow spell of the machine hits both
		ofSource = append(ofSource, cost(source.Addr, source.PID()))
		ofMember = append(ofMember, cost(member.MySQLAddr, member.Process().PID()))
	}
	t.Logf("CPU-s/GB of a member: %.3f, of mysqld: %.3f", ofMember, ofSource)
	ours, peer := median(ofMember), median(ofSource)
	results.add(result{
		measure: fmt.Sprintf("Serve %d readers that catch up", catchingUpReaders),
		unit:    "CPU-s/GB", ours: ours, peer: peer, peerName: "mysqld",
		target: "at most 0.4×", holds: ours <= 0.4*peer,
		aim: "at most 0.33×", reached: ours <= peer/3,
	})
}

// cpuSeconds returns the user and system time of all threads of a process.
func cpuSeconds(t *testing.T, pid int) float64 {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	// The fields are counted from after the command's name, which may hold spaces.
	const utime, stime, ticksPerSecond = 11, 12, 100
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	return (number(t, fields[utime]) + number(t, fields[stime])) / ticksPerSecond
}
