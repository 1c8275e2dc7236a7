package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/binlog"
	"binraft/raftnode"
)

const (
	// ProbePath is the route on the peer port that ServeProbe answers, from cluster version 2.
	ProbePath = "/member/archive-probe"

	pollInterval, retryDelay = 200 * time.Millisecond, 2 * time.Second
	// An upload may take a minute, and a second for each slowestUpload bytes.
	slowestUpload = 256 << 10
)

// Files is the history that an Archiver uploads.
type Files interface {
	File(ctx context.Context, number uint64) (state.Indexed, error)
	WriteFile(ctx context.Context, file state.Indexed, w io.Writer) error
}

// Archiver uploads a channel's closed files while its member leads.
type Archiver struct {
	Group    *group.Group
	Archives *Opener
	Files    Files
	Logger   *logrus.Entry

	failure atomic.Pointer[error] // of the latest upload
}

// unarchived returns the number of the next file to upload, and how many closed files wait.
func (a *Archiver) unarchived(archive state.Archive) (next uint64, pending int) {
	first, open := a.Group.State.Range()
	next = max(first, archive.Through+1)
	return next, int(open - min(open, next))
}

// Lead uploads the closed files in order, and records each so that the next leader goes on from there.
func (a *Archiver) Lead(ctx context.Context, term uint64) {
	defer a.failure.Store(nil)
	for delay := time.Duration(0); clock.Sleep(ctx, delay) == nil; {
		settings := a.Group.State.AwaitSettings(ctx, func(s *state.Settings) bool { return s.Archive.URL != "" })
		if settings == nil {
			return
		}
		tail, _ := a.Group.State.Tail()
		next, pending := a.unarchived(settings.Archive)
		if delay = pollInterval; pending == 0 {
			a.Group.State.Rest(ctx, tail, settings, time.Minute)
			continue
		}
		if err := a.upload(ctx, term, settings, next); err == nil {
			a.failure.Store(nil)
			delay = 0
		} else if delay = retryDelay; a.failure.Swap(&err) == nil && ctx.Err() == nil {
			a.Logger.WithError(err).Error("cannot archive; nothing is purged until that works")
		}
	}
}

func (a *Archiver) upload(ctx context.Context, term uint64, settings *state.Settings, number uint64) error {
	archive, err := a.Archives.For(settings)
	if err != nil {
		return err
	}
	if settings.Archive.Through == 0 {
		if err := a.checkShared(ctx, archive); err != nil {
			return err
		}
	}
	file, err := a.Files.File(ctx, number)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(file.Size/slowestUpload)*time.Second)
	defer cancel()
	if err := archive.Add(ctx, file, a.Group.Reached(raftnode.Version2), func(w io.Writer) error { return a.Files.WriteFile(ctx, file, w) }); err != nil {
		return err
	}
	a.Logger.Infof("archived %s", file.Name())
	return a.Group.Execute(ctx, term, state.Command{SetArchive: &state.Archive{URL: settings.Archive.URL, Through: number}})
}

// Status is nil for a cluster without an archive.
func (a *Archiver) Status() *types.Archive {
	settings := a.Group.State.Settings()
	if settings.Archive.URL == "" {
		return nil
	}
	_, pending := a.unarchived(settings.Archive)
	status := &types.Archive{URL: settings.Archive.URL, PendingFiles: pending}
	if settings.Archive.Through > 0 {
		status.LastFile = binlog.FileName(settings.Archive.Through)
	}
	if failure := a.failure.Load(); failure != nil {
		status.LastError = (*failure).Error()
	}
	return status
}

// checkShared refuses a directory that a quorum does not see. A folder on the leader's own
// disk would hold the only copy of what is purged.
func (a *Archiver) checkShared(ctx context.Context, opened *Archive) error {
	membership := a.Group.Status().Membership
	if membership.InUse() < raftnode.Version2 {
		return nil
	}
	return opened.withProbe(func(probe string) error {
		voters := membership.Voters()
		var unshared []string
		for _, voter := range voters {
			var sees bool
			if voter.Name != a.Group.Self && (a.Group.Ask(ctx, voter.PeerURL, ProbePath+"?name="+probe, &sees) != nil || !sees) {
				unshared = append(unshared, voter.Name)
			}
		}
		if len(voters)-len(unshared) >= membership.Quorum() {
			return nil
		}
		return fmt.Errorf("%s cannot see what %s writes to the archive's folder; mount the same one at that path on every member, or use S3", strings.Join(unshared, ", "), a.Group.Self)
	})
}

// ServeProbe tells the leader whether this member sees the file that checkShared has put into the archive.
func (a *Archiver) ServeProbe(w http.ResponseWriter, r *http.Request) {
	opened, _ := a.Archives.For(a.Group.State.Settings())
	_ = json.NewEncoder(w).Encode(opened != nil && opened.hasProbe(r.URL.Query().Get("name")))
}
