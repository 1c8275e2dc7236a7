package raftnode

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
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
	bulk      io.Closer // its bulk stream beside that, or nil
}

func (p *peer) closeInbound() {
	for _, stream := range []io.Closer{p.inbound, p.bulk} {
		if stream != nil {
			_ = stream.Close()
		}
	}
	p.bulk = nil
}

// streamTimeout is the silence after which either end gives a stream up.
func streamTimeout(election time.Duration) time.Duration { return max(3*election, 8*pingInterval) }

func (t *transport) streamTimeout() time.Duration {
	return streamTimeout(t.node.config.ElectionTimeout)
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
			p.closeInbound()
			delete(t.peers, id)
		}
	}
}

func (t *transport) startPeer(id uint64, url string) *peer {
	ctx, cancel := context.WithCancel(t.node.ctx)
	p := &peer{id: id, url: url, close: cancel, redial: make(chan struct{}, 1), outbox: newQueue()}
	if old := t.peers[id]; old != nil {
		old.close()
		p.hello, p.heard, p.inbound, p.bulk = old.hello, old.heard, old.inbound, old.bulk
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
	if t.node.share.moved = t.node.share.moved || len(m.Entries) > 0; !p.connected {
		t.reportLoss(p.id)
	} else if p.outbox.push(m) > maxQueuedMessages || t.overdrawn(p) {
		p.outbox.take()
		t.reportLoss(p.id)
	}
}

// overdrawn tells an outbox that has grown far past the group's share of memory. Raft then reads its entries from the disk again.
func (t *transport) overdrawn(p *peer) bool {
	share := t.node.share.queueBytes()
	return share < maxInflightBytes && p.outbox.bytes.Load() > int64(2*share+maxMessageBytes)
}

func (t *transport) reportLoss(id uint64) {
	t.node.raft.ReportUnreachable(id)
	t.node.raft.ReportSnapshot(id, raft.SnapshotFailure)
}

func (t *transport) keepStream(ctx context.Context, p *peer) {
	logger := t.node.config.Logger.WithField("peer", p.url)
	pauses := clock.Backoff(minRedialDelay, maxRedialDelay)
	var reported string
	// For the groups that share a link, the cluster's own group says all that.
	connected, failed := logrus.InfoLevel, logrus.WarnLevel
	if t.node.config.Links != nil {
		connected, failed = logrus.DebugLevel, logrus.DebugLevel
	}
	for {
		stream, err := t.dial(ctx, p)
		if err == nil {
			logger.Log(connected, "connected to the peer")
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
			logger.WithError(err).Log(failed, "cannot reach the peer")
		}
		select {
		case <-time.After(clock.UntilBeat(pauses.NextBackOff())):
		case <-p.redial:
		case <-ctx.Done():
			return
		}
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

func (t *transport) greeting(p *peer) hello {
	greeting := t.node.ownHello()
	membership := t.node.Status().Membership
	member, _ := membership.ByID(p.id)
	greeting.ToID, greeting.ToDisk, greeting.InUse = p.id, member.Disk, membership.InUse()
	return greeting
}

// dial opens a lane of the link to the peer, or else a connection.
func (t *transport) dial(ctx context.Context, p *peer) (io.ReadWriteCloser, error) {
	if links := t.node.config.Links; links != nil {
		return links.open(ctx, p.url, laneRequest{Group: t.client.group, Hello: t.greeting(p)})
	}
	return t.connect(ctx, p, streamPath)
}

func (t *transport) connect(ctx context.Context, p *peer, path string) (io.ReadWriteCloser, error) {
	header := http.Header{}
	t.greeting(p).write(header)
	offerCompression(header, t.node.config.Compress)
	stream, answer, err := t.client.Upgrade(ctx, t.node.config.Identity.Name, p.url+path, streamProtocol, header)
	if answer.Get(compressHeader) == zstdName {
		return compress(stream), nil
	}
	return stream, err
}
