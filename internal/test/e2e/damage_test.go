package e2e

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// commitMarked commits a row that holds the mark, and then enough to close its segment.
func commitMarked(t *testing.T, source *testbed.MySQL, mark string) gtid.Set {
	t.Helper()
	return source.Commit(t, "INSERT INTO app.notes (body) VALUES ('"+mark+"')").Union(insertMebibytes(t, source, 1))
}

// flipMarked flips a byte of the row with the mark in the member's log, or of the header of its frame.
func flipMarked(t *testing.T, m *testbed.Member, mark string, inHeader bool) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(m.DataDir, "log", "*.log"))
	require.NoError(t, err)
	for _, path := range segments {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		at := bytes.Index(data, []byte(mark))
		if at < 0 {
			continue
		}
		if salt := data[12:20]; inHeader {
			at = bytes.LastIndex(data[:at], salt) + 17
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte{^data[at]}, int64(at))
		require.NoError(t, err)
		require.NoError(t, file.Close())
		return
	}
	require.FailNow(t, "no segment holds the mark", mark)
}

// requireMended waits until the member is healthy and says in every way that it has mended more than before.
func requireMended(t *testing.T, m *testbed.Member, before int64) {
	t.Helper()
	testbed.Eventually(t, m.String()+" to mend its log", func() error {
		if self, err := m.Describe(t.Context()); !self.Healthy || self.Mended <= before {
			return fmt.Errorf("it is %+v (%v)", self, err)
		}
		return nil
	})
	require.Contains(t, m.Log(t), "mended the log from n")
	require.Regexp(t, "Mended on "+m.Name+`.*\.log at offset \d+, from n\d`, testbed.MustRun(t, m.CLI(t, "status")))
	sums := scrape(t, m.AdminURL()).sums
	require.Greater(t, sums["binraft_log_mended_total"], float64(before))
	require.Zero(t, sums["binraft_log_damaged"])
}

func mendedOn(t *testing.T, m *testbed.Member) int64 {
	t.Helper()
	self, err := m.Describe(t.Context())
	require.NoError(t, err)
	return self.Mended
}

func TestDamageIsMendedFromAnotherMember(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true, Flags: []string{"--segment-size", "1MiB", "--reader-grace", "10m"}})
	cluster.Follow(t, source.Addr)

	t.Run("a replica moves on while no other member answers", func(t *testing.T) {
		written, m := commitMarked(t, source, "first mark"), cluster.Follower(t)
		cluster.WaitFor(t, written)
		cluster.Isolate(t, m)
		flipMarked(t, m, "first mark", false)
		for _, each := range cluster.Members {
			host, port := testbed.SplitAddr(t, each.MySQLAddr)
			replica.Exec(t, fmt.Sprintf("SELECT asynchronous_connection_failover_add_source('', '%s', %s, '', 50)", host, port))
		}
		replica.ReplicateFrom(t, m.MySQLAddr, "SOURCE_CONNECTION_AUTO_FAILOVER = 1")
		replica.Control(t, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_RETRY_COUNT = 2, SOURCE_CONNECT_RETRY = 1", "START REPLICA")
		testbed.Eventually(t, "the replica to get past the damage", func() error {
			require.Less(t, strings.Count(m.Log(t), "a dump begins"), 20, "the replica spins")
			if !replica.Executed(t).ContainsSet(written) {
				return fmt.Errorf("its status is %v", replica.ReplicaStatus(t))
			}
			return nil
		})
		require.ErrorContains(t, m.API.Ready(t.Context()), "is damaged at offset")
		require.EqualValues(t, 1, scrape(t, m.AdminURL()).sums["binraft_log_damaged"])
		cluster.Heal()
		requireMended(t, m, 0)
	})

	t.Run("a reader meets a damaged header, and notices nothing", func(t *testing.T) {
		has := source.Executed(t)
		written, m := commitMarked(t, source, "second mark"), cluster.Follower(t)
		cluster.WaitFor(t, written)
		replica.WaitFor(t, written)
		before := mendedOn(t, m)
		flipMarked(t, m, "second mark", true)
		require.Len(t, testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{Has: has}).ReadThrough(t, written), int(written.Count()))
		requireMended(t, m, before)
	})

	t.Run("the leader meets it for a follower, which then meets some at its start", func(t *testing.T) {
		behind := cluster.Follower(t)
		behind.Stop(t)
		written := commitMarked(t, source, "third mark")
		cluster.WaitFor(t, written)
		replica.WaitFor(t, written)
		leader := cluster.Leader(t)
		before := mendedOn(t, leader)
		flipMarked(t, leader, "third mark", false)
		flipMarked(t, behind, "first mark", true)
		behind.Start(t)
		behind.WaitFor(t, written)
		requireMended(t, leader, before)
		requireMended(t, behind, 0)
	})

	t.Run("an export from a member that is cut off does not end early", func(t *testing.T) {
		m, held := cluster.Follower(t), source.Executed(t)
		cluster.WaitFor(t, held)
		cluster.Isolate(t, m)
		defer cluster.Heal()
		insertFew(t, source)
		_, err := m.API.PlanExport(t.Context(), nil)
		requireRefusal(t, err, "the cluster may hold more")
		_, end, _ := strings.Cut(err.Error(), "--before ")
		plan, err := m.API.PlanExport(t.Context(), url.Values{"before": {end}})
		require.NoError(t, err)
		require.Equal(t, held.String(), plan.GTIDSet)
	})

	requireSameStreams(t, source, cluster)
	testbed.RequireEqual(t, source, replica)
	for _, m := range cluster.Members {
		m.Stop(t)
		testbed.MustRun(t, testbed.Command(t, "verify", m.DataDir))
	}
}
