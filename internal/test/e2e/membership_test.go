package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/offline"
	"binraft/internal/test/testbed"
)

// requireMembers waits until every live member lists just these voters and learners.
func requireMembers(t *testing.T, cluster *testbed.Cluster, voters []*testbed.Member, learners ...*testbed.Member) {
	t.Helper()
	want := map[string]bool{}
	for _, m := range slices.Concat(voters, learners) {
		want[m.Name] = slices.Contains(learners, m)
	}
	for _, m := range cluster.Live() {
		testbed.Eventually(t, fmt.Sprint(m, " to list the members and learners ", want), func() error {
			members, err := m.API.Members(t.Context())
			listed := map[string]bool{}
			for _, member := range members {
				listed[member.Name] = member.Learner
			}
			if fmt.Sprint(listed) != fmt.Sprint(want) {
				return fmt.Errorf("it lists %v (%v)", listed, err)
			}
			return nil
		})
	}
}

// requireSameStreams writes rows, and requires every live member to serve the source's whole history.
func requireSameStreams(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster) {
	t.Helper()
	requireFlowing(t, source, cluster)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Live()...)
}

func TestMembershipChanges(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster, first := startSingle(t)
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	remove := func(t *testing.T, m *testbed.Member) {
		testbed.MustRun(t, cluster.Leader(t).CLI(t, "member", "remove", m.Name))
		require.Zero(t, m.Process().Wait(t), "the exit code of the removed member")
		require.Contains(t, m.Log(t), "removed from the cluster")
		cluster.Members = cluster.Others(m)
		requireMembers(t, cluster, cluster.Members)
	}
	step := func(name string, test func(t *testing.T)) { require.True(t, t.Run(name, test)) }
	second, third, learner := cluster.NewMember(t), cluster.NewMember(t), cluster.NewMember(t)
	voters := []*testbed.Member{first, second, third}

	// The members start on the parent test, so that they outlast the step that checks them.
	second.Flags = append(second.Flags, "--join", first.AdminURL())
	second.Start(t)
	step("--join adds a voter", func(t *testing.T) {
		requireMembers(t, cluster, voters[:2])
		requireSameStreams(t, source, cluster)
	})

	testbed.MustRun(t, second.CLI(t, "member", "add", third.Name, "--peer-url", third.PeerURL))
	file := filepath.Join(t.TempDir(), "kingbus.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil,
		"name: '%s'\nheartbeat-interval: 100\nelection-timeout: 1000\nreserve-data-size: 20\nmetrics-addr: '%s'\nlog-level: 'info'\n"+
			"initial-cluster: 'n1=%s,n2=%s,n3=%s'\ninitial-cluster-state: 'existing'\n",
		third.Name, testbed.FreeAddr(t), first.PeerURL, second.PeerURL, third.PeerURL), 0o600))
	requireMembers(t, cluster, voters[:2], third)
	third.Flags = append(third.Flags, "--config", file)
	third.Start(t)
	step("an added member starts from a kingbus file", func(t *testing.T) {
		requireMembers(t, cluster, voters)
		requireSameStreams(t, source, cluster)
	})

	learner.Flags = append(learner.Flags, "--join", third.AdminURL(), "--learner")
	learner.Start(t)
	step("a learner serves, and stays a learner", func(t *testing.T) {
		learner.WaitReady(t)
		requireSameStreams(t, source, cluster)
		learner.Pause(t)
		requireFlowing(t, source, cluster)
		learner.Resume(t)
		_, err := first.API.TransferLeader(t.Context(), learner.Name)
		requireRefusal(t, err, learner.Name)
		requireSameStreams(t, source, cluster)
		requireMembers(t, cluster, voters, learner)
		remove(t, learner)
	})

	step("leadership is handed over", func(t *testing.T) {
		next := cluster.Follower(t)
		testbed.MustRun(t, first.CLI(t, "member", "leader", next.Name))
		require.Same(t, next, cluster.Leader(t, next))
		requireFlowing(t, source, cluster)
	})

	moved := cluster.Follower(t)
	moved.Stop(t)
	step("changes that would lose the quorum are refused", func(t *testing.T) {
		leader := cluster.Leader(t)
		needed := slices.DeleteFunc(cluster.Live(), func(m *testbed.Member) bool { return m == leader })[0]
		for _, args := range [][]string{
			{"remove", needed.Name}, {"remove", leader.Name}, {"replace", needed.Name},
			{"update", needed.Name, "--new-peer-url", "http://" + testbed.FreeAddr(t)},
		} {
			result := testbed.Run(t, leader.CLI(t, append([]string{"member"}, args...)...))
			require.Equal(t, 1, result.ExitCode, "%v", args)
			require.Contains(t, result.Stderr, "would lose the quorum")
		}
		requireFlowing(t, source, cluster)
	})

	moved.PeerAddr = testbed.FreeAddr(t)
	moved.PeerURL = "http://" + moved.PeerAddr
	testbed.MustRun(t, cluster.Leader(t).CLI(t, "member", "update", moved.Name, "--new-peer-url", moved.PeerURL))
	moved.Start(t)
	step("a member moves to another peer URL", func(t *testing.T) {
		moved.WaitReady(t)
		requireSameStreams(t, source, cluster)
	})

	step("the leader is removed, down to the last voter", func(t *testing.T) {
		for len(cluster.Members) > 1 {
			remove(t, cluster.Leader(t))
			requireSameStreams(t, source, cluster)
		}
		_, err := testbed.Call(t, cluster, func(ctx context.Context, api *apiclient.Client) ([]types.Member, error) {
			return api.RemoveMember(ctx, cluster.Members[0].Name)
		})
		requireRefusal(t, err, "no voter")
	})
}

