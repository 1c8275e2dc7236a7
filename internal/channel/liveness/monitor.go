package liveness

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
)

// tickInterval is how often time passes for a watch that nobody asks for its vote.
const tickInterval = maxTick / 4

// Monitor is one member's watch of the source. It runs while failover is automatic, and the member is a voter.
type Monitor struct {
	group *group.Group
	// run and started let a reading of this member's clock come back from the leader.
	run     string
	started time.Time
	// hurry has the next question asked at once.
	hurry chan struct{}

	mu    sync.Mutex
	watch *Watch // nil while it does not watch
	// votes are the other voters' latest, while this member leads.
	votes   map[string]collected
	changed chan struct{}
	// lossless is when this member's own syncer last saw that.
	lossless time.Time
}

// New returns a monitor that does not watch yet.
func New(g *group.Group) *Monitor {
	return &Monitor{group: g, run: rand.Text(), started: time.Now(), hurry: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// Run watches whatever source the settings name, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for ctx.Err() == nil {
		source, wanted := m.wanted()
		watching, stop := context.WithCancel(ctx)
		var asking sync.WaitGroup
		if wanted {
			asking.Go(func() { m.keepAsking(watching, source) })
		}
		for same := true; same && ctx.Err() == nil; {
			m.awaitChange(ctx)
			now, stillWanted := m.wanted()
			same = now == source && stillWanted == wanted
		}
		stop()
		asking.Wait()
	}
}

// wanted also starts a new watch when the source is another one.
func (m *Monitor) wanted() (source client.Endpoint, wanted bool) {
	settings, status := m.group.State.Settings(), m.group.Status()
	self, _ := status.Membership.ByID(status.ID)
	source = settings.Syncer.Source
	wanted = settings.Policy().Auto && source.Addr != "" && !self.Learner
	m.mu.Lock()
	defer m.mu.Unlock()
	if !wanted {
		m.watch = nil
	} else if m.watch == nil || m.watch.vote.Addr != source.Addr {
		m.watch, m.lossless = NewWatch(m.group.Self, source.Addr), time.Time{}
	}
	if wanted {
		m.watch.Tick(time.Now())
	}
	return source, wanted
}

func (m *Monitor) awaitChange(ctx context.Context) {
	settings, changed := m.group.State.WatchSettings()
	var tick <-chan time.Time
	if settings.Policy().Auto {
		tick = time.After(tickInterval)
	}
	select {
	case <-changed:
	case <-tick:
	case <-ctx.Done():
	}
}

// note changes the watch of the source at an address, if that is still the one.
func (m *Monitor) note(addr string, change func(*Watch)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watch != nil && m.watch.vote.Addr == addr {
		before := m.watch.vote
		change(m.watch)
		if now := m.watch.vote; now.Refused != before.Refused || now.Detached != before.Detached {
			wake(m.changed)
		}
	}
}

// Hurry has this member ask the source now, as when the syncer has lost or regained its connection.
func (m *Monitor) Hurry() { wake(m.hurry) }

// SawLossless notes that this member's syncer has found the source lossless, and so attached, by a question that it asked at the given time.
func (m *Monitor) SawLossless(settings *state.Settings, asked time.Time) {
	m.note(settings.Syncer.Source.Addr, func(w *Watch) {
		m.lossless = asked
		w.Confirm(m.lossless)
		w.Overhear(time.Now(), Unread)
	})
}

// SawLogin notes that this member has just logged in to the server at an address. If that is the source, it lives.
func (m *Monitor) SawLogin(addr string) {
	m.note(addr, func(w *Watch) { w.Overhear(time.Now(), Unread) })
}

// Changed signals, to one receiver, that a vote may have turned.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
