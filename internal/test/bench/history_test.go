//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// measureHistory gives a cluster many files and a GTID set with many holes.
func measureHistory(t *testing.T, results *table) {
	const insert = "INSERT INTO app.notes VALUES ()"
	files, holes := scaled(t, 2000), scaled(t, 3000)
	source := testbed.StartMySQL(t, testbed.MySQLOptions{})
	source.Exec(t, "CREATE DATABASE app", "CREATE TABLE app.notes (id INT AUTO_INCREMENT PRIMARY KEY)")
	writer := source.Connect(t)
	for i := range holes + 1 {
		testbed.Query(t, writer, fmt.Sprintf("SET gtid_next = '00000000-0000-0000-0000-000000000001:%d'", 1_000_000+2*i))
		testbed.Query(t, writer, insert)
	}
	for range files {
		source.Exec(t, "FLUSH BINARY LOGS", insert)
	}

	cluster := startCluster(t)
	peaks := map[string]float64{}
	stage := func(name string, work func()) { peaks[name] = peakAnonymousBytes(t, cluster.Members, work) / megabyte }
	stage("ingest", func() {
		cluster.StartSyncer(t, plainRequest(source))
		cluster.WaitFor(t, source.Executed(t))
	})

	m := cluster.Follower(t)
	for name, stop := range map[string]func(){"restart after a kill": m.Kill, "restart after a stop": func() { m.Stop(t) }} {
		stop()
		m.Launch(t)
		stage(name, func() { m.WaitReady(t) })
	}

	// After a purge, a new member starts from a snapshot.
	purge := types.PurgeRequest{To: testbed.MustCall(t, cluster, (*apiclient.Client).BinlogFiles)[1].Name}
	_, err := cluster.Leader(t).API.Purge(t.Context(), purge)
	require.NoError(t, err)
	cluster.WaitFor(t, source.Commit(t, insert))
	stage("lists", func() { listEverything(t, m, files) })
	leader, joined := cluster.Leader(t), cluster.NewMember(t)
	joined.Flags = append(joined.Flags, "--join", leader.AdminURL())
	joined.Launch(t)
	stage("a new member", func() {
		joined.WaitReady(t)
		joined.WaitFor(t, source.Executed(t))
	})
	require.Contains(t, joined.Log(t), "took the leader's snapshot")

	seconds := max(scaled(t, 60), 2)
	var written float64
	stage("a commit a second", func() {
		written = mostBytesWritten(t, cluster.Members, func() {
			tick := time.Tick(time.Second)
			for range seconds {
				source.Exec(t, insert)
				<-tick
			}
		})
	})

	t.Logf("peak MB: %v", peaks)
	var peak float64
	for _, each := range peaks {
		peak = max(peak, each)
	}
	perMinute := written / megabyte * 60 / float64(seconds)
	results.add(result{measure: "Peak anonymous memory of a member with 2,000 files and 3,000 holes", unit: "MB", ours: peak, target: "under 256 MB", holds: peak < 256})
	results.add(result{measure: "Disk writes of that member in a minute, at one commit a second", unit: "MB", ours: perMinute, target: "under 20 MB", holds: perMinute < 20})
}

// listEverything has several clients ask at once for all that the console and other tools ask for.
func listEverything(t *testing.T, m *testbed.Member, files int) {
	var asking sync.WaitGroup
	for range 4 {
		asking.Go(func() {
			all, err := m.API.BinlogFiles(t.Context())
			assert.NoError(t, err)
			assert.GreaterOrEqual(t, len(all), files)
			for range 10 {
				_, filesErr := m.API.ListFiles(t.Context(), false, url.Values{"last": {"50"}})
				_, overviewErr := m.API.Overview(t.Context())
				_, retentionErr := m.API.Retention(t.Context())
				_, holdsErr := m.API.Holds(t.Context())
				assert.NoError(t, errors.Join(filesErr, overviewErr, retentionErr, holdsErr))
			}
		})
	}
	defer asking.Wait()
	conn := testbed.Connect(t, m.MySQLAddr, testbed.Login{})
	for range 10 {
		require.GreaterOrEqual(t, len(testbed.Query(t, conn, "SHOW BINARY LOGS")), files)
	}
}

// mostBytesWritten returns the most that any member sends to its disk while work runs.
func mostBytesWritten(t *testing.T, members []*testbed.Member, work func()) (most float64) {
	t.Helper()
	soFar := func(m *testbed.Member) float64 {
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", m.Process().PID()))
		require.NoError(t, err)
		match := regexp.MustCompile(`(?m)^write_bytes: (\d+)`).FindSubmatch(counters)
		require.NotNil(t, match, string(counters))
		bytes, _ := strconv.ParseFloat(string(match[1]), 64)
		return bytes
	}
	before := map[*testbed.Member]float64{}
	for _, m := range members {
		before[m] = soFar(m)
	}
	work()
	for _, m := range members {
		most = max(most, soFar(m)-before[m])
	}
	require.Positive(t, most, "/proc counts no writes: TMPDIR must be on a disk")
	return most
}