// damageLog flips a byte of a committed row in a stopped member's log, and returns the file's name.
func damageLog(t *testing.T, dir string) string {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(dir, "*", "*-inprogress*"))
	require.NoError(t, err)
	require.NotEmpty(t, segments)
	data, err := os.ReadFile(segments[0])
	require.NoError(t, err)
	at := strings.Index(string(data), "abcd")
	require.Positive(t, at)
	data[at] ^= 1
	require.NoError(t, os.WriteFile(segments[0], data, 0o600))
	return filepath.Base(segments[0])
}

func TestLostDisks(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	m := cluster.Follower(t)
	replace := func() {
		testbed.MustRun(t, cluster.Leader(t).CLI(t, "member", "replace", m.Name))
		require.NoError(t, os.RemoveAll(m.DataDir))
		m.Start(t)
		requireMembers(t, cluster, cluster.Members)
		requireSameStreams(t, source, cluster)
	}

	t.Log("the directory is its owner's alone")
	require.NoError(t, filepath.Walk(m.DataDir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			require.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return nil // a temporary file may be gone by now
	}))

	t.Log("verify tells a sound directory from a damaged one")
	require.Contains(t, testbed.Run(t, testbed.Command(t, "verify", m.DataDir)).Stderr, m.DataDir, "a running member's directory is refused")
	m.Stop(t)
	report := runJSON[offline.VerifyReport](t, m, "verify", m.DataDir)
	require.Equal(t, source.Executed(t).String(), report.ExecutedGTIDSet)
	require.EqualValues(t, source.Executed(t).Count(), report.Transactions)
	older := t.TempDir()
	testbed.CopyDir(t, m.DataDir, older)
	damaged := t.TempDir()
	testbed.CopyDir(t, m.DataDir, damaged)
	segment := damageLog(t, damaged)
	result := testbed.Run(t, testbed.Command(t, "verify", damaged))
	require.Equal(t, 1, result.ExitCode)
	require.Contains(t, result.Stderr, segment)

	t.Log("an older copy of the disk is refused")
	m.Start(t)
	requireFlowing(t, source, cluster)
	m.Stop(t)
	require.NoError(t, os.RemoveAll(m.DataDir))
	testbed.CopyDir(t, older, m.DataDir)
	requireFailsToStart(t, m, "binraft member replace "+m.Name)
	replace()

	t.Log("an empty disk is refused")
	m.Kill()
	require.NoError(t, os.RemoveAll(m.DataDir))
	requireFailsToStart(t, m, "binraft member replace "+m.Name)
	replace()

	t.Log("the last member is recovered, and the cluster grows again")
	cluster.Kill()
	require.NotZero(t, testbed.Run(t, testbed.Command(t, "recover", m.DataDir)).ExitCode, "recover needs --yes")
	plan := runJSON[offline.RecoverReport](t, m, "recover", m.DataDir, "--dry-run")
	require.Len(t, plan.DroppedMembers, 2)
	require.Equal(t, source.Executed(t).String(), plan.ExecutedGTIDSet)
	testbed.MustRun(t, testbed.Command(t, "recover", m.DataDir, "--yes"))
	m.Start(t)
	requireMembers(t, cluster, []*testbed.Member{m})
	requireSameStreams(t, source, cluster)
	for _, lost := range cluster.Others(m) {
		require.NoError(t, os.RemoveAll(lost.DataDir))
		lost.Flags = append(lost.Flags, "--join", m.AdminURL())
		lost.Start(t)
	}
	requireMembers(t, cluster, cluster.Members)
	m.Kill()
	requireSameStreams(t, source, cluster)
}
