// Package group is a channel's Raft group as the channel's parts use it. It knows whether this member
// may act as the leader, commits their commands, waits for a follower to catch up, and asks other members.
package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/raftnode"
)

const (
	// CommandTimeout bounds a change over REST that needs only the quorum.
	CommandTimeout = 10 * time.Second
	// SyncPath is the route on the peer port that ServeSync answers.
	SyncPath = "/member/barrier"

	askTimeout = time.Second
	applyPoll  = 2 * time.Millisecond
)

// ErrNoLeader is the error of a call that needs a leader while this member knows none.
var ErrNoLeader = errors.New("no leader is known; a quorum of the voters must be up and reach each other")

// Raft is what a Group needs of a raftnode.Node.
type Raft interface {
	state.Committer
	Status() raftnode.Status
	Done() <-chan struct{}
	ConfirmLeading(ctx context.Context, term uint64) error
	TransferLeadership(ctx context.Context, name string) error
	Get(ctx context.Context, peerURL, path string, reply any) error
	Post(ctx context.Context, peerURL, path string, request, reply any) error
	Download(ctx context.Context, peerURL, path string) (io.ReadCloser, error)
}

// Group is one member's view of the group.
type Group struct {
	Raft
	State           *state.State
	Self            string // this member's name
	ElectionTimeout time.Duration
	// Channel is its name. ChannelID is "" for the default channel.
	Channel, ChannelID string

	leading  atomic.Uint64 // the term of a running Lead, or 0
	caughtUp atomic.Bool
	// updating keeps one update of the registry or the catalog in flight, as each names the revision before it.
	updating sync.Mutex
	// calling is read-locked by each AsLeader. Nobody waits to lock it, so those may nest.
	calling sync.RWMutex
}

// Lead runs the leader's duties side by side, and lets AsLeader work until they have ended.
// The member must have applied all entries of earlier terms.
func (g *Group) Lead(ctx context.Context, term uint64, duties ...func(context.Context, uint64)) {
	g.leading.Store(term)
	defer g.leading.Store(0)
	var running sync.WaitGroup
	for _, duty := range duties {
		running.Go(func() { duty(ctx, term) })
	}
	running.Wait()
}

// Leads tells whether Lead is running.
func (g *Group) Leads() bool { return g.leading.Load() != 0 }

// Leader returns where to send what needs the leader, or "" while none is ready.
func (g *Group) Leader() (adminURL string, local bool) {
	status := g.Status()
	local = status.Leader == status.ID
	if local && (status.Leading == 0 || status.Leading != g.leading.Load()) {
		return "", false
	}
	return status.LeaderAdminURL, local
}

// AsLeader runs a REST call that needs the leader, and gives its error an HTTP status.
func AsLeader[T any](g *Group, call func(term uint64) (T, error)) (result T, err error) {
	g.calling.RLock()
	defer g.calling.RUnlock()
	term := g.leading.Load()
	if term == 0 {
		return result, types.ErrNotLeader
	}
	switch result, err = call(term); {
	case err == nil || types.StatusOf(err) != 0:
		return result, err
	case errors.Is(err, raftnode.ErrNotLeader), errors.Is(err, types.ErrNotLeader):
		return result, types.ErrNotLeader
	case errors.As(err, new(*raftnode.UnknownMemberError)):
		return result, types.NotFound("%v", err)
	case errors.As(err, new(*raftnode.RefusedError)), errors.Is(err, state.ErrOutdated):
		return result, types.Conflict("%v", err)
	default:
		return result, types.Unavailable("%v", err)
	}
}

// BetweenCalls runs a hand-over that can wait, unless it would cut a call short. Calls that come meanwhile wait for its end.
func (g *Group) BetweenCalls(handOver func() error) error {
	if !g.calling.TryLock() {
		return types.Unavailable("a call is under way")
	}
	defer g.calling.Unlock()
	return handOver()
}

// Execute commits a command within CommandTimeout.
func (g *Group) Execute(ctx context.Context, term uint64, command state.Command) error {
	ctx, cancel := context.WithTimeout(ctx, CommandTimeout)
	defer cancel()
	_, err := command.Commit(ctx, g, term)
	return err
}

// Registry returns the holds and jobs, as this member has them.
func (g *Group) Registry() *state.Registry { return g.State.Registry() }

// UpdateRegistry commits what change makes of the current registry, unless that is nil. It needs the leader.
func (g *Group) UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	_, err := AsLeader(g, func(term uint64) (any, error) {
		g.updating.Lock()
		defer g.updating.Unlock()
		for {
			registry := g.Registry()
			update, err := change(registry)
			if update == nil || err != nil {
				return nil, err
			}
			update.Revision = registry.Revision
			// An update whose proposer stopped waiting may still get there first.
			if err := g.Execute(ctx, term, state.Command{UpdateRegistry: update}); !errors.Is(err, state.ErrRegistryChanged) {
				return nil, err
			}
		}
	})
	return err
}

