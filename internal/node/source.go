package node

import (
	"context"

	"binraft/internal/admin"
	"binraft/internal/failover"
)

// StartSyncer starts, changes or repoints the syncer.
func (m *member) StartSyncer(ctx context.Context, request admin.SyncerRequest) (admin.SyncerStatus, error) {
	return asLeader(m, func(term uint64) (admin.SyncerStatus, error) { return m.completed(m.syncer.Start(ctx, term, request)) })
}

// StopSyncer stops the syncer.
func (m *member) StopSyncer(ctx context.Context) (admin.SyncerStatus, error) {
	return asLeader(m, func(term uint64) (admin.SyncerStatus, error) { return m.completed(m.syncer.Stop(ctx, term)) })
}

// SyncerStatus describes the syncer.
func (m *member) SyncerStatus(context.Context) (admin.SyncerStatus, error) {
	return m.completed(m.syncer.Status(), nil)
}

// completed adds what the syncer does not know of the cluster.
func (m *member) completed(status admin.SyncerStatus, err error) (admin.SyncerStatus, error) {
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
func (m *member) Failover(ctx context.Context, request admin.FailoverRequest) (admin.FailoverStatus, error) {
	return asLeader(m, func(term uint64) (admin.FailoverStatus, error) { return m.failover.Start(ctx, term, request) })
}

// AbortFailover ends the failover under way.
func (m *member) AbortFailover(ctx context.Context) (admin.FailoverStatus, error) {
	return asLeader(m, func(term uint64) (admin.FailoverStatus, error) { return m.failover.Abort(ctx, term) })
}

// FailoverStatus describes the running or the latest failover.
func (m *member) FailoverStatus(context.Context) (admin.FailoverStatus, error) {
	settings, _ := m.state.Settings()
	return failover.Describe(settings.Failover), nil
}
