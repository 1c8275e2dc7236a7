package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"binraft/api/types"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
	"binraft/storage"
)

const (
	// replacePath is where a channel's leader gives a member that has lost the channel's directory a new identity.
	replacePath = "/member/replace"
	// The tender looks every settledInterval, or every busyInterval while something is under way.
	settledInterval, busyInterval = time.Second, 100 * time.Millisecond
	// arrivingAtOnce is how many channels a member fetches at a time. One that has had no leader for stalledArrival does not count.
	arrivingAtOnce, stalledArrival = 4, 5 * time.Second
	placingAtOnce                  = 8
)

// tender keeps this member's channels as the catalog has them. Each round decides anew, so a failed task needs no undoing.
type tender struct {
	fleet *Fleet
	tasks sync.WaitGroup
	// acquiring has the IDs of the channels whose membership this member is asking for.
	acquiring sync.Map
	// placing and settling are set while those tasks run.
	placing, settling atomic.Bool
}

func (t *tender) run(ctx context.Context) {
	f := t.fleet
	stored, err := channel.Dirs(f.config.Shared.DataDir)
	if err != nil {
		f.config.Logger.WithError(err).Error("cannot list the channels on this member's disk")
	}
	for _, dir := range stored {
		if dir.Discarded {
			_ = os.RemoveAll(dir.Dir) // the next start tries again
		} else {
			t.start(ctx, dir.Name, dir.ID, nil, false)
		}
	}
	for ctx.Err() == nil {
		catalog, changed := f.home.State.WatchCatalog()
		status := f.home.Raft.Status()
		var tick <-chan time.Time
		if busy := t.round(ctx, catalog, status); busy {
			tick = time.After(busyInterval)
		} else if len(catalog.Channels) > 0 || catalog.Leaving != 0 || len(f.allSlots()) > 0 {
			tick = time.After(clock.UntilBeat(settledInterval))
		}
		select {
		case <-changed:
		case <-status.Changed:
		case <-f.wakeup:
		case <-tick:
		case <-ctx.Done():
		}
	}
}

