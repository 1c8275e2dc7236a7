package decide_test

import (
	"time"

	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
)

// renewLease asks the leader, which grants one only while a quorum confirms it.
func (m *member) renewLease() {
	w, l := m.world, m.world.leader
	if w.talks(&m.host, &l.host) && l.leads() {
		// The route is read for each grant. It cannot have changed by itself while the source answers in time.
		if l.thought != w.now && l.route.Hold == "" && l.watch.Vote(w.clock()).Unverified > liveness.Interval {
			l.think()
		}
		l.grantor.Confirm(uint64(m.id), m.lease.Closed(w.now))
		update, asked := l.grantor.Grant(uint64(m.id), l.route, l.plannedFence(), w.now), w.now
		if late := w.lateness(); late == 0 {
			m.granted(update, asked)
		} else {
			m.grantedLate(update, asked, late)
		}
	}
	m.client.receive()
}

func (m *member) granted(update router.Update, asked time.Duration) {
	m.lease.SetLeader(max(update.Term, m.term), m.world.now)
	m.lease.Granted(update, asked, m.world.now)
}

func (m *member) grantedLate(update router.Update, asked, late time.Duration) {
	m.world.spawn(m.life, late, func(*process) { m.granted(update, asked) })
}

func (l *leader) plannedFence() bool {
	return l.settings.Failover != nil && !l.settings.Failover.Automatic
}

// push tells the members of a new route, unless the message is lost.
func (l *leader) push() {
	w, update := l.world, l.grantor.Push(l.route, l.plannedFence())
	for _, m := range w.members {
		if m == l.member || w.talks(&m.host, &l.host) && w.lateness() == 0 {
			m.lease.Pushed(update, w.now)
			l.grantor.Confirm(uint64(m.id), m.lease.Closed(w.now))
			m.client.receive()
		}
	}
}

func (l *leader) awaitPortsClosed(p *process) {
	members := []uint64{0, 1, 2, 3, 4}[:len(l.world.members)]
	for {
		awaited, until := l.grantor.Awaited(l.settings.Fences(), members, l.world.now)
		if len(awaited) == 0 {
			return
		}
		p.sleep(min(until-l.world.now, router.Renewal))
	}
}

// client commits one transaction at a time, through a member's write port. One without a port goes to any server that takes writes.
type client struct {
	world *world
	port  *member

	server        *server
	epoch, fences uint64
	// sent awaits its reply. The server has answered OK, which arrives at the port no sooner than arrives, or has dropped the connection.
	sent              transactions
	answered, dropped bool
	arrives           time.Duration
	// delay is added to the next OK's way.
	delay time.Duration
}

func (c *client) hangUp() { *c = client{world: c.world, port: c.port} }

// act connects and writes, as far as it can.
func (c *client) act() {
	w, m := c.world, c.port
	if m == nil {
		c.hangUp()
		if s := pick(w.scheduler, w.servers); s.accepts() && !s.paused && !s.readOnly {
			s.write(c)
		}
		return
	} else if m.down || m.paused {
		return
	}
	c.receive()
	if c.dropped && !c.answered || c.epoch != m.lease.Epoch() && m.lease.RepliesUntil(c.epoch) <= w.now {
		c.hangUp()
	}
	if c.server == nil && m.lease.WaitReason(w.now) == "" {
		if s := w.server(m.lease.Route().Source.Addr); w.contacts(m, s) && s.accepts() {
			c.server, c.epoch, c.fences = s, m.lease.Epoch(), m.lease.Route().Fences
		}
	}
	if s := c.server; s != nil && c.sent.empty() && w.now < m.lease.RequestsUntil(c.epoch) && !w.cut(&m.host, &s.host) && !s.paused && !s.readOnly {
		s.write(c)
	}
}

// answer sends the server's OK on its way.
func (c *client) answer() {
	late := c.world.lateness() + c.delay
	if c.answered, c.arrives, c.delay = true, c.world.now+late, 0; late > 0 {
		c.world.spawn(nil, late, func(*process) { c.receive() })
	}
	c.receive()
}

// receive passes an OK on to the client if the port may.
func (c *client) receive() {
	w, m := c.world, c.port
	if m == nil {
		return
	}
	m.lease.Expire(w.now)
	if c.answered && w.now >= c.arrives && !m.paused && !w.cut(&c.server.host, &m.host) && w.now < m.lease.RepliesUntil(c.epoch) {
		w.acknowledge(c)
		c.sent, c.answered = transactions{}, false
	}
}

func (w *world) keepWriting(p *process) {
	for w.written < maxTransactions-spareTransactions {
		pick(w.scheduler, w.clients).act()
		p.sleep(w.between(10*ms, 600*ms))
	}
}
