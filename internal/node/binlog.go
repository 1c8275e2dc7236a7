package node

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/retention"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/units"
)

// BinlogFiles lists files that this member holds now. Their GTID sets become text one at a time.
func (m *member) BinlogFiles(_ context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error) {
	settings := m.state.Settings()
	files := m.state.IndexedFiles()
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

// ArchivedFiles lists files that only the archive has.
func (m *member) ArchivedFiles(ctx context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error) {
	archived, err := m.history.Archived(ctx)
	if err != nil {
		return nil, types.BadGateway("%v", err)
	}
	from, to := page.Range(len(archived), func(i int) uint64 { return archived[i].Number })
	var listed []types.BinlogFile
	for _, file := range archived[from:to] {
		listed = append(listed, types.BinlogFile{Name: binlog.FileName(file.Number), Size: int64(file.Size), Archived: true})
	}
	return slices.Values(listed), nil
}

// Purge removes the oldest files from every member.
func (m *member) Purge(ctx context.Context, request types.PurgeRequest) (types.PurgeResult, error) {
	return asLeader(m, func(term uint64) (types.PurgeResult, error) {
		files := m.state.Files()
		count, err := purgeCount(files, request)
		if err != nil {
			return types.PurgeResult{}, err
		}
		result := types.PurgeResult{Files: []string{}}
		settings := m.state.Settings()
		if settings.Failover.Active() && !request.Force {
			count, result.KeptBecause = 0, "a failover is under way, and its candidate may need them"
		}
		if archived := retention.Archived(files[:count], settings.Archive); archived < count {
			count, result.KeptBecause = archived, files[archived].Name()+" is not archived yet"
		}
		if !request.Force && settings.Archive.URL == "" {
			hold, _ := retention.OfPositions(files, m.state.Registry().Holds)
			for _, r := range m.reports(ctx, m.raft.Status().Membership.Members) {
				hold = hold.Earlier(r.Hold)
			}
			if kept := slices.IndexFunc(files[:count], hold.Keeps); kept >= 0 {
				count, result.KeptBecause = kept, hold.Reason(files[kept])
			}
		}
		purged := m.state.Progress().Purged
		for _, file := range files[:count] {
			result.Files = append(result.Files, file.Name())
		}
		if count > 0 {
			purged = purged.Union(files[count].Previous.Set())
			if !request.DryRun {
				err = m.commit(ctx, term, state.Command{PurgeTo: files[count].Number})
			}
		}
		result.Bytes, result.PurgedGTIDSet = retention.Bytes(files[:count]), purged.String()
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
func (m *member) Retention(ctx context.Context) (types.Retention, error) {
	settings := m.state.Settings()
	files, warnings := m.state.Files(), m.retentionWarnings()
	oldest, err := m.history.OldestCommit(ctx)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("the oldest commit cannot be read: %v", err))
	}
	return types.Retention{
		RetainSize: units.Size(settings.Retention.Size), RetainAge: units.Duration(settings.Retention.Age), HardCap: units.Size(settings.Retention.Cap()),
		HeldBytes: retention.Bytes(files), Files: len(files), OldestCommitAt: oldest, Archive: m.archiveStatus(), Warnings: warnings,
	}, nil
}

func (m *member) retentionWarnings() []string {
	warnings := archiveWarning(m.archiveStatus())
	if warning := m.retentionWarning.Load(); warning != nil && *warning != "" {
		warnings = append(warnings, *warning)
	}
	if settings := m.state.Settings(); settings.Archive.URL == "" {
		if _, broken := retention.OfPositions(m.state.Files(), m.state.Registry().Holds); len(broken) > 0 {
			warnings = append(warnings, fmt.Sprintf("history is gone that %d of the holds need, such as %q; `binraft hold list` shows what", len(broken), broken[0]))
		}
	}
	return warnings
}

// SetRetention changes the settings for all members.
func (m *member) SetRetention(ctx context.Context, request types.RetentionRequest) (types.Retention, error) {
	return asLeader(m, func(term uint64) (types.Retention, error) {
		m.editing.Lock()
		defer m.editing.Unlock()
		settings := m.state.Settings()
		next := settings.Retention
		types.Override(&next.Size, (*int64)(request.RetainSize))
		types.Override(&next.Age, (*time.Duration)(request.RetainAge))
		types.Override(&next.HardCap, (*int64)(request.HardCap))
		if next.HardCap != 0 && next.HardCap < next.Size {
			return types.Retention{}, types.Invalid("hard_cap (%d bytes) is below retain_size (%d); raise it, or set it to 0 for twice the size", next.HardCap, next.Size)
		}
		if err := m.commit(ctx, term, state.Command{SetRetention: &next}); err != nil {
			return types.Retention{}, err
		}
		return m.Retention(ctx)
	})
}
