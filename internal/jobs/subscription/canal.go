package subscription

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"binraft/api/types"
)

const (
	// CanalLease is short, as the member that has the client's connection renews it. It runs out only if that member fails.
	CanalLease = 5 * time.Second
	// CanalBatchIDBytes is the size of the big-endian number that starts a batch of entries.
	CanalBatchIDBytes = 8
)

// The statuses by which Manager.Canal tells that another consumer has the lease, and that the subscription has failed.
const (
	StatusStandby = http.StatusLocked
	StatusStopped = http.StatusFailedDependency
)

// CanalOp is what a CanalCall does.
type CanalOp string

// Subscribe and Get take the lease if it is free. Leave takes back all batches, and frees it.
const (
	CanalSubscribe CanalOp = "subscribe"
	CanalGet       CanalOp = "get"
	CanalAck       CanalOp = "ack"
	CanalRenew     CanalOp = "renew"
	CanalLeave     CanalOp = "leave"
)

// CanalCall is what a member asks of the leader for a client of its Canal port. Each can be repeated without harm.
type CanalCall struct {
	Op           CanalOp `json:"op"`
	Subscription string  `json:"subscription"`
	Consumer     string  `json:"consumer"`
	// Filter has passed CheckCanalFilter. If it is empty, the earlier one stays.
	Filter string `json:"filter,omitempty"`
	// BatchID is the batch to acknowledge. For a get it is the latest that the client holds, or types.NoBatch: all later ones are taken back.
	BatchID int64         `json:"batch_id,omitempty"`
	Size    int           `json:"size,omitempty"`
	Wait    time.Duration `json:"wait,omitempty"`
}

// Canal carries out a call. It calls reply only for a get that has entries, with the batch's id, and then each entry as
// field 2 of a protobuf message.
func (m *Manager) Canal(ctx context.Context, asked CanalCall, reply func(size int64, batch io.Reader) error) (err error) {
	name, consumer := asked.Subscription, asked.Consumer
	takeLease := func(s *slot, current spec) error {
		if asked.BatchID == types.NoBatch {
			s.dropBatches(false)
		}
		return s.takeLease(ctx, current, consumer, CanalLease, delivery{Canal: true, CanalFilter: asked.Filter})
	}
	switch asked.Op {
	case CanalSubscribe:
		err = m.asConsumer(ctx, name, consumer, takeLease)
	case CanalGet:
		take := call{Canal: true, BatchID: asked.BatchID, Size: min(asked.Size, maxBatchSize), Wait: min(asked.Wait, maxWait)}
		_, _, err = m.take(ctx, name, consumer, take, reply, takeLease)
	case CanalAck:
		err = m.Ack(ctx, name, types.AckRequest{Consumer: consumer, BatchID: asked.BatchID})
	case CanalRenew:
		err = m.asConsumer(ctx, name, consumer, func(*slot, spec) error { return nil })
	case CanalLeave:
		err = m.leave(ctx, name, consumer)
	default:
		err = types.Invalid("the leader does not know the call %.20q; upgrade it", asked.Op)
	}
	if _, is := errors.AsType[activeError](err); is {
		return types.Errorf(StatusStandby, "%v", err)
	} else if _, is := errors.AsType[stoppedError](err); is {
		return types.Errorf(StatusStopped, "%v", err)
	}
	return err
}

// leave frees the lease, and lets the process live for defaultLease. A client that comes back by then goes
// on right after its last acknowledgement, as at Canal's own server, and not from the last checkpoint.
func (m *Manager) leave(ctx context.Context, name, consumer string) error {
	var to *session
	if err := m.asConsumer(ctx, name, consumer, func(s *slot, current spec) error {
		if current.Consumer == consumer {
			s.rollbacks++
			s.dropBatches(false)
			to = s.session
		}
		return nil
	}); err != nil {
		return err
	}
	if to != nil {
		// If this fails, the next consumer's first get takes the batches back.
		_, _ = to.ask(ctx, rollbackPath, call{Canal: true, BatchID: types.NoBatch}, nil)
	}
	return m.asConsumer(ctx, name, consumer, func(s *slot, current spec) error {
		current.Consumer, current.Lease = "", 0
		return s.save(ctx, current)
	})
}
