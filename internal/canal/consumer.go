package canal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/jobs/subscription"
)

const (
	// A get waits on the leader for at least minWait, so that a client which polls without a pause takes no processor.
	// It waits for at most maxWait at a time, or shortWait while an acknowledgement may come in between.
	minWait, shortWait, maxWait = 20 * time.Millisecond, 100 * time.Millisecond, 5 * time.Second
	// patience is how long a call is tried again, as during an election. Then the client is told, and can go to another member.
	patience, retryPause = 15 * time.Second, 100 * time.Millisecond
	// callTimeout is for a leader that does not answer. With patience and maxWait, it is within the client's own minute.
	callTimeout = 20 * time.Second
	// leaveTimeout is short, as a member that stops waits for it, and the lease ends by itself.
	leaveTimeout = 3 * time.Second
	// stopMemory is the time within which a second failure of the subscription is taken for a lasting one.
	stopMemory = time.Minute
	// maxHeld is what a subscription lets be outstanding.
	maxHeld   = 1000
	copyBytes = 128 << 10
)

// errCutShort tells that the client has part of a packet, so that nothing more can be sent.
var errCutShort = errors.New("a batch was cut short")

// consumer is a session's use of a subscription. But for renew, only the session's own goroutine calls it.
type consumer struct {
	session                     *session
	channel, subscription, name string
	filter                      string
	// held has the batches that the client has, and has neither acknowledged nor rolled back, the oldest first.
	held []int64
	// mayHaveLease is set from a call that asks for the lease, until the consumer leaves or turns out to be a standby.
	mayHaveLease atomic.Bool
	standby      bool
	// stoppedAt is when the subscription last failed.
	stoppedAt time.Time
	buffer    []byte
}

// newConsumer makes up a name, as every Canal client calls itself 1001.
func newConsumer(s *session, channel, subscription string) *consumer {
	host := strings.ReplaceAll(s.from.Addr().Unmap().WithZone("").String(), ":", ".")
	return &consumer{session: s, channel: channel, subscription: subscription, name: fmt.Sprintf("canal-%s-%d-%.6s", host, s.from.Port(), rand.Text())}
}

