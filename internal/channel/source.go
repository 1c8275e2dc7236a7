package channel

import (
	"context"
	"slices"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/retention"
	"binraft/internal/channel/router"
	"binraft/syncer"
)

// Source serves the REST calls on the syncer, and adds to its status what only the other parts know.
type Source struct {
	syncer    *syncer.Syncer
	group     *group.Group
	retention *retention.Manager
	health    *health.Monitor
	router    *router.Router
}

// StartSyncer starts, changes or repoints the syncer.
func (s Source) StartSyncer(ctx context.Context, request types.SyncerRequest) (types.SyncerStatus, error) {
	return group.AsLeader(s.group, func(term uint64) (types.SyncerStatus, error) {
		if request.MySQLAddr != nil {
			if err := s.router.RefuseOwnPort(ctx, *request.MySQLAddr); err != nil {
				return types.SyncerStatus{}, err
			}
		}
		return s.complete(s.syncer.Start(ctx, term, request))
	})
}

// StopSyncer stops the syncer.
func (s Source) StopSyncer(ctx context.Context) (types.SyncerStatus, error) {
	return group.AsLeader(s.group, func(term uint64) (types.SyncerStatus, error) { return s.complete(s.syncer.Stop(ctx, term)) })
}

// SyncerStatus describes the syncer.
func (s Source) SyncerStatus(context.Context) (types.SyncerStatus, error) {
	return s.complete(s.syncer.Status(), nil)
}

func (s Source) complete(status types.SyncerStatus, err error) (types.SyncerStatus, error) {
	raft := s.group.Status()
	leader, _ := raft.Membership.ByID(raft.Leader)
	status.Leader, status.Warnings = leader.Name, append(status.Warnings, slices.Concat(s.retention.Warnings(), s.health.Refusals())...)
	return status, err
}