func (t *tender) start(ctx context.Context, name, id string, joining *raftnode.Membership, first bool) {
	f := t.fleet
	s := &slot{name: name, id: id, fleet: f, logger: f.config.Logger.WithField("channel", name), began: time.Now(), done: make(chan struct{}),
		arriving: joining != nil && joining.Version > 1}
	ctx, s.stop = context.WithCancel(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.slots[id] == nil {
		f.slots[id] = s
		t.tasks.Go(func() { s.run(ctx, joining, first) })
	}
}

// round starts the tasks that are due, and tells whether any channel is on its way here or elsewhere.
func (t *tender) round(ctx context.Context, catalog *state.Catalog, home raftnode.Status) (busy bool) {
	f, present, arriving := t.fleet, map[string]bool{}, 0
	for range t.acquiring.Range {
		arriving++
	}
	t.dropDeleted()
	var misplaced []*slot
	for _, s := range f.allSlots() {
		present[s.id] = true
		spec, listed := catalog.Channels[s.name]
		placement := placementOf(spec, catalog, home.Membership)
		var status raftnode.Status
		if h := s.hosted.Load(); h != nil {
			status = h.Raft.Status()
		}
		self, _ := status.Membership.ByID(status.ID)
		switch err := s.failed(); {
		case errors.Is(err, errEmpty) || spec.ID != s.id && slices.Contains(catalog.Removed, s.id):
			t.on(s, func() { t.discard(s) })
		case !listed || spec.ID != s.id: // this member's catalog is behind
		case errors.Is(err, raftnode.ErrRemoved) || !slices.Contains(placement.Wanted, home.ID) && (err != nil || status.CutOff > stalledArrival):
			t.on(s, func() { t.discardIfLeft(ctx, s) })
		case status.Leading != 0 && placement.Due(status.Membership, status.ID):
			misplaced = append(misplaced, s)
		case s.arriving && err == nil && (status.ID == 0 || self.Promote || self.Disk == "" && status.Leader == 0) && status.CutOff < stalledArrival:
			arriving++
		}
		if len(misplaced) == 0 || misplaced[len(misplaced)-1] != s {
			s.obstacle.Store(nil)
		}
	}
	// A member that is catching up sees the catalog as it once was.
	if !f.home.Group.CaughtUp() {
		return len(catalog.Channels) > 0
	}
	for name, spec := range catalog.Channels {
		founds := slices.ContainsFunc(spec.Founders, func(founder state.Founder) bool { return founder.Host == home.ID })
		if busy = busy || spec.Founders != nil; present[spec.ID] || !slices.Contains(placementOf(spec, catalog, home.Membership).Wanted, home.ID) {
			continue
		} else if busy = true; founds {
			t.start(ctx, name, spec.ID, new(founding(spec, home.Membership)), spec.Founders[0].Host == home.ID)
		} else if _, asking := t.acquiring.Load(spec.ID); !asking && arriving < arrivingAtOnce {
			arriving++
			t.acquiring.Store(spec.ID, true)
			t.tasks.Go(func() { t.acquire(ctx, name, spec.ID, home.ID) })
		}
	}
	t.once(&t.placing, len(misplaced) > 0, func() { t.place(ctx, misplaced) })
	t.once(&t.settling, home.Leading != 0 && (busy || catalog.Leaving != 0), func() { f.Channels.settle(ctx) })
	return busy || len(misplaced) > 0
}

// dropDeleted stops the channels whose directories have been deleted under them. They would go on voting with files that no restart finds.
func (t *tender) dropDeleted() {
	running := slices.DeleteFunc(t.fleet.allSlots(), func(s *slot) bool { return s.hosted.Load() == nil })
	stored, err := channel.Dirs(t.fleet.config.Shared.DataDir)
	present := map[string]bool{}
	for _, dir := range stored {
		present[dir.ID] = true
	}
	for _, s := range running {
		if err == nil && !present[s.id] {
			t.on(s, func() {
				s.stop()
				<-s.done
				s.logger.Warnf("%s is gone, so the channel has stopped on this member", s.dir())
				t.forget(s)
			})
		}
	}
}

// once starts a task if it is due, and not running.
func (t *tender) once(running *atomic.Bool, due bool, task func()) {
	if due && running.CompareAndSwap(false, true) {
		t.tasks.Go(func() {
			defer running.Store(false)
			task()
		})
	}
}

func (t *tender) on(s *slot, task func()) { t.once(&s.busy, true, task) }

func founding(spec state.Channel, cluster raftnode.Membership) raftnode.Membership {
	var founders []raftnode.Member
	for _, founder := range spec.Founders {
		founders = append(founders, raftnode.Member{Name: founder.Name, PeerURL: founder.PeerURL, Host: founder.Host, Learner: founder.Learner})
	}
	membership := raftnode.FoundingOf(spec.ID, founders)
	membership.ClusterVersion = cluster.InUse()
	return membership
}

// memberships returns those that the members which answer have of a channel, this one included, the newest first.
func (f *Fleet) memberships(ctx context.Context, id string) []raftnode.Membership {
	members := slices.DeleteFunc(f.others(), func(m raftnode.Member) bool { return f.loads.silent(m.Name) })
	all, _ := group.AskEach(ctx, members, func(ctx context.Context, member raftnode.Member) (raftnode.Membership, error) {
		return f.config.Shared.Client.For(id).Membership(ctx, member.PeerURL)
	})
	if h := f.byID(id); h != nil {
		all = append(all, h.Raft.Status().Membership)
	}
	slices.SortFunc(all, func(a, b raftnode.Membership) int { return cmp.Compare(b.Version, a.Version) })
	return append(all, raftnode.Membership{})
}

// acquire starts a channel that belongs here, once its leader has made this member one of its own.
func (t *tender) acquire(ctx context.Context, name, id string, host uint64) {
	f := t.fleet
	defer t.acquiring.Delete(id)
	membership := f.memberships(ctx, id)[0]
	switch self, listed := membership.ByHost(host); {
	case !listed:
		_ = clock.Sleep(ctx, busyInterval)
	case self.Disk == "":
		t.start(ctx, name, id, &membership, false)
		f.wake()
	default:
		f.config.Logger.WithField("channel", name).Warn("this member has lost the channel's directory, and asks to be given the channel again")
		group.AskEach(ctx, membership.Members, func(ctx context.Context, member raftnode.Member) (refusal *types.Error, err error) {
			err = f.config.Shared.Client.For(id).Ask(ctx, f.self(), member.PeerURL+replacePath, self.Name, &refusal)
			return refusal, err
		})
		_ = clock.Sleep(ctx, settledInterval)
	}
}

func (t *tender) discard(s *slot) {
	if err := s.discard(); err != nil {
		s.logger.WithError(err).Error("cannot delete the channel's directory")
		return
	}
	s.logger.Info("the channel has left this member")
	t.forget(s)
}

func (t *tender) forget(s *slot) {
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	delete(t.fleet.slots, s.id)
	t.fleet.wake()
}

// discardIfLeft deletes a copy that its group has committed to do without. The survivor of `binraft recover` also tells
// the others that they are removed, but it is another group, and their copies may have commits that it lacks.
func (t *tender) discardIfLeft(ctx context.Context, s *slot) {
	identity, err := raftnode.LoadIdentity(storage.MetaOnly(s.dir(), storage.Options{FS: t.fleet.config.Shared.Disk}))
	left := errors.Is(err, fs.ErrNotExist) && errors.Is(s.failed(), raftnode.ErrRemoved) // it held nothing, and has forgotten who it was
	if left || err == nil && slices.ContainsFunc(append(t.fleet.memberships(ctx, s.id), identity.Membership), func(m raftnode.Membership) bool {
		return m.ClusterID == identity.Membership.ClusterID && slices.Contains(m.Removed, identity.ID)
	}) {
		t.discard(s)
		return
	}
	if _, missing := os.Stat(s.dir()); errors.Is(missing, fs.ErrNotExist) {
		t.discard(s)
	} else if errors.Is(s.failed(), raftnode.ErrRemoved) {
		s.failure.Store(new(fmt.Errorf("%w: %s may have commits that a recovered member lacks; move it away, and this member fetches the channel again", shutOut{}, s.dir())))
	}
	_ = clock.Sleep(ctx, settledInterval)
}

// shutOut is ErrRemoved in words that fit one channel.
type shutOut struct{}

func (shutOut) Error() string { return "the channel goes on without this copy" }
func (shutOut) Unwrap() error { return raftnode.ErrRemoved }

// place takes the channels that this member leads a step towards their placements.
func (t *tender) place(ctx context.Context, misplaced []*slot) {
	f := t.fleet
	// By an old catalog, a leader would undo a move.
	syncing, cancel := context.WithTimeout(ctx, group.CommandTimeout)
	defer cancel()
	err := f.home.Group.Sync(syncing)
	var steps errgroup.Group
	var stepped atomic.Bool
	steps.SetLimit(placingAtOnce)
	for _, s := range misplaced {
		steps.Go(func() error {
			catalog, h, err := f.catalog(), s.hosted.Load(), err
			if spec := catalog.Channels[s.name]; err == nil && h != nil && spec.ID == s.id {
				err = h.step(ctx, placementOf(spec, catalog, f.home.Raft.Status().Membership))
			}
			if err != nil {
				s.obstacle.Store(&err)
			} else {
				s.obstacle.Store(nil)
				stepped.Store(true)
			}
			return nil
		})
	}
	if _ = steps.Wait(); !stepped.Load() {
		_ = clock.Sleep(ctx, settledInterval)
	}
}

// step changes the channel's members once. Its files of errant transactions are not in its log, so they go ahead.
func (h *Hosted) step(ctx context.Context, placement raftnode.Placement) error {
	ctx, cancel := context.WithTimeout(ctx, group.CommandTimeout)
	defer cancel()
	status := h.Raft.Status()
	if staying, givesUp := placement.GivesUp(status.Membership, status.ID); givesUp {
		if err := h.Errant.CopyTo(ctx, staying); err != nil {
			return err
		}
	}
	return h.Raft.Place(ctx, placement, status.Membership.Version)
}
