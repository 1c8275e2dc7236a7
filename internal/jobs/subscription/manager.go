// Package subscription serves the pull API. A subscription is a job that the leader runs
// while someone consumes it, with a mailbox for its target and the registry for its checkpoint.
//
// The job and its mailbox are in a child process. The member keeps the leases, shares out the
// memory, and passes a consumer's calls on without holding a batch.
package subscription

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/channel/backlog"
	"binraft/internal/clock"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
)

const reapInterval = 500 * time.Millisecond

// Host is the member that runs subscriptions.
type Host interface {
	store.Registry
	// MoveHold creates or moves a hold. It fails as UpdateRegistry does.
	MoveHold(ctx context.Context, name, gtidSet string) error
	// AwaitJobs returns once the registry has a job or a subscription, or ctx has ended.
	AwaitJobs(ctx context.Context)
	// Reached tells whether the cluster has a version.
	Reached(version int) bool
	OpenPrivatePort(child.Port) (binlog endpoint.URL, closePort func(), err error)
}

// Manager has a member's subscriptions. What changes them fails with types.ErrNotLeader outside Lead.
type Manager struct {
	host    Host
	logger  logrus.FieldLogger
	budget  *budget
	backlog *backlog.Meter
	// transport reaches the processes.
	transport *http.Transport
	term      atomic.Pointer[term]
}

// term is what one leadership knows beside the registry.
type term struct {
	ctx   context.Context
	began time.Time
	slots sync.Map // *slot by name
}

// New returns a manager that does not lead.
func New(host Host, memory Memory, backlog *backlog.Meter, logger logrus.FieldLogger) *Manager {
	return &Manager{host: host, logger: logger, budget: memory.budget, backlog: backlog, transport: &http.Transport{IdleConnTimeout: maxWait}}
}

// Lead serves consumers until ctx ends, and stops the processes whose lease has run out.
func (m *Manager) Lead(ctx context.Context) {
	t := &term{ctx: ctx, began: time.Now()}
	m.term.Store(t)
	for clock.Sleep(ctx, reapInterval) == nil {
		m.host.AwaitJobs(ctx)
		for _, name := range namesIn(m.host.Registry()) {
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
		s.stopSession()
		s.Unlock()
	}
}

// with calls do with the subscription's slot locked.
func (m *Manager) with(name string, do func(*slot) error) error {
	t := m.term.Load()
	if t == nil {
		return types.ErrNotLeader
	}
	value, _ := t.slots.LoadOrStore(name, &slot{manager: m, term: t, name: name, seen: t.began, ackTimeout: firstAckTimeout})
	s := value.(*slot)
	s.Lock()
	if s.removed {
		s.Unlock()
		return m.with(name, do)
	}
	defer s.Unlock()
	if t.ctx.Err() != nil {
		return types.ErrNotLeader
	}
	s.noteEviction()
	err := do(s)
	s.shown.Store(new(s.slotStatus))
	if _, exists := m.host.Registry().Jobs[Prefix+name]; !exists {
		s.stopSession()
		s.removed = true
		t.slots.Delete(name)
	}
	return err
}
