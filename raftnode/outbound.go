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
)

const (
	pingInterval = 250 * time.Millisecond
	// maxQueuedMessages bounds the small messages behind a stuck socket; raft bounds the large ones.
	maxQueuedMessages = 4 * maxInflightCount
	writeBatchBytes   = 256 << 10
	maxRedialDelay    = time.Second
)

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
func (n *Node) streamTimeout() time.Duration { return max(3*n.config.ElectionTimeout, 8*pingInterval) }

// connectPeers makes the streams match the membership.
func (n *Node) connectPeers() {
	for _, member := range n.membership.Members {
		if old := n.peers[member.ID]; member.ID != n.id && (old == nil || old.url != member.PeerURL) {
			n.startPeer(member.ID, member.PeerURL)
		}
	}
	for _, id := range n.membership.Removed {
		// Its next attempt to connect tells it that it was removed.
		if p := n.peers[id]; p != nil {
			p.close()
			if p.inbound != nil {
				_ = p.inbound.Close()
			}
			delete(n.peers, id)
		}
	}
}

func (n *Node) startPeer(id uint64, url string) *peer {
	ctx, cancel := context.WithCancel(n.ctx)
	p := &peer{id: id, url: url, close: cancel, redial: make(chan struct{}, 1), outbox: newQueue()}
	if old := n.peers[id]; old != nil {
		old.close()
		p.hello, p.heard, p.inbound = old.hello, old.heard, old.inbound
	}
	n.peers[id] = p
	n.workers.Go(func() { n.keepStream(ctx, p) })
	return p
}

// reachable tells whether messages now pass both ways between this member and another.
func (n *Node) reachable(id uint64) bool {
	p := n.peers[id]
	return id == n.id || p != nil && p.connected && time.Since(p.heard) < n.config.ElectionTimeout
}

// send queues a message, or drops it: raft sends again what matters.
func (n *Node) send(m *raftpb.Message) {
	p := n.peers[m.GetTo()]
	if p == nil {
		return
	}
	if !p.connected {
		n.reportLoss(p.id)
	} else if p.outbox.push(m) > maxQueuedMessages {
		p.outbox.take()
		n.reportLoss(p.id)
	}
}

func (n *Node) reportLoss(id uint64) {
	n.raft.ReportUnreachable(id)
	n.raft.ReportSnapshot(id, raft.SnapshotFailure)
}

func (n *Node) keepStream(ctx context.Context, p *peer) {
	logger := n.config.Logger.WithField("peer", p.url)
	var delay time.Duration
	var reported string
	for {
		stream, err := n.dial(ctx, p)
		if err == nil {
			logger.Info("connected to the peer")
			delay, reported = 0, ""
			err = n.feed(ctx, p, stream)
		}
		if ctx.Err() != nil {
			return
		}
		var refusal *peerRefusal
		if errors.As(err, &refusal) && refusal.status == http.StatusGone {
			n.stop(ErrRemoved)
		} else if refusal != nil && refusal.status == http.StatusConflict {
			n.stop(&LostDataError{Name: n.config.Identity.Name})
		} else if err.Error() != reported {
			reported = err.Error()
			logger.WithError(err).Warn("cannot reach the peer")
		}
		delay = min(2*delay+10*time.Millisecond, maxRedialDelay)
		select {
		case <-time.After(delay):
		case <-p.redial:
		case <-ctx.Done():
			return
		}
	}
}

func (n *Node) dial(ctx context.Context, p *peer) (io.ReadWriteCloser, error) {
	greeting := n.ownHello()
	membership := n.Status().Membership
	member, _ := membership.ByID(p.id)
	greeting.ToID, greeting.ToDisk, greeting.InUse = p.id, member.Disk, membership.InUse()
	header := http.Header{}
	greeting.write(header)
	offerCompression(header, n.config.Compress)

	// An upgraded connection outlives the request's context.
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	response, err := n.client.do(ctx, p.url+streamPath, header, http.StatusSwitchingProtocols)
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

// feed writes the outbox to the stream until either fails.
func (n *Node) feed(ctx context.Context, p *peer, stream io.ReadWriteCloser) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	go n.watchPongs(stream, fail)

	n.setConnected(p, true)
	defer n.setConnected(p, false)
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var buffer []byte
	sent := marks{}
	// The marks go first, so that an older copy of a member stops before it is asked for its vote.
	err := n.writePing(stream, sent)
	for err == nil {
		select {
		case <-p.outbox.ready:
			buffer, err = n.writeMessages(stream, buffer, p.outbox.take())
		case <-ping.C:
			err = n.writePing(stream, sent)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	fail(err)
	return context.Cause(ctx)
}

func (n *Node) writePing(stream io.Writer, sent marks) error {
	frame, err := n.pingFrame(sent)
	if err == nil {
		_, err = stream.Write(frame)
	}
	return err
}

// watchPongs notices a stream that takes bytes and delivers none.
func (n *Node) watchPongs(stream io.Reader, fail context.CancelCauseFunc) {
	silence := time.AfterFunc(n.streamTimeout(), func() { fail(fmt.Errorf("no answer for %s", n.streamTimeout())) })
	defer silence.Stop()
	pongs := make([]byte, 64)
	for {
		if _, err := stream.Read(pongs); err != nil {
			fail(err)
			return
		}
		silence.Reset(n.streamTimeout())
	}
}

func (n *Node) setConnected(p *peer, connected bool) {
	_ = n.step(func() error {
		p.connected = connected
		p.outbox.take()
		n.reportLoss(p.id)
		return nil
	})
}

func (n *Node) writeMessages(stream io.Writer, buffer []byte, messages []*raftpb.Message) (_ []byte, err error) {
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
			_ = n.step(func() error {
				n.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
				return nil
			})
		}
		messages[i] = nil
	}
	return buffer, nil
}
