package subscription

import (
	"cmp"
	"context"
	"errors"
	"time"

	"binraft/internal/admin"
)

const (
	defaultBatchSize, maxBatchSize   = 1000, 100_000
	defaultWait, maxWait             = 5 * time.Second, 30 * time.Second
	defaultLease, minLease, maxLease = 30 * time.Second, time.Second, time.Hour
)

// asConsumer calls do unless another consumer has the lease. It renews the caller's.
func (m *Manager) asConsumer(ctx context.Context, name, consumer string, do func(*slot, spec) error) error {
	if err := admin.CheckMemberName(consumer); err != nil {
		return admin.Invalid(`field "consumer" names the calling process: %v`, err)
	}
	return m.with(name, func(s *slot) error {
		current, err := s.expire(ctx)
		switch {
		case err != nil:
			return err
		case current.Consumer == consumer:
			s.seen = time.Now()
		case current.Consumer != "":
			return admin.Conflict("the consumer %q is active on this subscription; try again once it has released it, or has made no call for %s", current.Consumer, current.Lease)
		}
		return do(s, current)
	})
}

// Get hands out the next messages as soon as there are any, and takes the lease if it is free.
func (m *Manager) Get(ctx context.Context, name string, request admin.GetRequest) (admin.Batch, error) {
	size, wait, lease := cmp.Or(request.BatchSize, defaultBatchSize), defaultWait, cmp.Or(time.Duration(request.Lease), defaultLease)
	admin.Override(&wait, (*time.Duration)(request.Wait))
	switch {
	case size > maxBatchSize:
		return admin.Batch{}, admin.Invalid(`field "batch_size": want at most %d`, maxBatchSize)
	case wait > maxWait:
		return admin.Batch{}, admin.Invalid(`field "wait": want at most %s`, maxWait)
	case lease < minLease || lease > maxLease:
		return admin.Batch{}, admin.Invalid(`field "lease": want 1s to 1h`)
	}
	var from *session
	var leave func()
	err := m.asConsumer(ctx, name, request.Consumer, func(s *slot, current spec) (err error) {
		if current.Consumer != request.Consumer || current.Lease != lease {
			current.Consumer, current.Lease, s.seen = request.Consumer, lease, time.Now()
			err = s.save(ctx, current)
		}
		if err == nil {
			from, leave, err = s.attend(current)
		}
		return err
	})
	if err != nil {
		return admin.Batch{}, err
	}
	defer leave()
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(from.running, cancel)()
	batch, err := from.mailbox.take(waiting, int(size))
	if ended, _ := from.outcome(); err != nil || batch.BatchID != admin.NoBatch || !ended {
		return batch, err
	}
	batch.Done, err = m.conclude(name, from)
	return batch, err
}

// conclude tells how a run has ended, once its messages are acknowledged. After a failure, the next Get starts another.
func (m *Manager) conclude(name string, ended *session) (done bool, err error) {
	err = m.with(name, func(s *slot) error {
		if acked, sent, _ := ended.mailbox.counts(); s.session != ended || acked < sent || errors.Is(ended.err, context.Canceled) {
			return nil
		}
		if done = ended.err == nil; done {
			return nil
		}
		s.idle()
		return admin.Conflict("the subscription has stopped, and each get tries it again: %v", ended.err)
	})
	return done, err
}

// Ack drops the oldest outstanding batch, and replicates the checkpoints that it completes.
func (m *Manager) Ack(ctx context.Context, name string, request admin.AckRequest) error {
	if request.BatchID == 0 {
		return admin.Invalid(`give the field "batch_id" that get returned`)
	}
	return m.asConsumer(ctx, name, request.Consumer, func(s *slot, _ spec) error {
		if request.BatchID == admin.NoBatch {
			return nil
		}
		if s.session == nil {
			return errUnknownBatch(request.BatchID)
		}
		if err := s.session.mailbox.ack(request.BatchID); err != nil {
			return err
		}
		if err := s.session.flush(ctx); err != nil {
			return admin.Unavailable("the batch is acknowledged, but the cursor could not be saved, so it may come again: %v", err)
		}
		return nil
	})
}

// Rollback takes outstanding batches back.
func (m *Manager) Rollback(ctx context.Context, name string, request admin.RollbackRequest) error {
	id := cmp.Or(request.BatchID, admin.NoBatch)
	return m.asConsumer(ctx, name, request.Consumer, func(s *slot, current spec) (err error) {
		switch {
		case request.Release:
			_, err = s.release(ctx, current)
		case s.session != nil:
			err = s.session.mailbox.rollback(id)
		case id != admin.NoBatch:
			err = errUnknownBatch(id)
		}
		return err
	})
}
