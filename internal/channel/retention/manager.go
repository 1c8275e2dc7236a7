package retention

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/units"
	"binraft/raftnode"
)

// Members gives the members' reports, as health.Monitor does.
type Members interface {
	Reports(ctx context.Context, members []raftnode.Member) []health.Report
	Watch(ctx context.Context, each func(raftnode.Membership, map[uint64]health.Report) (waits bool))
}

// Manager lists and purges a channel's files: on request, and by the settings while its member leads.
type Manager struct {
	history.History
	Group   *group.Group
	Members Members
	// ArchiveStatus returns nil without an archive.
	ArchiveStatus func() *types.Archive
	// PauseIngest holds the syncer back for a reason, or with "" lets it go on.
	PauseIngest func(reason string)
	Logger      *logrus.Entry

	// editing keeps two requests that each change part of the settings from undoing each other.
	editing sync.Mutex
	warning atomic.Pointer[string] // of the leader's latest round
}

// BinlogFiles lists files that this member holds now. Their GTID sets become text one at a time.
func (m *Manager) BinlogFiles(_ context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error) {
	settings, files := m.State.Settings(), m.State.IndexedFiles()
	from, to := page.Range(len(files), func(i int) uint64 { return files[i].Number })
	return func(yield func(types.BinlogFile) bool) {
		for _, file := range files[from:to] {
			if !yield(describeFile(file, settings.Archive)) {
				return
			}
		}
	}, nil
}

func describeFile(file state.Indexed, archive state.Archive) types.BinlogFile {
	described := types.BinlogFile{
		Name: file.Name(), Size: int64(file.Size), CreatedAt: time.Unix(file.Created(), 0).UTC(), PreviousGTIDSet: file.Previous.Set().String(),
		GTIDSet: file.GTIDs().String(), SourceUUID: file.Source.UUID.String(), SourceFile: file.Source.Name,
		Archived: file.Number <= archive.Through,
	}
	if file.LastTime != 0 {
		described.LastEventAt = time.Unix(file.LastTime, 0).UTC()
	}
	return described
}

// Purge removes the oldest files from every member.
func (m *Manager) Purge(ctx context.Context, request types.PurgeRequest) (types.PurgeResult, error) {
	return group.AsLeader(m.Group, func(term uint64) (types.PurgeResult, error) {
		files := m.State.Files()
		count, err := purgeCount(files, request)
		if err != nil {
			return types.PurgeResult{}, err
		}
		result := types.PurgeResult{Files: []string{}}
		settings := m.State.Settings()
		if settings.Failover.Active() && !request.Force {
			count, result.KeptBecause = 0, "a failover is under way, and its candidate may need them"
		}
		if archived := archivedCount(files[:count], settings.Archive); archived < count {
			count, result.KeptBecause = archived, files[archived].Name()+" is not archived yet"
		}
		if !request.Force && settings.Archive.URL == "" {
			need, _ := needOfHolds(files, m.State.Registry().Holds)
			for _, r := range m.Members.Reports(ctx, m.Group.Status().Membership.Members) {
				need = need.Earlier(Need(r.Slowest))
			}
			if kept := slices.IndexFunc(files[:count], need.keeps); kept >= 0 {
				count, result.KeptBecause = kept, need.reason(files[kept])
			}
		}
		purged := m.State.Progress().Purged
		for _, file := range files[:count] {
			result.Files = append(result.Files, file.Name())
		}
		if count > 0 {
			purged = purged.Union(files[count].Previous.Set())
			if !request.DryRun {
				err = m.Group.Execute(ctx, term, state.Command{PurgeTo: files[count].Number})
			}
		}
		result.Bytes, result.PurgedGTIDSet = Bytes(files[:count]), purged.String()
		return result, err
	})
}

// purgeCount is how many files the request names. The open one is never among them.
func purgeCount(files []state.File, request types.PurgeRequest) (count int, err error) {
	if request.To != "" {
		if count = slices.IndexFunc(files, func(f state.File) bool { return f.Name() == request.To }); count < 0 {
			return 0, types.NotFound("the cluster holds no file named %q; `binraft binlog list` shows them", request.To)
		}
		return count, nil
	}
	for ; count < len(files)-1; count++ {
		last := files[count].LastTime
		if last == 0 {
			last = files[count].Created()
		}
		if last >= request.Before.Unix() {
			break
		}
	}
	return count, nil
}

// Retention describes the settings, and what is held.
func (m *Manager) Retention(ctx context.Context) (types.Retention, error) {
	settings := m.State.Settings()
	files, warnings := m.State.Files(), m.Warnings()
	oldest, err := m.OldestCommit(ctx)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("the oldest commit cannot be read: %v", err))
	}
	return types.Retention{
		RetainSize: units.Size(settings.Retention.Size), RetainAge: units.Duration(settings.Retention.Age), HardCap: units.Size(settings.Retention.Cap()),
		HeldBytes: Bytes(files), Files: len(files), OldestCommitAt: oldest, Archive: m.ArchiveStatus(), Warnings: warnings,
	}, nil
}

// Warnings says what keeps files from being purged, and which holds have lost history.
func (m *Manager) Warnings() (warnings []string) {
	if archive := m.ArchiveStatus(); archive != nil && archive.LastError != "" {
		warnings = append(warnings, fmt.Sprintf("the archive is failing, so nothing more is purged (files waiting: %d): %s", archive.PendingFiles, archive.LastError))
	}
	if warning := m.warning.Load(); warning != nil && *warning != "" {
		warnings = append(warnings, *warning)
	}
	if m.State.Settings().Archive.URL == "" {
		if _, broken := needOfHolds(m.State.Files(), m.State.Registry().Holds); len(broken) > 0 {
			warnings = append(warnings, fmt.Sprintf("history is gone that %d of the holds need, such as %q; `binraft hold list` shows what", len(broken), broken[0]))
		}
	}
	return warnings
}

// SetRetention changes the settings for all members.
func (m *Manager) SetRetention(ctx context.Context, request types.RetentionRequest) (types.Retention, error) {
	return group.AsLeader(m.Group, func(term uint64) (types.Retention, error) {
		m.editing.Lock()
		defer m.editing.Unlock()
		next := m.State.Settings().Retention
		types.Override(&next.Size, (*int64)(request.RetainSize))
		types.Override(&next.Age, (*time.Duration)(request.RetainAge))
		types.Override(&next.HardCap, (*int64)(request.HardCap))
		if next.HardCap != 0 && next.HardCap < next.Size {
			return types.Retention{}, types.Invalid("hard_cap (%d bytes) is below retain_size (%d); raise it, or set it to 0 for twice the size", next.HardCap, next.Size)
		}
		if err := m.Group.Execute(ctx, term, state.Command{SetRetention: &next}); err != nil {
			return types.Retention{}, err
		}
		return m.Retention(ctx)
	})
}
