package decide_test

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/google/uuid"
)

// transactions is a set of GTIDs, numbered across all servers.
type transactions [4]uint64

// spareTransactions are left for the commits that show a cluster healed.
const maxTransactions, spareTransactions = 4 * 64, 32

func only(id int) (set transactions) {
	set[id/64] = 1 << (id % 64)
	return set
}

func (a transactions) plus(b transactions) transactions {
	return transactions{a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]}
}

func (a transactions) minus(b transactions) transactions {
	return transactions{a[0] &^ b[0], a[1] &^ b[1], a[2] &^ b[2], a[3] &^ b[3]}
}

func (a transactions) empty() bool { return a[0]|a[1]|a[2]|a[3] == 0 }

func (a transactions) contains(b transactions) bool { return b.minus(a).empty() }

// hasFrom tells whether it has that transaction or a later one.
func (a transactions) hasFrom(id int) bool {
	return id < maxTransactions && (a[id/64]>>(id%64) != 0 || a.hasFrom((id/64+1)*64))
}

func (a transactions) String() string {
	var ids []int
	for i, word := range a {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, i*64+bits.TrailingZeros64(word))
		}
	}
	return fmt.Sprint(ids)
}

// server is a MySQL server. Its name is also its address.
type server struct {
	host
	world  *world
	uuid   uuid.UUID
	series int
	boot   int64
	// stopping refuses connections, while the syncer's goes on.
	stopping bool

	readOnly, startsReadOnly bool
	semiSync, startsSemiSync bool
	// waiting are in the binlog, and wait for an ACK.
	executed, waiting transactions
	// wrote are those under its own UUID since it was last cloned.
	wrote transactions
	// dump is the connection of its semi-sync replica, which it last lost at detached.
	dump     *dump
	detached time.Duration
	// ranAsync is how long it has run since an operator turned its semi-sync off, up to asyncSince.
	ranAsync, asyncSince time.Duration
	turnedOff            bool

	// attached tells that it has the cluster's channel, and replicating that its threads run.
	attached, replicating bool
	upstream              *member
	receiveFailing        time.Duration // since when, or 0
	// It has applied the batch at appliedAt, and takes applyTime for each.
	batch                transactions
	appliedAt, applyTime time.Duration

	// claims counts the sessions that have claimed it. Only the last one lives.
	claims              int
	clones              int
	cloning, halfCloned bool
}

func (s *server) holdings() transactions { return s.executed.plus(s.waiting) }

func (s *server) accepts() bool { return !s.down && !s.stopping }

// write commits a client's transaction, or has it wait.
func (s *server) write(c *client) {
	w := s.world
	c.server, c.sent, s.waiting = s, only(w.written), s.waiting.plus(only(w.written))
	s.wrote = s.wrote.plus(c.sent)
	w.written++
	if w.changed = true; !s.semiSync {
		s.release(s.waiting)
	}
}

// release ends the wait of commits, and answers OK to their clients.
func (s *server) release(commits transactions) {
	commits = commits.minus(commits.minus(s.waiting))
	s.executed, s.waiting, s.world.changed = s.executed.plus(commits), s.waiting.minus(commits), true
	for _, c := range s.world.clients {
		if c.server == s && !c.dropped && !c.sent.empty() && commits.contains(c.sent) {
			c.answer()
		}
	}
}

// setSemiSync answers OK to every waiting commit if it turns semi-sync off.
func (s *server) setSemiSync(on bool) {
	if s.semiSync = on; on {
		s.turnedOff, s.ranAsync = false, 0
	} else {
		s.release(s.waiting)
	}
}

// dropClients ends the clients' connections. An OK that is on its way still arrives.
func (s *server) dropClients() {
	for _, c := range s.world.clients {
		c.dropped = c.dropped || c.server == s
	}
}

func (s *server) detach() {
	if s.dump != nil {
		s.dump.dropped = true
		s.dump, s.detached, s.world.changed = nil, s.world.now, true
	}
}

func (s *server) crash() {
	if s.down {
		return
	}
	s.apply()
	s.dropClients()
	s.detach()
	if s.turnedOff {
		s.ranAsync, s.turnedOff = s.world.now-s.asyncSince, false
	}
	s.down, s.paused, s.stopping, s.halfCloned, s.cloning = true, false, false, s.halfCloned || s.cloning, false
	s.world.networkChanged()
}

// start recovers, which commits all that is in the binlog.
func (s *server) start() {
	if !s.down {
		return
	}
	s.down, s.boot, s.detached = false, s.boot+1, s.world.now
	s.executed, s.waiting, s.batch = s.holdings(), transactions{}, transactions{}
	s.readOnly, s.semiSync, s.replicating, s.ranAsync = s.startsReadOnly, s.startsSemiSync, s.attached, 0
	s.world.networkChanged()
}

