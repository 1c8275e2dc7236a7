package testbed

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// Call makes a call on the leader. It repeats it while the cluster is between
// leaders, and returns any other outcome.
func Call[T any](t testing.TB, c *Cluster, call func(context.Context, *apiclient.Client) (T, error)) (reply T, err error) {
	t.Helper()
	Eventually(t, "the cluster to answer", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), Patience)
		defer cancel()
		if reply, err = call(ctx, c.Leader(t).API.In(c.channel)); types.StatusOf(err) == http.StatusServiceUnavailable {
			return err
		}
		return nil
	})
	return reply, err
}

// MustCall is Call for a call that must succeed, such as (*apiclient.Client).Holds.
func MustCall[T any](t testing.TB, c *Cluster, method func(*apiclient.Client, context.Context) (T, error)) T {
	t.Helper()
	reply, err := Call(t, c, func(ctx context.Context, api *apiclient.Client) (T, error) { return method(api, ctx) })
	require.NoError(t, err)
	return reply
}

// SetUser creates or changes an account.
func (c *Cluster) SetUser(t testing.TB, name string, request types.UserRequest) {
	t.Helper()
	_, err := Call(t, c, func(ctx context.Context, api *apiclient.Client) (types.User, error) {
		return api.SetUser(ctx, name, request)
	})
	require.NoError(t, err)
}

// SourceRequest asks the syncer to follow addr with the replication account.
func SourceRequest(addr string) types.SyncerRequest {
	return types.SyncerRequest{MySQLAddr: &addr, MySQLUser: new(User), MySQLPassword: new(Password)}
}

// TryStartSyncer starts, changes or repoints the syncer, or says why not.
func (c *Cluster) TryStartSyncer(t testing.TB, request types.SyncerRequest) (types.SyncerStatus, error) {
	t.Helper()
	return Call(t, c, func(ctx context.Context, api *apiclient.Client) (types.SyncerStatus, error) {
		return api.StartSyncer(ctx, request)
	})
}

// StartSyncer starts, changes or repoints the syncer.
func (c *Cluster) StartSyncer(t testing.TB, request types.SyncerRequest) types.SyncerStatus {
	t.Helper()
	status, err := c.TryStartSyncer(t, request)
	require.NoError(t, err)
	return status
}

// Follow starts the syncer on the source at addr.
func (c *Cluster) Follow(t testing.TB, addr string) {
	t.Helper()
	c.StartSyncer(t, SourceRequest(addr))
}

// FollowSemiSync is Follow with semi_sync.
func (c *Cluster) FollowSemiSync(t testing.TB, addr string) {
	t.Helper()
	request := SourceRequest(addr)
	request.SemiSync = new(true)
	c.StartSyncer(t, request)
}

// StopSyncer stops the syncer.
func (c *Cluster) StopSyncer(t testing.TB) {
	t.Helper()
	MustCall(t, c, (*apiclient.Client).StopSyncer)
}

// SyncerStatus returns the syncer's settings and progress.
func (c *Cluster) SyncerStatus(t testing.TB) types.SyncerStatus {
	t.Helper()
	return MustCall(t, c, (*apiclient.Client).SyncerStatus)
}

// WaitForSyncer waits for a status that satisfies ok, and returns it.
func (c *Cluster) WaitForSyncer(t testing.TB, what string, ok func(types.SyncerStatus) bool) types.SyncerStatus {
	t.Helper()
	var status types.SyncerStatus
	Eventually(t, "the syncer "+what, func() error {
		if status = c.SyncerStatus(t); !ok(status) {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	return status
}

// WaitUntilLossless waits until the source's commits wait for the cluster.
func (c *Cluster) WaitUntilLossless(t testing.TB) {
	t.Helper()
	status := c.WaitForSyncer(t, "to be lossless", func(status types.SyncerStatus) bool { return status.Lossless })
	require.Empty(t, status.LosslessReason)
}

// FailoverRequest asks for a failover to the candidate, with every privilege.
func FailoverRequest(candidate *MySQL) types.FailoverRequest {
	return types.FailoverRequest{MySQLAddr: candidate.Addr, AdminUser: AdminUser, AdminPassword: AdminPassword}
}

// TryFailover replaces the source, or says why not.
func (c *Cluster) TryFailover(t testing.TB, request types.FailoverRequest) (types.FailoverStatus, error) {
	t.Helper()
	return Call(t, c, func(ctx context.Context, api *apiclient.Client) (types.FailoverStatus, error) {
		return api.Failover(ctx, request)
	})
}
