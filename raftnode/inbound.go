package raftnode

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"binraft/internal/clock"

	"go.etcd.io/raft/v3/raftpb"
)

const readBufferBytes = 32 << 10

// Handler serves the peer port: Raft's streams, and the caller's own routes. The caller checks the token.
func (n *Node) Handler(routes map[string]http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+streamPath, n.transport.serveStream)
	mux.HandleFunc("GET "+bulkPath, n.transport.serveStream)
	mux.HandleFunc("GET "+entriesPath, n.serveEntries)
	mux.HandleFunc("GET "+membershipPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(n.Status().Membership)
	})
	for path, handler := range routes {
		mux.HandleFunc("GET "+path, handler)
		mux.HandleFunc("POST "+path, handler)
	}
	return mux
}

func (t *transport) serveStream(w http.ResponseWriter, r *http.Request) {
	from, err := readHello(r.Header)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if refusal := t.admit(from); refusal != nil {
		http.Error(w, refusal.reason, refusal.status)
		return
	}
	compressed := agreeToCompression(r.Header, t.node.config.Compress)
	if compressed {
		w.Header().Set(compressHeader, zstdName)
	}
	conn, err := AcceptUpgrade(w, streamProtocol)
	if err != nil {
		return
	}
	var stream io.Reader = &pongingReader{conn: conn, timeout: t.streamTimeout()}
	if compressed {
		stream = expand(bufio.NewReaderSize(stream, readBufferBytes))
	}
	t.serve(from, bufio.NewReaderSize(stream, readBufferBytes), conn, r.URL.Path == bulkPath)
}

// serve reads an admitted stream to its end, and closes it.
func (t *transport) serve(from hello, stream io.Reader, conn io.Closer, isBulk bool) {
	defer conn.Close()
	defer context.AfterFunc(t.node.ctx, func() { _ = conn.Close() })()
	register := t.register
	if isBulk {
		register = t.registerBulk
	}
	if t.node.step(func() error { return register(from, conn) }) != nil {
		return
	}
	if err := t.receive(from.ID, stream, conn); errors.Is(err, errMalformed) {
		t.node.config.Logger.WithError(err).Warnf("closed the stream from %s", from.Name)
	}
	if t.unregister(from.ID, conn) {
		t.node.streamEnded(from.ID)
	}
}

// registerBulk ties a bulk stream to the stream of the same run, with which it ends.
func (t *transport) registerBulk(from hello, conn io.Closer) error {
	p := t.peers[from.ID]
	if p == nil || p.inbound == nil || p.hello.mark(0, 0) != from.mark(0, 0) {
		return errors.New("a bulk stream without its lane")
	}
	if p.bulk != nil {
		_ = p.bulk.Close()
	}
	p.bulk = conn
	return nil
}

func (t *transport) admit(from hello) *peerRefusal {
	self, membership := t.node.ownHello(), t.node.Status().Membership
	sender, _ := membership.ByID(from.ID)
	switch {
	case slices.Contains(membership.Removed, from.ID): // also one that a recovery left in the former cluster
		return &peerRefusal{http.StatusGone, ErrRemoved.Error()}
	case from.ClusterID != self.ClusterID:
		return &peerRefusal{http.StatusPreconditionFailed, fmt.Sprintf(
			"%s belongs to cluster %x, not %x; founders need the same --initial-cluster, and later members --join", self.Name, self.ClusterID, from.ClusterID)}
	case sender.Disk != "" && sender.Disk != from.Disk, t.node.witness.runsOnOlderCopy(from):
		return &peerRefusal{http.StatusConflict, (&LostDataError{Name: from.Name}).Error()}
	case from.ToID != self.ID:
		return &peerRefusal{http.StatusMisdirectedRequest, fmt.Sprintf("this URL is that of %s (%x), not of member %x", self.Name, self.ID, from.ToID)}
	case from.ToDisk != "" && from.ToDisk != self.Disk:
		lost := &LostDataError{Name: self.Name}
		t.node.stop(lost)
		return &peerRefusal{http.StatusServiceUnavailable, lost.Error()}
	case from.KnownVersion < membership.InUse():
		return &peerRefusal{http.StatusUpgradeRequired, (&OutdatedError{from.Name, from.KnownVersion, membership.InUse()}).Error()}
	case self.KnownVersion < from.InUse:
		outdated := &OutdatedError{self.Name, self.KnownVersion, from.InUse}
		t.node.stop(outdated)
		return &peerRefusal{http.StatusServiceUnavailable, outdated.Error()}
	}
	return nil
}