// stopCleanly waits for the ACKs while a semi-sync replica is attached. Without one it answers OK to every waiting commit.
// The known limit is left out here, and only here: that answer comes no sooner than exposedAfterDetach after the server lost the syncer.
func (s *server) stopCleanly(p *process) {
	w, boot := s.world, s.boot
	s.stopping = !s.down
	w.networkChanged()
	gone := func() bool { return s.down || s.boot != boot }
	for !gone() && (s.paused || !s.waiting.empty()) {
		p.await(forever, func() bool { return gone() || !s.paused && (s.waiting.empty() || s.dump == nil) })
		if early := s.detached + exposedAfterDetach - w.now; !gone() && !s.waiting.empty() && early > 0 {
			p.sleep(early)
		} else if !gone() && !s.waiting.empty() {
			w.reached[stopsThatAnswerOK]++
			w.note("%s stops, and answers OK to %v", s.name, s.waiting)
			s.release(s.waiting)
		}
	}
	if !gone() {
		s.crash()
	}
}

// apply brings its replication up to the present. The applier's commits would wait too, so it does nothing while semi-sync is on.
func (s *server) apply() {
	w := s.world
	if !s.replicating || s.down || s.paused {
		return
	}
	if !w.talks(&s.host, &s.upstream.host) {
		for _, m := range w.members { // the next in its list of members
			if w.talks(&s.host, &m.host) {
				s.upstream = m
			}
		}
	}
	connected := w.talks(&s.host, &s.upstream.host)
	if connected {
		s.receiveFailing = 0
	} else if s.receiveFailing == 0 {
		s.receiveFailing = w.now
	}
	if s.semiSync || w.now < s.appliedAt {
		return
	}
	s.executed, s.batch = s.executed.plus(s.batch), transactions{}
	if next := s.upstream.log.minus(s.executed); connected && s.applyTime == 0 {
		s.executed = s.executed.plus(next)
	} else if connected && !next.empty() {
		s.batch, s.appliedAt = next, w.now+s.applyTime
	}
}

var (
	errRefused = errors.New("connection refused")
	errSilent  = errors.New("no answer")
	errDropped = errors.New("the connection has ended")
)

// session is a member's connection to one run of a server.
type session struct {
	*process
	member *member
	server *server
	boot   int64
	// claim is its number among the server's claims, or 0.
	claim int
}

func (m *member) dial(p *process, s *server, limit time.Duration) (session, error) {
	w := m.world
	if !w.contacts(m, s) && !p.await(limit, func() bool { return w.contacts(m, s) }) {
		return session{}, errSilent
	} else if !s.accepts() {
		return session{}, errRefused
	}
	return session{process: p, member: m, server: s, boot: s.boot}, nil
}

func (c *session) alive() bool {
	return c.server.accepts() && c.server.boot == c.boot && (c.claim == 0 || c.claim == c.server.claims)
}

// reply waits for the server's answer to come back.
func (c *session) reply() error {
	w, s, m := c.member.world, c.server, c.member
	if late := w.lateness(); late > 0 {
		c.sleep(late)
	}
	if w.cut(&s.host, &m.host) && !c.await(statementTimeout, func() bool { return !w.cut(&s.host, &m.host) }) {
		return errSilent
	}
	return nil
}

// statementTimeout is how long a member waits for a login or a statement.
const statementTimeout = 5 * time.Second

// exec runs a statement. Once sent, it takes effect whenever it arrives, even if its sender has given up or died, unless its session has been ended.
func (c *session) exec(effect func(*server)) error {
	w, s, sent := c.member.world, c.server, *c
	done, err := false, errDropped
	w.spawn(nil, w.latency(), func(p *process) {
		p.await(forever, func() bool { return !w.cut(&sent.member.host, &s.host) && !s.paused })
		if sent.alive() {
			s.apply()
			effect(s)
			err = nil
		}
		done, w.changed = true, true
	})
	if !c.await(statementTimeout, func() bool { return done }) {
		return errSilent
	} else if err == nil && w.faulty && w.chance(2) {
		return errDropped
	}
	return errors.Join(err, c.reply())
}

// execAll runs statements in order, and stops at the first that fails.
func (c *session) execAll(effects ...func(*server)) error {
	for _, effect := range effects {
		if err := c.exec(effect); err != nil {
			return err
		}
		c.member.world.tempt(c.member, c.server)
	}
	return nil
}

func stopReplicating(s *server) { s.replicating, s.batch = false, transactions{} }

func forgetChannel(s *server) { s.replicating, s.attached, s.batch = false, false, transactions{} }

func replicateFrom(m *member) func(*server) {
	return func(s *server) { s.attached, s.replicating, s.upstream, s.receiveFailing = true, true, m, 0 }
}

func takeWrites(s *server) { s.readOnly = false }
