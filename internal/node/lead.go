package node

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// commandTimeout bounds a change over REST that needs only the quorum.
const commandTimeout = 10 * time.Second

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
	settings := m.state.Settings()
	if settings.Identity.ServerID != 0 {
		return m.archiveChange(settings.Archive)
	}
	// The upper half of the 31-bit ids, which operators rarely use.
	identity := state.Identity{ServerID: 1<<30 + rand.Uint32N(1<<30), UUID: uuid.New()}
	return &state.Command{Init: &state.Init{Identity: identity, Retention: state.Retention{Size: m.config.RetainSize, Age: m.config.RetainAge}}}
}

// asLeader runs a REST call that needs the leader, and gives its error an HTTP status.
func asLeader[T any](m *member, call func(term uint64) (T, error)) (result T, err error) {
	term := m.leading.Load()
	if term == 0 {
		return result, types.ErrNotLeader
	}
	result, err = call(term)
	var unknown *raftnode.UnknownMemberError
	var refused *raftnode.RefusedError
	switch {
	case err == nil || types.StatusOf(err) != 0:
		return result, err
	case errors.Is(err, raftnode.ErrNotLeader):
		return result, types.ErrNotLeader
	case errors.As(err, &unknown):
		return result, types.NotFound("%v", err)
	case errors.As(err, &refused), errors.Is(err, state.ErrOutdated):
		return result, types.Conflict("%v", err)
	default:
		return result, types.Unavailable("%v", err)
	}
}

func (m *member) commit(ctx context.Context, term uint64, command state.Command) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	_, err := command.Commit(ctx, m.raft, term)
	return err
}
