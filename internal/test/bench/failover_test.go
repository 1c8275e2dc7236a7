//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

const (
	failoverWriters = 4
	writerPause     = time.Millisecond
	// warmCommits come before each fault.
	warmCommits = 500
)

// outage is what the writers saw of one change of source.
type outage struct {
	began time.Time
	// length is from the fault to the first commit on the new source, and gap the longest time between two commits.
	length, gap time.Duration
	successor   string // its UUID
}

// timeOutage causes a fault under the writers, waits for a commit on another server than old, and stops them.
func timeOutage(t *testing.T, writers *testbed.Writers, old *testbed.MySQL, fault func()) outage {
	t.Helper()
	writers.WaitForMore(t, warmCommits)
	last, o := len(writers.Acknowledged())-1, outage{began: time.Now()}
	fault()
	testbed.Eventually(t, "a commit on a new source", func() error {
		commits := writers.Acknowledged()[last:]
		first := slices.IndexFunc(commits, func(c testbed.Commit) bool { return c.ServerUUID != old.UUID })
		if first < 0 {
			return errors.New("there is none")
		}
		o.length, o.gap, o.successor = commits[first].Returned.Sub(o.began), longestGap(commits[:first+1]), commits[first].ServerUUID
		return nil
	})
	writers.Stop(t)
	return o
}

// repeatOutage returns the median length and the median gap.
func repeatOutage(t *testing.T, once func() outage) (length, gap time.Duration) {
	t.Helper()
	var lengths, gaps []time.Duration
	for range max(scaled(t, rounds), 1) {
		o := once()
		lengths, gaps = append(lengths, o.length), append(gaps, o.gap)
	}
	t.Logf("to the first commit on the new source: %v; the longest gaps: %v", lengths, gaps)
	return median(lengths), median(gaps)
}

func measureFailover(t *testing.T, results *table) {
	const name = "Failover: "
	var inGroup time.Duration
	t.Run("Group Replication", func(t *testing.T) {
		group := startGroup(t)
		inGroup, _ = repeatOutage(t, func() outage { return group.killPrimary(t) })
	})
	add := func(measure string, length, limit time.Duration) {
		results.add(result{
			measure: name + measure, unit: "ms", ours: milliseconds(length),
			target: fmt.Sprintf("under %d ms", limit.Milliseconds()), holds: length < limit,
		})
	}
	silenceLimit := func(t *testing.T, set *testbed.ReplicaSet) time.Duration {
		return time.Duration(testbed.MustCall(t, set.Cluster, (*apiclient.Client).Policy).DetectAfter) + 2*time.Second
	}
	t.Run("direct", func(t *testing.T) {
		set := startReplicaSet(t, false)
		length, _ := timeFailovers(t, set, func(source *testbed.Instance, _ *testbed.Member) { source.Kill() })
		results.add(result{
			measure: name + "kill -9 of the source", unit: "ms", ours: milliseconds(length), peer: milliseconds(inGroup), peerName: "Group Replication",
			target: "under 1500 ms, and at most 0.25×", holds: length < 1500*time.Millisecond && 4*length <= inGroup,
		})
		length, _ = timeFailovers(t, set, func(source *testbed.Instance, leader *testbed.Member) {
			leader.Kill()
			source.Kill()
		})
		add("kill -9 of the source and the leader", length, 3*time.Second)
		length, _ = timeFailovers(t, set, func(source *testbed.Instance, _ *testbed.Member) { source.Freeze(t) })
		add("a frozen source", length, silenceLimit(t, set))
		length, gap := timeFailovers(t, set, func(_ *testbed.Instance, leader *testbed.Member) {
			_, err := leader.API.Failover(t.Context(), types.FailoverRequest{})
			require.NoError(t, err)
		})
		add("a planned switchover, from the request", length, time.Second/2)
		results.add(result{measure: name + "a planned switchover, the longest gap between commits", unit: "ms", ours: milliseconds(gap)})
	})
	// Only this fault needs proxies, which would slow the others down and hide a refused connection.
	t.Run("linked", func(t *testing.T) {
		set := startReplicaSet(t, true)
		length, _ := timeFailovers(t, set, func(source *testbed.Instance, _ *testbed.Member) {
			source.Link.Blackhole(testbed.ToServer)
			source.Link.Blackhole(testbed.ToClient)
		})
		add("a cut-off source", length, silenceLimit(t, set))
	})
}

func startReplicaSet(t *testing.T, linked bool) *testbed.ReplicaSet {
	t.Helper()
	return testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{
		MySQL: testbed.MySQLOptions{Stock: true, Supervised: true}, Cluster: testbed.ClusterOptions{Stock: true},
		Policy: types.PolicyRequest{Cooldown: new(units.Duration(0))}, Linked: linked,
	})
}

// timeFailovers is repeatOutage for a replica set, which it mends after each fault. It logs when the cluster did what.
func timeFailovers(t *testing.T, set *testbed.ReplicaSet, fault func(source *testbed.Instance, leader *testbed.Member)) (length, gap time.Duration) {
	t.Helper()
	return repeatOutage(t, func() outage {
		old, leader, lastEvent := set.Source(t), set.Leader(t), set.LastEventID(t)
		writers := set.StartWriters(t, failoverWriters, writerPause)
		o := timeOutage(t, writers, old.MySQL, func() { fault(old, leader) })
		writers.RequireOn(t, set.Source(t).MySQL)
		var timeline strings.Builder
		for _, event := range set.Events(t, lastEvent) {
			if after := event.Time.Sub(o.began); after >= 0 {
				fmt.Fprintf(&timeline, "%s at %d; ", strings.TrimSpace(event.Kind+" "+event.Step), after.Milliseconds())
			}
		}
		t.Logf("in ms from the fault: %sthe first commit at %d", &timeline, o.length.Milliseconds())
		bringBack(t, set, old)
		return o
	})
}

// bringBack ends every fault, and waits until old is a replica that has caught up.
func bringBack(t *testing.T, set *testbed.ReplicaSet, old *testbed.Instance) {
	t.Helper()
	set.Start(t)
	if old.Running() {
		old.Thaw(t)
	} else {
		old.Start(t)
	}
	if old.Link != nil {
		old.Link.Heal()
	}
	seen := set.WaitForInstance(t, old.Name, "to be compared", func(i types.Instance) bool {
		return i.State == types.InstanceOK || i.State == types.InstanceDiverged
	})
	if seen.State == types.InstanceDiverged {
		_, err := set.Leader(t).API.RejoinInstance(t.Context(), old.Name, types.RejoinRequest{Clone: true})
		require.NoError(t, err)
	}
	set.RequireEqual(t)
	set.WaitUntilReady(t)
}
