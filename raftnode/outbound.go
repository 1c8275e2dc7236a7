package raftnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/clock"
)

const (
	pingInterval = 250 * time.Millisecond
	// maxQueuedMessages bounds the small messages behind a stuck socket; raft bounds the large ones.
	maxQueuedMessages              = 4 * maxInflightCount
	writeBatchBytes                = 256 << 10
	minRedialDelay, maxRedialDelay = 10 * time.Millisecond, time.Second
)

// transport carries Raft's messages: on a stream that it dials to each other member, and on theirs to this one.
type transport struct {
	node   *Node
	client *Client
	peers  map[uint64]*peer // guarded by the node's mutex
}

// peer is another member, and the stream that this member dials to it.
// The fields below outbox are guarded by the node's mutex.
type peer struct {
	id     uint64
	url    string
	close  context.CancelFunc
	redial chan struct{}
	outbox *queue

	connected bool
	hello     hello     // from its newest stream to this member
	heard     time.Time // its last message
	inbound   io.Closer // its stream to this member, or nil
}

// streamTimeout is the silence after which either end gives a stream up.
func (t *transport) streamTimeout() time.Duration {
	return max(3*t.node.config.ElectionTimeout, 8*pingInterval)
}

// connectPeers makes the streams match the membership.
func (t *transport) connectPeers() {
	for _, member := range t.node.membership.Members {
		if old := t.peers[member.ID]; member.ID != t.node.id && (old == nil || old.url != member.PeerURL) {
			t.startPeer(member.ID, member.PeerURL)
		}
	}
	for _, id := range t.node.membership.Removed {
		// Its next attempt to connect tells it that it was removed.
		if p := t.peers[id]; p != nil {
			p.close()
			if p.inbound != nil {
				_ = p.inbound.Close()
			}
			delete(t.peers, id)
		}
	}
}

func (t *transport) startPeer(id uint64, url string) *peer {
	ctx, cancel := context.WithCancel(t.node.ctx)
	p := &peer{id: id, url: url, close: cancel, redial: make(chan struct{}, 1), outbox: newQueue()}
	if old := t.peers[id]; old != nil {
		old.close()
		p.hello, p.heard, p.inbound = old.hello, old.heard, old.inbound
	}
	t.peers[id] = p
	t.node.workers.Go(func() { t.keepStream(ctx, p) })
	return p
}

// reachable tells whether messages now pass both ways between this member and another.
func (t *transport) reachable(id uint64) bool {
	p := t.peers[id]
	return id == t.node.id || p != nil && p.connected && time.Since(p.heard) < t.node.config.ElectionTimeout
}

// send queues a message, or drops it: raft sends again what matters.
func (t *transport) send(m *raftpb.Message) {
	p := t.peers[m.GetTo()]
	if p == nil {
		return
	}
	if !p.connected {
		t.reportLoss(p.id)
	} else if p.outbox.push(m) > maxQueuedMessages {
		p.outbox.take()
		t.reportLoss(p.id)
	}
}

func (t *transport) reportLoss(id uint64) {
	t.node.raft.ReportUnreachable(id)
	t.node.raft.ReportSnapshot(id, raft.SnapshotFailure)
}

func (t *transport) keepStream(ctx context.Context, p *peer) {
	logger := t.node.config.Logger.WithField("peer", p.url)
	pauses := clock.Backoff(minRedialDelay, maxRedialDelay)
	var reported string
	for {
		stream, err := t.dial(ctx, p)
		if err == nil {
			logger.Info("connected to the peer")
			pauses.Reset()
			reported = ""
			err = t.writeStream(ctx, p, stream)
		}
		if ctx.Err() != nil {
			return
		}
		if refusal, refused := errors.AsType[*peerRefusal](err); refused && refusal.status == http.StatusGone {
			t.node.stop(ErrRemoved)
		} else if refused && refusal.status == http.StatusConflict {
			t.node.stop(&LostDataError{Name: t.node.config.Identity.Name})
		} else if err.Error() != reported {
			reported = err.Error()
			logger.WithError(err).Warn("cannot reach the peer")
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-p.redial:
		case <-ctx.Done():
			return
		}
	}
}

func (t *transport) dial(ctx context.Context, p *peer) (io.ReadWriteCloser, error) {
	greeting := t.node.ownHello()
	membership := t.node.Status().Membership
	member, _ := membership.ByID(p.id)
	greeting.ToID, greeting.ToDisk, greeting.InUse = p.id, member.Disk, membership.InUse()
	header := http.Header{}
	greeting.write(header)
	offerCompression(header, t.node.config.Compress)

	// An upgraded connection outlives the request's context.
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	response, err := t.client.send(ctx, http.MethodGet, p.url+streamPath, header, nil, http.StatusSwitchingProtocols)
	if err != nil {
		return nil, err
	}
	stream, ok := response.Body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(errors.New("the peer URL is not a member's"), response.Body.Close())
	}
	if response.Header.Get(compressHeader) == zstdName {
		return compress(stream), nil
	}
	return stream, nil
}

// writeStream writes the outbox to the stream until either fails.
func (t *transport) writeStream(ctx context.Context, p *peer, stream io.ReadWriteCloser) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	go t.watchPongs(stream, fail)

	t.setConnected(p, true)
	defer t.setConnected(p, false)
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var buffer []byte
	sent := marks{}
	// The marks go first, so that an older copy of a member stops before it is asked for its vote.
	err := t.writePing(stream, sent)
	for err == nil {
		select {
		case <-p.outbox.ready:
			buffer, err = t.writeMessages(stream, buffer, p.outbox.take())
		case <-ping.C:
			err = t.writePing(stream, sent)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	fail(err)
	return context.Cause(ctx)
}

func (t *transport) writePing(stream io.Writer, sent marks) error {
	frame, err := t.node.witness.pingFrame(sent)
	if err == nil {
		_, err = stream.Write(frame)
	}
	return err
}

// watchPongs notices a stream that takes bytes and delivers none.
func (t *transport) watchPongs(stream io.Reader, fail context.CancelCauseFunc) {
	silence := time.AfterFunc(t.streamTimeout(), func() { fail(fmt.Errorf("no answer for %s", t.streamTimeout())) })
	defer silence.Stop()
	pongs := make([]byte, 64)
	for {
		if _, err := stream.Read(pongs); err != nil {
			fail(err)
			return
		}
		silence.Reset(t.streamTimeout())
	}
}

func (t *transport) setConnected(p *peer, connected bool) {
	_ = t.node.step(func() error {
		p.connected = connected
		p.outbox.take()
		t.reportLoss(p.id)
		return nil
	})
}

func (t *transport) writeMessages(stream io.Writer, buffer []byte, messages []*raftpb.Message) (_ []byte, err error) {
	for i, m := range messages {
		if buffer, err = appendFrame(buffer, m); err != nil {
			return nil, err
		}
		if len(buffer) >= writeBatchBytes || i == len(messages)-1 {
			if _, err := stream.Write(buffer); err != nil {
				return nil, err
			}
			buffer = buffer[:0]
		}
		if m.GetType() == raftpb.MsgSnap {
			// Raft now probes, and sends the snapshot again if it did not arrive.
			_ = t.node.step(func() error {
				t.node.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
				return nil
			})
		}
		messages[i] = nil
	}
	return buffer, nil
}