// UpdateCatalog is UpdateRegistry for the default channel's catalog. feature names what needs it.
func (g *Group) UpdateCatalog(ctx context.Context, feature string, change func(*state.Catalog) (*state.CatalogUpdate, error)) error {
	_, err := AsLeader(g, func(term uint64) (any, error) {
		if err := g.Status().Membership.Require(raftnode.Version4, feature); err != nil {
			return nil, err
		}
		g.updating.Lock()
		defer g.updating.Unlock()
		for {
			catalog := g.State.Catalog()
			update, err := change(catalog)
			if update == nil || err != nil {
				return nil, err
			}
			update.Revision = catalog.Revision
			if err := g.Execute(ctx, term, state.Command{UpdateCatalog: update}); !errors.Is(err, state.ErrCatalogChanged) {
				return nil, err
			}
		}
	})
	return err
}

// Login returns the name by which servers log in to one of the accounts that every channel makes for itself.
// It has the channel's ID, as the name is all that chooses a channel on the MySQL port.
func (g *Group) Login(account string) string {
	if g.ChannelID == "" {
		return account
	}
	return account + "." + g.ChannelID
}

// Sign returns the events for a command of this member, with their time. Before cluster version 3 it returns none.
func (g *Group) Sign(events ...state.Event) []state.Event {
	if !g.Reached(raftnode.Version3) {
		return nil
	}
	for i := range events {
		events[i].Time, events[i].Member = time.Now().UTC(), g.Self
	}
	return events
}

// Reached tells whether the cluster is at that version or a later one.
func (g *Group) Reached(version int) bool { return g.Status().Membership.InUse() >= version }

// Ask fetches another member's answer, and gives up on a silent one after a second.
func (g *Group) Ask(ctx context.Context, peerURL, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return g.Get(ctx, peerURL, path, reply)
}

// Answer is the other end of Ask.
func Answer[T any](get func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(get()) }
}

// Sync waits until this member has applied what the leader has committed.
func (g *Group) Sync(ctx context.Context) error {
	status := g.Status()
	leader, known := status.Membership.ByID(status.Leader)
	if !known {
		return ErrNoLeader
	}
	index, err := g.commitIndex(ctx, leader)
	if err != nil {
		return err
	}
	return g.AwaitApplied(ctx, index)
}

// commitIndex has the leader commit an empty entry, which a deposed one cannot, and returns its index.
func (g *Group) commitIndex(ctx context.Context, leader raftnode.Member) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*g.ElectionTimeout)
	defer cancel()
	if leader.Name == g.Self {
		return g.Commit(ctx, g.leading.Load(), nil)
	}
	err = g.Get(ctx, leader.PeerURL, SyncPath, &index)
	return index, err
}

// ServeSync answers a follower's Sync.
func (g *Group) ServeSync(w http.ResponseWriter, r *http.Request) {
	index, err := g.commitIndex(r.Context(), raftnode.Member{Name: g.Self})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(index)
}

// AwaitApplied waits until this member has applied the entry at index.
func (g *Group) AwaitApplied(ctx context.Context, index uint64) error {
	for g.Status().Applied < index {
		select {
		case <-time.After(applyPoll):
		case <-ctx.Done():
			return ctx.Err()
		case <-g.Done():
			return errors.New("this member has stopped")
		}
	}
	return nil
}

// CatchUp repeats Sync until it first succeeds. Until then the member is not CaughtUp.
func (g *Group) CatchUp(ctx context.Context, retryDelay time.Duration) {
	for changed := g.Status().Changed; ; changed = g.Status().Changed {
		err := g.Sync(ctx)
		if err == nil {
			break
		}
		var retry <-chan time.Time
		if !errors.Is(err, ErrNoLeader) {
			retry = time.After(retryDelay)
		}
		select {
		case <-retry:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
	g.caughtUp.Store(true)
}

// CaughtUp tells whether this member has held all that the leader did, at some time since its start.
func (g *Group) CaughtUp() bool { return g.caughtUp.Load() }

// CutOff is how long this member has been out of touch with a quorum.
func (g *Group) CutOff() time.Duration { return g.Status().CutOff }

// InTouch fails while this member may not know of a change in the cluster.
func (g *Group) InTouch() error {
	if g.CutOff() > 2*g.ElectionTimeout || !g.CaughtUp() {
		return fmt.Errorf("%s is out of touch with the cluster; a quorum of the voters must be up and reach each other", g.Self)
	}
	return nil
}
