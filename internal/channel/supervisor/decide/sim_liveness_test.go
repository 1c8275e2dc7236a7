package decide_test

import (
	"time"

	"binraft/internal/channel/liveness"
)

// voteLife is how long a vote counts, from the leader's asking for it.
const voteLife = time.Second

// ballot is the leader's exchange with one voter.
type ballot struct {
	vote  liveness.Vote
	asked time.Duration
	// reading is a time of the voter's clock, in one of its lives, that the leader has been told. The next lossless sample confirms it.
	reading time.Time
	life    *scope
}

func (m *member) watchSource() {
	if source := m.world.server(m.settings.Syncer.Source.Addr); source != m.watched {
		m.watch, m.watched = liveness.NewWatch(m.name, source.name), source
		m.watch.Tick(m.world.clock())
		if l := m.leader; l != nil {
			l.ballots, l.lossless = [maxMembers]ballot{}, time.Time{}
		}
	}
}

// keepAsking is a member's steady work: it asks the source, gives the leader its vote, and renews its lease.
func (m *member) keepAsking(p *process) {
	w := m.world
	// An answer that is late is in flight, for that watch.
	var inFlight *liveness.Watch
	for ; ; p.sleep(liveness.Interval) {
		now, s := w.clock(), m.watched
		if inFlight == m.watch {
			m.watch.Tick(now)
		} else if m.watch.Ask(now); w.contacts(m, s) {
			if answer, late := s.status(), w.lateness(); late == 0 {
				m.watch.Hear(now, answer)
			} else {
				watch := m.watch
				inFlight = watch
				w.spawn(m.life, late, func(*process) {
					watch.Hear(w.clock(), answer)
					inFlight = nil
				})
			}
		}
		for _, other := range w.members {
			if other != m && other.leader != nil && w.talks(&m.host, &other.host) {
				other.leader.collect(m, now)
			}
		}
		if m.leader != nil {
			m.leader.think()
		}
		m.renewLease()
	}
}

func (s *server) status() liveness.Answer {
	switch {
	case !s.accepts():
		return liveness.Refused
	case !s.semiSync:
		return liveness.Async
	case s.dump == nil:
		return liveness.Detached
	}
	return liveness.Waiting
}

func (l *leader) sawLossless(read time.Time) {
	l.lossless = read
	l.watch.Confirm(read)
	l.watch.Overhear(l.world.clock(), liveness.Unread)
}

// collect takes a voter's vote, unless the reply is lost, and tells it since when the source has been seen lossless.
func (l *leader) collect(voter *member, now time.Time) {
	if voter.watched != l.watched {
		return
	}
	b := &l.ballots[voter.id]
	if b.life == voter.life && l.lossless.After(b.reading) {
		voter.watch.Confirm(b.reading)
		b.life = nil
	}
	if l.world.lateness() > 0 {
		return
	}
	if b.life != voter.life {
		b.reading, b.life = now, voter.life
	}
	b.vote, b.asked = voter.watch.Vote(now), l.world.now
}

func (l *leader) votes(into []liveness.Vote, now time.Time) []liveness.Vote {
	for id := range l.world.members {
		if b := &l.ballots[id]; id == l.id {
			into = append(into, l.watch.Vote(now))
		} else if b.vote.Member != "" && l.world.now-b.asked < voteLife {
			into = append(into, b.vote)
		}
	}
	return into
}
