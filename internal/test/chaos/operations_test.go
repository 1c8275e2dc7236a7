package chaos

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/disk"
	"binraft/internal/test/testbed"
)

func (r *run) join() {
	m := r.cluster.NewMember(r.t)
	r.launchJoining(m)
	r.pending = append(r.pending, func() {
		r.members = append(r.members, m)
		r.awaitVote(m)
	})
}

func (r *run) launchJoining(m *testbed.Member) {
	others := slices.DeleteFunc(slices.Clone(r.members), func(other *testbed.Member) bool { return other == m })
	m.Flags = append(memberFlags(), "--join", pick(r.random, others...).AdminURL())
	m.LaunchProgram(r.t, r.program)
}

func (r *run) awaitVote(m *testbed.Member) {
	testbed.Eventually(r.t, m.String()+" to become a voter", func() error {
		require.True(r.t, m.Process().Running(), "%s has exited", m)
		self, err := m.Describe(r.t.Context())
		if err == nil && self.Role == types.RoleLearner {
			return errors.New("it is a learner")
		}
		return err
	})
}

func (r *run) remove(m *testbed.Member) {
	r.operate("removing "+m.Name, func(ctx context.Context, api *apiclient.Client) error {
		if _, err := api.RemoveMember(ctx, m.Name); types.StatusOf(err) != http.StatusNotFound {
			return err
		}
		return nil // an earlier try worked
	})
	r.pending = append(r.pending, func() {
		require.Zero(r.t, m.Process().Wait(r.t), "the exit code of %s, which was removed", m)
		r.members = slices.DeleteFunc(r.members, func(other *testbed.Member) bool { return other == m })
	})
}

func (r *run) replace(m *testbed.Member) {
	r.kill([]*testbed.Member{m})
	r.absent[m] = true
	require.NoError(r.t, disk.Of(m.DataDir).Wipe())
	r.operate("replacing "+m.Name, func(ctx context.Context, api *apiclient.Client) error {
		_, err := api.ReplaceMember(ctx, m.Name)
		return err
	})
	r.pending = append(r.pending, func() {
		delete(r.absent, m)
		delete(r.killed, m)
		r.launchJoining(m)
		r.awaitVote(m)
	})
}

// purge spares what the standby needs, and nothing that a reader does.
func (r *run) purge(percent int) {
	files, err := r.members[0].API.BinlogFiles(r.t.Context())
	require.NoError(r.t, err)
	if r.standby != nil {
		has := r.standby.Executed(r.t)
		files = slices.DeleteFunc(files, func(f types.BinlogFile) bool { return !has.ContainsSet(testbed.ParseSet(r.t, f.PreviousGTIDSet)) })
	}
	require.NotEmpty(r.t, files, "the cluster has purged what the standby needs")
	request := types.PurgeRequest{To: files[(len(files)-1)*percent/100].Name, Force: true}
	r.operate("purging", func(ctx context.Context, api *apiclient.Client) error {
		_, err := api.Purge(ctx, request)
		return err
	})
}

// failOver promotes the standby. A source that lives becomes the next standby.
func (r *run) failOver(crash bool) {
	old, began := r.source, time.Now()
	if crash {
		old.Kill()
	}
	request := types.FailoverRequest{MySQLAddr: r.links[r.standby].Addr, AdminUser: testbed.AdminUser, AdminPassword: testbed.AdminPassword}
	r.operate("failing over", func(ctx context.Context, api *apiclient.Client) error {
		if status, err := api.FailoverStatus(ctx); err != nil || status.State == types.FailoverDone && status.StartedAt.After(began) {
			return err
		}
		_, err := api.Failover(ctx, request)
		// The source always waits for the cluster, so durable holds even where the cluster is in doubt of that.
		request.Force = request.Force || crash && err != nil && strings.Contains(err.Error(), "commits that it acknowledged may be lost")
		return err
	})
	r.pending = append(r.pending, func() {
		if request.Force {
			r.t.Log("the failover needed force, as the cluster had not lately seen that the source was lossless")
		}
		var through gtid.Set
		if r.source, r.standby, r.upstream = r.standby, old, nil; crash {
			through, r.standby = r.source.Executed(r.t), nil
		} else {
			through = old.Executed(r.t)
		}
		r.periods = append(r.periods, sourcePeriod{old, through})
	})
}
