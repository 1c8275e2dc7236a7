// Package subscription serves the pull API. A subscription is a job that the leader runs
// while someone consumes it, with a mailbox for its target and the ledger for its checkpoint.
package subscription

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/jobfile"
	"binraft/internal/admin"
	"binraft/internal/clock"
	"binraft/internal/jobstore"
)

const reapInterval = 500 * time.Millisecond

// Host is the member that runs subscriptions.
type Host interface {
	jobstore.Ledger
	// MoveHold creates or moves a hold, or with nil removes it. It fails as Amend does.
	MoveHold(ctx context.Context, name string, gtidSet *string) error
	// OpenPrivatePort serves the log to one pipeline, and passes its holds and releases to moveHold.
	OpenPrivatePort(moveHold func(ctx context.Context, gtidSet *string) error) (binlog jobfile.URL, closePort func(), err error)
}

// Manager has a member's subscriptions. What changes them fails with admin.ErrNotLeader outside Lead.
type Manager struct {
	host   Host
	logger logrus.FieldLogger
	term   atomic.Pointer[term]
}

// term is what one leadership knows beside the ledger.
type term struct {
	ctx   context.Context
	began time.Time
	slots sync.Map // *slot by name
}

// slot is a subscription during a term. Its lock covers its spec in the ledger too, and no wait for messages.
type slot struct {
	sync.Mutex
	manager *Manager
	term    *term
	name    string
	// removed tells whoever waited for the lock that the term no longer has this slot.
	removed bool

	session *session // nil while idle
	// The lease runs from seen, and not while a call waits.
	seen      time.Time
	waiting   int
	lastError string
}

// New returns a manager that does not lead.
func New(host Host, logger logrus.FieldLogger) *Manager { return &Manager{host: host, logger: logger} }

// Lead serves consumers until ctx ends, and stops the pipelines whose lease has run out.
func (m *Manager) Lead(ctx context.Context) {
	t := &term{ctx: ctx, began: time.Now()}
	m.term.Store(t)
	for clock.Sleep(ctx, reapInterval) == nil {
		for _, name := range namesIn(m.host.Ledger()) {
			// What fails here is tried again in the next round.
			_ = m.with(name, func(s *slot) error {
				_, err := s.expire(ctx)
				return err
			})
		}
	}
	m.term.Store(nil)
	for _, value := range t.slots.Range {
		s := value.(*slot)
		s.Lock()
		s.idle()
		s.Unlock()
	}
}

// with calls do with the subscription's slot locked.
func (m *Manager) with(name string, do func(*slot) error) error {
	t := m.term.Load()
	if t == nil {
		return admin.ErrNotLeader
	}
	value, _ := t.slots.LoadOrStore(name, &slot{manager: m, term: t, name: name, seen: t.began})
	s := value.(*slot)
	s.Lock()
	if s.removed {
		s.Unlock()
		return m.with(name, do)
	}
	defer s.Unlock()
	if t.ctx.Err() != nil {
		return admin.ErrNotLeader
	}
	err := do(s)
	if _, exists := m.host.Ledger().Jobs[Prefix+name]; !exists {
		s.idle()
		s.removed = true
		t.slots.Delete(name)
	}
	return err
}

func (s *slot) store() *jobstore.Store { return jobstore.Open(s.manager.host, Prefix+s.name) }

func (s *slot) save(ctx context.Context, next spec) error {
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return s.store().SetSpec(ctx, encoded)
}

// idle ends the session, if any, and with it the batches that are outstanding.
func (s *slot) idle() {
	if s.session != nil {
		if _, err := s.session.outcome(); err != nil {
			s.lastError = err.Error()
		}
		s.session.close()
		s.session = nil
	}
}

// expire returns the spec, after it has ended a lease that has run out.
func (s *slot) expire(ctx context.Context) (spec, error) {
	current, err := specOf(s.manager.host.Ledger(), s.name)
	if err != nil || s.waiting > 0 || time.Since(s.seen) < cmp.Or(current.Lease, defaultLease) {
		return current, err
	}
	return s.release(ctx, current)
}

func (s *slot) release(ctx context.Context, current spec) (spec, error) {
	s.idle()
	if current.Consumer == "" {
		return current, nil
	}
	current.Consumer, current.Lease = "", 0
	return current, s.save(ctx, current)
}

// attend makes sure of a session, and keeps the lease from running out until the returned function is called, without the lock.
func (s *slot) attend(current spec) (_ *session, leave func(), err error) {
	if s.session == nil {
		if s.session, err = s.manager.start(s.term.ctx, s.name, current); err != nil {
			return nil, nil, err
		}
		s.lastError = ""
	}
	s.waiting++
	return s.session, func() {
		s.Lock()
		defer s.Unlock()
		s.waiting, s.seen = s.waiting-1, time.Now()
	}, nil
}