// call makes one attempt. Its timeout ends when a batch begins, as the client may take long to read that.
func (c *consumer) call(ctx context.Context, call subscription.CanalCall, reply func(int64, io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(call.Wait+callTimeout, cancel)
	defer silence.Stop()
	call.Subscription, call.Consumer = c.subscription, c.name
	if call.Op != subscription.CanalLeave {
		if err := c.session.authorize(ctx); err != nil {
			return err
		}
	}
	return c.session.port.Call(ctx, c.channel, call, func(size int64, batch io.Reader) error {
		silence.Stop()
		return reply(size, clock.WatchedReader{Reader: batch, Timer: silence, Patience: callTimeout})
	})
}

// insist makes a call that takes the lease, through the failures that pass. It succeeds for a standby too.
func (c *consumer) insist(call subscription.CanalCall, reply func(int64, io.Reader) error) error {
	ctx := c.session.ctx
	for deadline := time.Now().Add(call.Wait + patience); ; {
		if call.Filter, call.BatchID = c.filter, types.NoBatch; len(c.held) > 0 {
			call.BatchID = c.held[len(c.held)-1]
		}
		c.mayHaveLease.Store(true)
		err := c.call(ctx, call, reply)
		switch status := types.StatusOf(err); {
		case err == nil || status == subscription.StatusStandby:
			c.setStandby(err)
			return nil
		case errors.Is(err, errCutShort):
			return err
		case status == subscription.StatusStopped && time.Since(c.stoppedAt) > stopMemory:
			c.stoppedAt = time.Now()
		case status == http.StatusForbidden:
			return c.session.refuse(c.channel, err)
		case status != 0 && status < http.StatusInternalServerError:
			return err
		case time.Now().After(deadline):
			return types.Unavailable("%v; connect again, or to another member", err)
		}
		if err := clock.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// setStandby takes the error that names the active consumer, or nil if this is the one.
func (c *consumer) setStandby(active error) {
	if active != nil && !c.standby {
		c.session.log.WithField("subscription", c.subscription).Infof("a Canal client gets empty batches for now: %v", active)
	}
	if c.standby = active != nil; c.standby {
		c.held = nil
		c.mayHaveLease.Store(false)
	}
}

// subscribe sets the filter. That of a standby takes effect when it becomes active.
func (c *consumer) subscribe(filter string) error {
	if err := subscription.CheckCanalFilter(filter); err != nil {
		return err
	}
	c.filter = cmp.Or(strings.TrimSpace(filter), c.filter)
	return c.insist(subscription.CanalCall{Op: subscription.CanalSubscribe}, nil)
}

// get sends the client a batch, and returns its id. If there is none, it may return before the wait is over, and sends nothing.
func (c *consumer) get(size int, wait time.Duration) (id int64, err error) {
	if wait = min(max(wait, minWait), maxWait); len(c.held) > 0 || c.standby {
		wait = min(wait, shortWait)
	}
	if len(c.held) >= maxHeld {
		return 0, types.Conflict("%d batches are not acknowledged, which is the limit", maxHeld)
	}
	id, began := types.NoBatch, time.Now()
	err = c.insist(subscription.CanalCall{Op: subscription.CanalGet, Size: size, Wait: wait}, func(size int64, batch io.Reader) (err error) {
		id, err = c.send(size, batch)
		return err
	})
	if err == nil && id == types.NoBatch {
		// The leader answers at once for a standby, or for a copy that is complete.
		err = clock.Sleep(c.session.ctx, min(wait, shortWait)-time.Since(began))
	}
	return id, err
}

// send passes a batch on as a stream, since one can have tens of megabytes.
func (c *consumer) send(size int64, batch io.Reader) (id int64, err error) {
	if err := binary.Read(batch, binary.BigEndian, &id); err != nil {
		return types.NoBatch, err
	}
	size -= subscription.CanalBatchIDBytes
	if c.buffer == nil {
		c.buffer = make([]byte, copyBytes)
	}
	var sent int64
	if _, err = c.session.socket.Write(batchStart(id, size)); err == nil {
		sent, err = io.CopyBuffer(c.session.socket, io.LimitReader(batch, size), c.buffer)
	}
	if sent < size {
		return id, errors.Join(errCutShort, err)
	}
	c.held = append(c.held, id)
	return id, nil
}

// ack ignores a batch that is not held. A client acknowledges such a one after it has reconnected, and its entries come again.
func (c *consumer) ack(id int64) error {
	switch index := slices.Index(c.held, id); {
	case id == 0:
		return types.Invalid("an acknowledgement needs the id of a batch")
	case index < 0:
		return nil
	case index > 0:
		return types.Conflict("batch %d came before batch %d; acknowledge it first, or roll back", c.held[0], id)
	}
	// A client often hangs up right after its last acknowledgement.
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.session.ctx))
	defer cancel()
	defer context.AfterFunc(c.session.ctx, func() { time.AfterFunc(leaveTimeout, cancel) })()
	if c.held = c.held[1:]; c.call(ctx, subscription.CanalCall{Op: subscription.CanalAck, BatchID: id}, nil) != nil {
		c.held = nil
	}
	return nil
}

// rollback gives up a batch and all later ones, or all if that one is not held. The next get tells the leader.
func (c *consumer) rollback(id int64) { c.held = c.held[:max(slices.Index(c.held, id), 0)] }

// renew keeps the lease for as long as the client takes over a batch. If it fails, the next get takes the lease anew.
func (c *consumer) renew() {
	if c.mayHaveLease.Load() {
		ctx, cancel := context.WithTimeout(c.session.ctx, subscription.CanalLease/2)
		defer cancel()
		_ = c.call(ctx, subscription.CanalCall{Op: subscription.CanalRenew}, nil)
	}
}

// leave rolls back, and frees the subscription.
func (c *consumer) leave() {
	if c.held = nil; c.mayHaveLease.Swap(false) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.session.ctx), leaveTimeout)
		defer cancel()
		_ = c.call(ctx, subscription.CanalCall{Op: subscription.CanalLeave}, nil)
	}
}
