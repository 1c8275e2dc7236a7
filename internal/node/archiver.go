package node

import (
	"context"
	"fmt"
	"io"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/mysql/binlog"
	"binraft/raftnode"
)

const (
	archivePoll, archiveRetryDelay = 200 * time.Millisecond, 2 * time.Second
	// An upload may take a minute, and a second for each slowestUpload bytes.
	slowestUpload = 256 << 10
)

// archiveChange returns the command that makes the cluster's archive the one that --archive names, if
// that differs. Without the flag it stays, so that no leader purges what the others would have archived.
func (m *member) archiveChange(current state.Archive) *state.Command {
	wanted := m.config.Archive
	if wanted == config.ArchiveOff {
		wanted = ""
	}
	if m.config.Archive == "" || wanted == current.URL {
		return nil
	}
	return &state.Command{SetArchive: &state.Archive{URL: wanted}}
}

// unarchived returns the number of the next file to upload, and how many closed files wait.
func (m *member) unarchived(archive state.Archive) (next uint64, pending int) {
	first, open := m.state.Range()
	next = max(first, archive.Through+1)
	return next, int(open - min(open, next))
}

// archiveFiles uploads the closed files in order, and records each so that the next leader goes on from there.
func (m *member) archiveFiles(ctx context.Context, term uint64) {
	defer m.archiveFailure.Store(nil)
	for delay := time.Duration(0); clock.Sleep(ctx, delay) == nil; {
		settings := m.state.Settings()
		next, pending := m.unarchived(settings.Archive)
		if delay = archivePoll; settings.Archive.URL == "" || pending == 0 {
			continue
		}
		if err := m.archiveFile(ctx, term, settings, next); err == nil {
			m.archiveFailure.Store(nil)
			delay = 0
		} else if delay = archiveRetryDelay; m.archiveFailure.Swap(&err) == nil && ctx.Err() == nil {
			m.logger.WithError(err).Error("cannot archive; nothing is purged until that works")
		}
	}
}

func (m *member) archiveFile(ctx context.Context, term uint64, settings *state.Settings, number uint64) error {
	archive, err := m.history.Archives.For(settings)
	if err != nil {
		return err
	}
	if settings.Archive.Through == 0 {
		if err := m.checkArchiveShared(ctx, archive); err != nil {
			return err
		}
	}
	file, err := m.history.File(ctx, number)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(file.Size/slowestUpload)*time.Second)
	defer cancel()
	mayCompact := m.raft.Status().Membership.InUse() >= raftnode.Version2
	if err := archive.Add(ctx, file, mayCompact, func(w io.Writer) error { return m.history.Write(ctx, history.Whole(file), w) }); err != nil {
		return err
	}
	m.logger.Infof("archived %s", file.Name())
	return m.commit(ctx, term, state.Command{SetArchive: &state.Archive{URL: settings.Archive.URL, Through: number}})
}

// archiveStatus is nil for a cluster without an archive.
func (m *member) archiveStatus() *types.Archive {
	settings := m.state.Settings()
	if settings.Archive.URL == "" {
		return nil
	}
	_, pending := m.unarchived(settings.Archive)
	status := &types.Archive{URL: settings.Archive.URL, PendingFiles: pending}
	if settings.Archive.Through > 0 {
		status.LastFile = binlog.FileName(settings.Archive.Through)
	}
	if failure := m.archiveFailure.Load(); failure != nil {
		status.LastError = (*failure).Error()
	}
	return status
}

func archiveWarning(status *types.Archive) []string {
	if status == nil || status.LastError == "" {
		return nil
	}
	return []string{fmt.Sprintf("the archive is failing, so nothing more is purged (files waiting: %d): %s", status.PendingFiles, status.LastError)}
}
