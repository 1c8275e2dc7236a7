package subscription

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"binraft/api/types"
	"binraft/internal/clock"
)

const (
	defaultBatchSize, maxBatchSize   = 1000, 100_000
	defaultWait, maxWait             = 5 * time.Second, 30 * time.Second
	defaultLease, minLease, maxLease = 30 * time.Second, time.Second, time.Hour
	// roomPoll is how often a call that waits for memory asks again.
	roomPoll = 50 * time.Millisecond
)

// activeError says that another consumer has the lease, and stoppedError that the pipeline or its process has failed.
type (
	activeError  struct{ error }
	stoppedError struct{ error }
)

func (e activeError) Unwrap() error  { return e.error }
func (e stoppedError) Unwrap() error { return e.error }

// asConsumer calls do unless another consumer has the lease. It renews the caller's.
func (m *Manager) asConsumer(ctx context.Context, name, consumer string, do func(*slot, spec) error) error {
	if err := types.CheckMemberName(consumer); err != nil {
		return types.Invalid(`field "consumer" names the calling process: %v`, err)
	}
	return m.with(name, func(s *slot) error {
		current, err := s.expire(ctx)
		switch {
		case err != nil:
			return err
		case current.Consumer == consumer:
			s.seen = time.Now()
		case current.Consumer != "":
			return activeError{types.Conflict("the consumer %q is active on this subscription; try again once it has released it, or has made no call for %s", current.Consumer, current.Lease)}
		}
		return do(s, current)
	})
}

// Get takes the lease if it is free, and gives reply an types.Batch as JSON, as soon as there are messages.
func (m *Manager) Get(ctx context.Context, name string, request types.GetRequest, reply func(size int64, batch io.Reader) error) error {
	size, wait, lease := cmp.Or(request.BatchSize, defaultBatchSize), defaultWait, cmp.Or(time.Duration(request.Lease), defaultLease)
	types.Override(&wait, (*time.Duration)(request.Wait))
	switch {
	case size > maxBatchSize:
		return types.Invalid(`field "batch_size": want at most %d`, maxBatchSize)
	case wait > maxWait:
		return types.Invalid(`field "wait": want at most %s`, maxWait)
	case lease < minLease || lease > maxLease:
		return types.Invalid(`field "lease": want 1s to 1h`)
	}
	replied, done, err := m.take(ctx, name, request.Consumer, call{Size: int(size), Wait: wait}, reply, func(s *slot, current spec) error {
		return s.takeLease(ctx, current, request.Consumer, lease, delivery{})
	})
	if replied || err != nil {
		return err
	}
	text, err := json.Marshal(types.Batch{BatchID: types.NoBatch, Messages: []json.RawMessage{}, Done: done})
	if err != nil {
		return err
	}
	return reply(int64(len(text)), bytes.NewReader(text))
}

// take passes a call for messages on to the process, once takeLease has succeeded. Unless it has replied, there were none.
func (m *Manager) take(ctx context.Context, name, consumer string, asked call, reply func(size int64, batch io.Reader) error,
	takeLease func(*slot, spec) error) (replied, done bool, err error) {
	var leave func()
	var rollbacks int
	if err := m.asConsumer(ctx, name, consumer, func(s *slot, current spec) error {
		if err := takeLease(s, current); err != nil {
			return err
		}
		leave, rollbacks = s.keepLease(), s.rollbacks
		return nil
	}); err != nil {
		return false, false, err
	}
	defer leave()

	deadline := time.Now().Add(asked.Wait)
	from, err := m.awaitSession(ctx, name, deadline, func(s *slot) bool { return s.rollbacks == rollbacks })
	if from != nil {
		asked.Wait = max(time.Until(deadline), 0)
		if replied, err = from.ask(ctx, takePath, asked, reply); !replied && (err == nil || errors.Is(err, errGone)) {
			done, err = m.outcome(name, from)
		}
	}
	return replied, done, err
}

// awaitSession returns nil if there is no memory for one by the deadline, or once the caller no longer wants it.
func (m *Manager) awaitSession(ctx context.Context, name string, deadline time.Time, wants func(*slot) bool) (found *session, err error) {
	for wanted := true; ; {
		err = m.with(name, func(s *slot) error {
			current, err := specOf(m.host.Registry(), name)
			if wanted = wants(s); wanted && err == nil {
				found = s.ensureSession(current)
			}
			return err
		})
		if err != nil || found != nil || !wanted || !time.Now().Before(deadline) {
			return found, err
		} else if err := clock.Sleep(ctx, roomPoll); err != nil {
			return nil, err
		}
	}
}

// outcome reports whether a run is done or has failed, once it has no more messages. After a failure, the next Get starts another.
func (m *Manager) outcome(name string, from *session) (done bool, err error) {
	state := from.current()
	if drained := state.Ended && state.Unacked == 0; !drained && from.running.Err() == nil {
		return false, nil
	}
	err = m.with(name, func(s *slot) error {
		if s.session != from {
			return nil
		} else if from.failure() == "" {
			done = state.Ended && state.Unacked == 0
			return nil
		}
		s.stopSession()
		return stoppedError{types.Conflict("the subscription has stopped, and each get tries it again: %s", s.lastError)}
	})
	return done, err
}

// Ack drops the oldest outstanding batch, and replicates the checkpoints that it completes.
func (m *Manager) Ack(ctx context.Context, name string, request types.AckRequest) error {
	if request.BatchID == 0 {
		return types.Invalid(`give the field "batch_id" that get returned`)
	}
	var to *session
	var leave func()
	if err := m.asConsumer(ctx, name, request.Consumer, func(s *slot, _ spec) error {
		if request.BatchID != types.NoBatch {
			s.dropBatches(true)
		}
		to, leave = s.session, s.keepLease()
		return nil
	}); err != nil {
		return err
	}
	defer leave()
	if request.BatchID == types.NoBatch {
		return nil
	}
	return forward(ctx, to, ackPath, request.BatchID)
}

// Rollback takes outstanding batches back.
func (m *Manager) Rollback(ctx context.Context, name string, request types.RollbackRequest) error {
	var to *session
	err := m.asConsumer(ctx, name, request.Consumer, func(s *slot, current spec) (err error) {
		s.rollbacks++
		if s.dropBatches(false); request.Release {
			_, err = s.release(ctx, current)
		}
		to = s.session
		return err
	})
	if err != nil || request.Release {
		return err
	}
	return forward(ctx, to, rollbackPath, cmp.Or(request.BatchID, types.NoBatch))
}

// forward gives a process an ack or a rollback. Without a process no batch is outstanding.
func forward(ctx context.Context, to *session, path string, id int64) error {
	if to != nil {
		if _, err := to.ask(ctx, path, call{BatchID: id}, nil); !errors.Is(err, errGone) {
			return err
		}
		to.update(func(state *sessionState) { state.handedOut = 0 })
	}
	if id == types.NoBatch {
		return nil
	}
	return errUnknownBatch(id)
}
