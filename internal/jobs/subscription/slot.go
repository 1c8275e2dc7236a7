package subscription

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/jobs/store"
)

// firstAckTimeout is how long a subscription may go without an acknowledgement before its memory goes to one that waits.
const firstAckTimeout = 5 * time.Second

// slot is the leader's state of one subscription. Its lock also guards the spec in the registry, and is not held during a call to the process.
type slot struct {
	sync.Mutex
	manager *Manager
	term    *term
	name    string
	// removed tells whoever waited for the lock that the term no longer has this slot.
	removed bool

	slotStatus
	// shown is slotStatus as of the last unlock, so that a status waits for nothing.
	shown atomic.Pointer[slotStatus]
	// The lease runs from seen, and not while a call waits.
	seen    time.Time
	waiting int
	// rollbacks counts the calls of Rollback, so that a Get that waits notices one.
	rollbacks int
	// need is the memory that the next process is known to need.
	need int64
	// ackTimeout is firstAckTimeout, or more for a consumer that has turned out to be slow and not stuck.
	ackTimeout time.Duration
}

// slotStatus is the part of a slot that a status shows.
type slotStatus struct {
	session   *session // nil while idle
	lastError string
	// awaitsMemory tells that the budget had no room for a process.
	awaitsMemory bool
	// stalled is set while the consumer has batches of a process that was evicted, to when it last acknowledged one.
	stalled time.Time
}

func (s *slot) store() *store.Store { return store.Open(s.manager.host, Prefix+s.name) }

func (s *slot) save(ctx context.Context, next spec) error {
	return s.store().EditSpec(ctx, func(*state.Registry) (json.RawMessage, error) { return json.Marshal(next) })
}

// stopSession ends the session, if any, and with it the batches that are outstanding.
func (s *slot) stopSession() {
	if s.session != nil {
		s.session.close()
		s.lastError = s.session.failure()
	}
	s.slotStatus, s.need = slotStatus{lastError: s.lastError}, 0
}

// noteEviction forgets a session that the budget has ended.
func (s *slot) noteEviction() {
	if s.session == nil || !s.session.evicted() || s.session.running.Err() == nil {
		return
	}
	state := s.session.current()
	if s.session, s.need, s.awaitsMemory = nil, state.need, true; state.handedOut > 0 {
		s.stalled = state.since
	}
}

// dropBatches notes that the consumer knows its batches to be gone. If it came to acknowledge one, it was only slow.
func (s *slot) dropBatches(acknowledging bool) {
	if acknowledging && !s.stalled.IsZero() {
		s.ackTimeout = max(s.ackTimeout, 2*time.Since(s.stalled))
	}
	s.stalled = time.Time{}
}

// expire returns the spec, after it has ended a lease that has run out.
func (s *slot) expire(ctx context.Context) (spec, error) {
	current, err := specOf(s.manager.host.Registry(), s.name)
	if err != nil || s.waiting > 0 || time.Since(s.seen) < cmp.Or(current.Lease, defaultLease) {
		return current, err
	}
	return s.release(ctx, current)
}

func (s *slot) release(ctx context.Context, current spec) (spec, error) {
	s.stopSession()
	if current.Consumer == "" {
		return current, nil
	}
	current.Consumer, current.Lease = "", 0
	return current, s.save(ctx, current)
}

// takeLease gives the lease to a consumer that may have it, and ends a process that delivers in another form.
func (s *slot) takeLease(ctx context.Context, current spec, consumer string, lease time.Duration, form delivery) error {
	form.CanalFilter = cmp.Or(form.CanalFilter, current.CanalFilter)
	if current.delivery != form {
		s.stopSession()
	} else if current.Consumer == consumer && current.Lease == lease {
		return nil
	}
	current.Consumer, current.Lease, current.delivery, s.seen = consumer, lease, form, time.Now()
	return s.save(ctx, current)
}

// keepLease keeps the lease from running out until the returned function is called, without the lock.
func (s *slot) keepLease() (leave func()) {
	s.waiting++
	return func() {
		s.Lock()
		defer s.Unlock()
		s.waiting, s.seen = s.waiting-1, time.Now()
	}
}

// ensureSession returns nil while the subscription waits for memory. A consumer that has stalled
// gets nothing new while memory is short, just as if its mailbox were full.
func (s *slot) ensureSession(current spec) *session {
	if s.session == nil && (s.stalled.IsZero() || s.manager.budget.mostlyFree()) {
		started := s.manager.openSession(s.term.ctx, s.name, task{current.Request, current.delivery}, s.need, s.ackTimeout)
		s.slotStatus = slotStatus{session: started, awaitsMemory: started == nil}
	}
	if s.session == nil || s.session.evicted() {
		return nil
	}
	return s.session
}
