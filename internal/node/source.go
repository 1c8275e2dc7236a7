package node

import (
	"context"

	"binraft/api/types"
	"binraft/internal/channel/failover"
)

// StartSyncer starts, changes or repoints the syncer.
func (m *member) StartSyncer(ctx context.Context, request types.SyncerRequest) (types.SyncerStatus, error) {
	return asLeader(m, func(term uint64) (types.SyncerStatus, error) { return m.completed(m.syncer.Start(ctx, term, request)) })
}

// StopSyncer stops the syncer.
func (m *member) StopSyncer(ctx context.Context) (types.SyncerStatus, error) {
	return asLeader(m, func(term uint64) (types.SyncerStatus, error) { return m.completed(m.syncer.Stop(ctx, term)) })
}

// SyncerStatus describes the syncer.
func (m *member) SyncerStatus(context.Context) (types.SyncerStatus, error) {
	return m.completed(m.syncer.Status(), nil)
}

// completed adds what the syncer does not know of the cluster.
func (m *member) completed(status types.SyncerStatus, err error) (types.SyncerStatus, error) {
	raft := m.raft.Status()
	leader, _ := raft.Membership.ByID(raft.Leader)
	status.Leader, status.Warnings = leader.Name, append(status.Warnings, m.retentionWarnings()...)
	if refusals := m.refusals.Load(); refusals != nil && m.leading.Load() != 0 {
		status.Warnings = append(status.Warnings, *refusals...)
	}
	return status, err
}

// refusalWarnings puts a member's name to what it says of the replicas that it refuses.
func refusalWarnings(member string, refusals []string) (warnings []string) {
	for _, refusal := range refusals {
		warnings = append(warnings, "on "+member+", "+refusal)
	}
	return warnings
}

// Failover replaces the source.
func (m *member) Failover(ctx context.Context, request types.FailoverRequest) (types.FailoverStatus, error) {
	return asLeader(m, func(term uint64) (types.FailoverStatus, error) { return m.failover.Start(ctx, term, request) })
}

// AbortFailover ends the failover under way.
func (m *member) AbortFailover(ctx context.Context) (types.FailoverStatus, error) {
	return asLeader(m, func(term uint64) (types.FailoverStatus, error) { return m.failover.Abort(ctx, term) })
}

// FailoverStatus describes the running or the latest failover.
func (m *member) FailoverStatus(context.Context) (types.FailoverStatus, error) {
	settings := m.state.Settings()
	return failover.Describe(settings.Failover), nil
}
