package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/offline"
	"binraft/internal/test/testbed"
)

const memberPackage = "./internal/test/chaos/member"

func memberFlags() []string {
	return []string{"--heartbeat-interval", "20ms", "--election-timeout", "300ms", "--segment-size", "1MiB", "--binlog-file-size", "32KiB"}
}

// faultyCluster is the members of one run, with their faults. Only the test's goroutine uses it.
type faultyCluster struct {
	t       *testing.T
	program string
	random  *rand.Rand
	cluster *testbed.Cluster

	// members are those that belong to the cluster, with the leader at the last heal first.
	members []*testbed.Member
	// killed members start again at the next heal, and absent ones when their operation ends.
	killed, absent map[*testbed.Member]bool
	// pending is what the next heal must finish.
	pending []func()

	sectorsLost int
}

// startFaultyCluster starts members that run program.
func startFaultyCluster(t *testing.T, program string, seed uint64, options testbed.ClusterOptions) *faultyCluster {
	options.Partitionable = true
	c := &faultyCluster{
		t: t, program: program, random: rand.New(rand.NewPCG(seed, 1)), cluster: testbed.NewCluster(options),
		killed: map[*testbed.Member]bool{}, absent: map[*testbed.Member]bool{},
	}
	var peers []string
	for range initialMembers {
		m := c.cluster.NewMember(t)
		c.members, peers = append(c.members, m), append(peers, m.Name+"="+m.PeerURL)
	}
	for _, m := range c.members {
		m.Flags = slices.Concat(memberFlags(), options.Flags, []string{"--initial-cluster", strings.Join(peers, ",")})
		m.LaunchProgram(t, program)
	}
	c.cluster.SetUser(t, testbed.User, types.UserRequest{Password: new(testbed.Password)})
	return c
}

// follow has do carry out each step in its time.
func (c *faultyCluster) follow(steps schedule, do func(step)) {
	var timeline strings.Builder
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("the steps that began, by the clock of the members' logs:\n%s", &timeline)
		}
	})
	for i, s := range steps {
		fmt.Fprintf(&timeline, "%3d. %s %s %v\n", i+1, time.Now().Format("15:04:05.000"), s.action, c.resolve(s.target))
		do(s)
		time.Sleep(s.wait)
	}
}

const retryRest = 50 * time.Millisecond

// operate repeats a call in the background, on one member after another, as an
// operator would. It must succeed once the faults are healed.
func (c *faultyCluster) operate(what string, call func(context.Context, *apiclient.Client) error) {
	members, outcome := slices.Clone(c.members), make(chan error, 1)
	ctx, cancel := context.WithCancel(c.t.Context())
	go func() {
		defer cancel()
		failures := map[string]int{}
		for turn := 0; ctx.Err() == nil; turn++ {
			err := call(ctx, members[turn%len(members)].API)
			if err == nil {
				outcome <- nil
				return
			}
			failures[err.Error()]++
			time.Sleep(retryRest)
		}
		outcome <- fmt.Errorf("it failed with these errors, each so many times: %v", failures)
	}()
	c.pending = append(c.pending, func() {
		// The time under faults does not count, as a slow machine stretches it.
		defer time.AfterFunc(testbed.Patience, cancel).Stop()
		require.NoError(c.t, <-outcome, what)
	})
}

func (c *faultyCluster) transfer(to *testbed.Member) {
	c.operate("transferring leadership", func(ctx context.Context, api *apiclient.Client) error {
		_, err := api.TransferLeader(ctx, to.Name)
		return err
	})
}

func (c *faultyCluster) finishOperations() {
	for _, finish := range c.pending {
		finish()
	}
	c.pending = nil
}

// findLeader puts the leader first among the members.
func (c *faultyCluster) findLeader() {
	first := c.cluster.Leader(c.t, c.members...)
	followers := slices.DeleteFunc(slices.Clone(c.cluster.Members), func(m *testbed.Member) bool { return m == first || !slices.Contains(c.members, m) })
	c.members = append([]*testbed.Member{first}, followers...)
}

// awaitExecuted returns what each member holds, once that includes want.
func (c *faultyCluster) awaitExecuted(want gtid.Set) map[string]gtid.Set {
	executed := map[string]gtid.Set{}
	for _, m := range c.members {
		m.WaitFor(c.t, want)
		executed[m.Name] = m.Executed(c.t)
	}
	return executed
}

// verifyMembers stops the members, and checks their directories offline.
func (c *faultyCluster) verifyMembers(channel string, executed gtid.Set) {
	for _, m := range c.members {
		m.Process().Signal(c.t, syscall.SIGTERM)
	}
	for _, m := range c.members {
		require.Zero(c.t, m.Process().Wait(c.t), "the exit code of %s", m)
		var report offline.VerifyReport
		require.NoError(c.t, json.Unmarshal([]byte(testbed.MustRun(c.t, testbed.Command(c.t, "verify", "--json", m.DataDir))), &report))
		reports := append(report.Channels, report)
		at := slices.IndexFunc(reports, func(r offline.VerifyReport) bool { return r.Channel == channel })
		require.GreaterOrEqual(c.t, at, 0, "the directory of %s lacks the channel", m)
		require.Equal(c.t, executed.String(), reports[at].ExecutedGTIDSet, "the directory of %s", m)
	}
}
