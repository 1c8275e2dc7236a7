package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"binraft/internal/admin"
	"binraft/internal/clock"
	"binraft/internal/retention"
	"binraft/internal/state"
	"binraft/raftnode"
)

const (
	superviseInterval = 250 * time.Millisecond
	// reportLife is how long a silent member's last report still counts.
	reportLife = 30 * time.Second
	// diskReserve is the room at which ingest pauses, so that a purge can still be committed.
	diskReserve = 128 << 20
	// commandTimeout bounds a change over REST that needs only the quorum.
	commandTimeout = 10 * time.Second
)

// lead does the leader's duties for one term.
func (m *member) lead(ctx context.Context, term uint64) {
	for command := m.groundwork(); command != nil; command = m.groundwork() {
		if _, err := command.Commit(ctx, m.raft, term); err != nil && clock.Sleep(ctx, m.config.HeartbeatInterval) != nil {
			return
		}
	}
	m.leading.Store(term)
	defer m.leading.Store(0)
	var duties sync.WaitGroup
	duties.Go(func() { m.syncer.Lead(ctx, term) })
	duties.Go(func() { m.failover.Lead(ctx, term) })
	duties.Go(func() { m.supervise(ctx, term) })
	duties.Go(func() { m.archiveFiles(ctx, term) })
	duties.Go(func() { m.subscriptions.Lead(ctx) })
	duties.Go(func() { m.jobs.Lead(ctx) })
	duties.Wait()
}

// groundwork returns the next command that must come before a leader's duties, or nil.
func (m *member) groundwork() *state.Command {
	settings, _ := m.state.Settings()
	if settings.Identity.ServerID != 0 {
		return m.archiveChange(settings.Archive)
	}
	// The upper half of the 31-bit ids, which operators rarely use.
	identity := state.Identity{ServerID: 1<<30 + rand.Uint32N(1<<30), UUID: uuid.New()}
	return &state.Command{Init: &state.Init{Identity: identity, Retention: state.Retention{Size: m.config.RetainSize, Age: m.config.RetainAge}}}
}

type datedReport struct {
	report
	at time.Time
}

// supervise applies retention, and pauses ingest before the disks of a quorum are full.
func (m *member) supervise(ctx context.Context, term uint64) {
	defer m.syncer.Pause("")
	defer m.retentionWarning.Store(nil)
	latest := map[uint64]datedReport{}
	for {
		membership := m.raft.Status().Membership
		hold, _ := retention.OfPositions(m.state.Files(), m.state.Ledger().Holds)
		var cramped []string
		for i, r := range m.reports(ctx, membership.Members) {
			other := membership.Members[i]
			if !r.silent {
				latest[other.ID] = datedReport{r, time.Now()}
			}
			if known := latest[other.ID]; time.Since(known.at) < reportLife {
				hold = hold.Earlier(known.Hold)
				if !other.Learner && known.Disk.Room < diskReserve {
					cramped = append(cramped, other.Name)
				}
			}
		}
		var reason string
		if len(membership.Voters())-len(cramped) < membership.Quorum() {
			reason = fmt.Sprintf("ingest is paused, as the disks of %v have room for less than %s; free space, purge, or lower the retention", cramped, humanize.IBytes(diskReserve))
			hold = retention.Hold{} // a slow reader must not stop the source's commits
		}
		m.syncer.Pause(reason)
		m.applyRetention(ctx, term, hold)
		if clock.Sleep(ctx, superviseInterval) != nil {
			return
		}
	}
}

func (m *member) applyRetention(ctx context.Context, term uint64, hold retention.Hold) {
	settings, _ := m.state.Settings()
	if settings.Failover.Active() {
		return // the candidate may need all that is held
	}
	files := m.state.Files()
	if settings.Archive.URL != "" {
		hold = retention.Hold{} // a reader goes on in the archive
	}
	count, warning := retention.Due(files, settings.Retention, hold, time.Now())
	count = retention.Archived(files[:count], settings.Archive)
	m.retentionWarning.Store(&warning)
	if count == 0 {
		return
	}
	if _, err := (state.Command{PurgeTo: files[count].Number}).Commit(ctx, m.raft, term); err == nil {
		m.logger.WithField("warning", warning).Infof("retention purged the files before %s", files[count].Name())
	}
}

// asLeader runs a REST call that needs the leader, and gives its error an HTTP status.
func asLeader[T any](m *member, call func(term uint64) (T, error)) (result T, err error) {
	term := m.leading.Load()
	if term == 0 {
		return result, admin.ErrNotLeader
	}
	result, err = call(term)
	var unknown *raftnode.UnknownMemberError
	var refused *raftnode.RefusedError
	switch {
	case err == nil || admin.StatusOf(err) != 0:
		return result, err
	case errors.Is(err, raftnode.ErrNotLeader):
		return result, admin.ErrNotLeader
	case errors.As(err, &unknown):
		return result, admin.NotFound("%v", err)
	case errors.As(err, &refused), errors.Is(err, state.ErrOutdated):
		return result, admin.Conflict("%v", err)
	default:
		return result, admin.Unavailable("%v", err)
	}
}

func (m *member) commit(ctx context.Context, term uint64, command state.Command) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	_, err := command.Commit(ctx, m.raft, term)
	return err
}
