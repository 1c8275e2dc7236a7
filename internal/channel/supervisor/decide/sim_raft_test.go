package decide_test

import (
	"errors"
	"time"

	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
	"binraft/internal/channel/state"
)

// host is a place on the network, with one process on it. One that is down refuses connections, unless it is also cut off.
type host struct {
	name         string
	bit          uint16
	down, paused bool
	// unheardBy has the bits of the hosts to which nothing that it sends gets through.
	unheardBy uint16
}

func (w *world) cut(from, to *host) bool { return from.unheardBy&to.bit != 0 }

// talks tells whether two running processes reach each other.
func (w *world) talks(a, b *host) bool {
	return !a.down && !b.down && !a.paused && !b.paused && !w.cut(a, b) && !w.cut(b, a)
}

// contacts tells whether a new connection would be accepted or refused.
func (w *world) contacts(m *member, s *server) bool {
	return !s.paused && !w.cut(&m.host, &s.host) && !w.cut(&s.host, &m.host)
}

// maxLateness bounds the delay of a message that no partition or pause holds up.
const maxLateness = 700 * ms

func (w *world) lateness() time.Duration {
	if w.faulty && w.latePercent > 0 && w.chance(w.latePercent) {
		return w.between(0, maxLateness)
	}
	return 0
}

func (w *world) latency() time.Duration { return w.between(ms/5, 4*ms) + w.lateness() }

// member is a binraft process, and what it has applied of the log.
type member struct {
	host
	world *world
	id    int
	life  *scope

	term     uint64
	settings *state.Settings
	log      transactions
	// leader is set while it believes that it leads.
	leader *leader

	watch   *liveness.Watch
	watched *server
	// reaches is since when it has been able to reach each server without a break, or forever.
	reaches [maxServers]time.Duration

	lease  router.Holder
	client *client
}

// proposal is an entry that is not committed yet.
type proposal struct {
	command *state.Command
	// commits are of a run of the syncer, and do not count once its generation has ended.
	commits    transactions
	generation uint64
	applied    bool
	refusal    error
}

var errOutcomeUnknown = errors.New("the outcome is unknown")

func (m *member) start() {
	w := m.world
	if !m.down {
		return
	}
	m.down, m.life, m.watch, m.watched, m.lease = false, &scope{}, nil, nil, router.Holder{}
	m.watchSource()
	w.spawn(m.life, w.between(0, liveness.Interval), m.keepAsking)
	w.networkChanged()
}

func (m *member) crash() {
	if !m.down {
		m.stepDown()
		m.resume()
		m.down, m.life.ended = true, true
		m.client.hangUp()
		m.world.networkChanged()
	}
}

func (m *member) pause() {
	if !m.down {
		m.paused, m.life.paused = true, true
		m.world.networkChanged()
	}
}

func (m *member) resume() {
	if w := m.world; m.paused {
		m.paused = false
		w.thaw(m.life)
		w.networkChanged()
	}
}

func (m *member) stepDown() {
	if l := m.leader; l != nil {
		m.world.note("%s no longer leads", m.name)
		l.term.ended, m.leader, m.world.changed = true, nil, true
		l.closeDump()
	}
}

func (w *world) quorum() int { return len(w.members)/2 + 1 }

func (w *world) hasQuorum(m *member) bool {
	count := 0
	for _, other := range w.members {
		if w.talks(&m.host, &other.host) {
			count++
		}
	}
	return count >= w.quorum()
}

// leads tells whether a quorum would confirm its leadership now.
func (l *leader) leads() bool {
	return l.world.leader == l && !l.term.ended && l.world.hasQuorum(l.member)
}

// confirm returns once a quorum has done so. A deposed leader waits here until it learns of its successor.
func (l *leader) confirm(p *process) {
	p.await(forever, l.leads)
	p.sleep(l.world.latency())
}