func (t *transport) register(from hello, conn io.Closer) error {
	p := t.peers[from.ID]
	if p == nil {
		// It joined in a part of the log that this member has yet to get, perhaps from it.
		if len(t.peers) >= 2*maxMembers {
			return errors.New("too many peers")
		}
		p = t.startPeer(from.ID, from.PeerURL)
	} else if !p.connected && p.url != from.PeerURL && from.PeerURL != p.hello.PeerURL {
		// It has moved to another URL, in a part of the log that this member has yet to get.
		p = t.startPeer(from.ID, from.PeerURL)
	}
	p.closeInbound()
	p.hello, p.inbound = from, conn
	t.node.witness.note(from.mark(0, 0))
	wake(p.redial)
	t.node.announce()
	return nil
}

// unregister tells whether conn was still the peer's stream.
func (t *transport) unregister(id uint64, conn io.Closer) bool {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	p := t.peers[id]
	if p == nil || p.inbound != conn {
		return false
	}
	p.closeInbound()
	p.inbound = nil
	return true
}

func (t *transport) receive(from uint64, reader io.Reader, conn io.Closer) error {
	var length [4]byte
	for {
		if _, err := io.ReadFull(reader, length[:]); err != nil {
			return err
		}
		size := binary.LittleEndian.Uint32(length[:])
		isMarks := size&marksFrameBit != 0
		if size &^= marksFrameBit; size == 0 {
			continue
		}
		if size > maxFrameBytes {
			return fmt.Errorf("%w: a frame of %d bytes, over the limit of %d", errMalformed, size, maxFrameBytes)
		}
		body := make([]byte, size)
		if _, err := io.ReadFull(reader, body); err != nil {
			return err
		}
		var err error
		if isMarks {
			err = t.node.witness.acceptMarks(body)
		} else if err = t.acceptMessage(from, body, conn); err == nil {
			err = t.awaitRoom(len(body))
		}
		if err != nil {
			return err
		}
	}
}

// awaitRoom holds the stream up after a message, while the group has used up its part of the budget.
// It does not outwait a disk that hangs, behind which the leader's heartbeats would be lost.
func (t *transport) awaitRoom(bytes int) error {
	n := t.node
	err := n.share.pace(n.ctx, bytes, pingInterval)
	for share := n.share.queueBytes(); err == nil && share < maxInflightBytes && n.writer.appends.bytes.Load() > int64(share) && n.writer.stalledFor() < pingInterval; {
		err = clock.Sleep(n.ctx, time.Millisecond)
	}
	return err
}

func (t *transport) acceptMessage(from uint64, body []byte, conn io.Closer) error {
	m, err := decodeMessage(body, from, t.node.id)
	if err != nil {
		return err
	}
	return t.node.step(func() error {
		// What is left in the bulk stream of a dead leader must not make it the leader again.
		if p := t.peers[from]; p != nil && conn != p.inbound && conn != p.bulk {
			return net.ErrClosed
		}
		return t.node.accept(m)
	})
}

func (n *Node) accept(m *raftpb.Message) error {
	p := n.transport.peers[m.GetFrom()]
	if p == nil || n.diskFull != nil {
		return nil
	}
	p.heard = time.Now()
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		// A leader's heartbeat names no index beyond what this member has acknowledged.
		if m.GetTerm() >= n.term && m.GetCommit() > n.lastIndex {
			lost := &LostDataError{Name: n.config.Identity.Name}
			n.stop(lost)
			return lost
		}
	case raftpb.MsgSnap:
		if err := n.admitSnapshot(m); err != nil {
			return fmt.Errorf("%w: %w", errMalformed, err)
		}
	case raftpb.MsgAppResp:
		n.storage.stepAck(m)
		if !m.GetReject() && m.GetTerm() == n.leading {
			n.witness.note(p.hello.mark(m.GetTerm(), min(m.GetIndex(), n.raft.BasicStatus().GetCommit())))
		}
		return nil
	case raftpb.MsgVote:
		n.lastVote = p.heard
	default:
	}
	if m.GetFrom() == n.leader && p.connected {
		n.contact = p.heard
	}
	_ = n.raft.Step(m) // fails only for a response from a member that raft does not know
	return nil
}

// pongingReader answers arriving bytes with one of its own now and then, and gives up on silence.
type pongingReader struct {
	conn     net.Conn
	timeout  time.Duration
	answered time.Time
}

func (r *pongingReader) Read(p []byte) (int, error) {
	if now := time.Now(); now.Sub(r.answered) > pingInterval {
		r.answered = now
		if err := r.conn.SetDeadline(now.Add(r.timeout)); err != nil {
			return 0, err
		}
		if _, err := r.conn.Write([]byte{0}); err != nil {
			return 0, err
		}
	}
	return r.conn.Read(p)
}