// propose appends an entry, and waits until this member has applied it.
func (l *leader) propose(p *process, entry *proposal) error {
	w := l.world
	if w.leader == l {
		w.proposals = append(w.proposals, entry)
	}
	if entry.command != nil {
		w.tempt(l.member, nil)
	}
	p.sleep(w.latency())
	w.replicate()
	p.await(forever, func() bool { return entry.applied && w.leader == l })
	if entry.command != nil && w.faulty && w.chance(3) {
		return errOutcomeUnknown
	}
	return entry.refusal
}

func (l *leader) commit(p *process, command state.Command) error {
	return l.propose(p, &proposal{command: &command})
}

// replicate commits what the leader has proposed, if it has a quorum, and brings the members that it reaches up to date.
func (w *world) replicate() {
	l := w.leader
	if !l.leads() {
		return
	}
	w.commitProposals(len(w.proposals))
	for _, m := range w.members {
		if w.talks(&l.host, &m.host) {
			if m != l.member {
				m.stepDown()
			}
			m.catchUp()
		}
	}
}

// commitProposals commits the first few, and drops the rest.
func (w *world) commitProposals(count int) {
	for _, entry := range w.proposals[:count] {
		if entry.applied, w.changed = true, true; entry.command == nil {
			if entry.generation == w.settings.Generation {
				w.checkFenced(entry.commits)
				w.log = w.log.plus(entry.commits)
			}
			continue
		}
		var next *state.Settings
		if next, entry.refusal = w.settings.With(*entry.command); entry.refusal == nil {
			w.record(entry.command, next)
			w.settings = next
		}
	}
	w.proposals = w.proposals[:0]
}

func (m *member) catchUp() {
	w := m.world
	if m.term != w.term {
		m.term = w.term
		m.lease.SetLeader(m.term, w.now)
	}
	if m.log = w.log; m.settings != w.settings {
		m.settings, w.changed = w.settings, true
		m.watchSource()
		if m.leader != nil {
			m.leader.settingsChanged()
		}
	}
}

// holdElections replaces a leader that has had no quorum for an election's time.
func (w *world) holdElections(p *process) {
	for {
		p.await(forever, func() bool { return !w.leader.leads() })
		if p.await(w.between(300*ms, 1500*ms), func() bool { return w.leader.leads() }) {
			continue
		}
		for _, at := range w.Perm(len(w.members)) {
			if w.hasQuorum(w.members[at]) {
				w.elect(w.members[at])
				break
			}
		}
	}
}

// elect begins a term. Any prefix of what the last leader left uncommitted may have reached its successor.
func (w *world) elect(m *member) {
	m.stepDown()
	w.note("%s leads", m.name)
	w.commitProposals(w.IntN(len(w.proposals) + 1))
	w.term++
	m.catchUp()
	if w.leader != nil && !w.leader.term.ended && !w.talks(&m.host, &w.leader.host) {
		w.reached[unawareLeaders]++
	}
	m.leader = newLeader(m)
	w.leader, w.changed = m.leader, true
	m.leader.settingsChanged()
	w.replicate()
}

// checkQuorum has a leader step down, sooner or later, once it no longer leads.
func (l *leader) checkQuorum(p *process) {
	for {
		p.await(forever, func() bool { return !l.leads() })
		if !p.await(l.world.between(500*ms, 4*time.Second), l.leads) {
			l.stepDown()
			return
		}
	}
}

// networkChanged follows each fault and each repair.
func (w *world) networkChanged() {
	w.changed = true
	for at, s := range w.servers {
		if d := s.dump; d != nil && d.closed && !s.paused && !w.cut(&d.member.host, &s.host) {
			s.detach()
		}
		for _, m := range w.members {
			if !w.talks(&m.host, &s.host) || s.stopping {
				m.reaches[at] = forever
			} else if m.reaches[at] == forever {
				m.reaches[at] = w.now
			}
		}
	}
	if w.leader != nil {
		w.spawn(nil, w.between(0, 50*ms), func(*process) { w.replicate() })
	}
}
