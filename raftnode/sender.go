package raftnode

import (
	"context"
	"fmt"
	"io"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	// A group that sends more than laneBytes within busyTime gets a bulk stream, and gives that up after bulkLinger without.
	laneBytes  = 64 << 10
	bulkLinger = 10 * time.Second
)

// sender writes a peer's outbox to the stream that this member has dialled. On a link it opens a bulk stream,
// a connection of the group's own, while there is much to send, so that no other group's messages wait behind that.
type sender struct {
	*transport
	peer *peer
	ctx  context.Context
	fail context.CancelCauseFunc
	// out is main, or the bulk stream while closeBulk is set.
	main, out io.Writer
	closeBulk func()
	buffer    []byte
	// ping runs while out is a connection. A lane needs none, as its link has its own.
	ping *time.Ticker
	// sent has the marks that the peer has got, as of the witness's count of changes at pinged.
	sent    marks
	changes uint64
	pinged  time.Time
	// recent counts the bytes since counted. heavy is when they last passed laneBytes.
	recent         int
	counted, heavy time.Time
}

// writeStream writes the outbox to the stream until either fails.
func (t *transport) writeStream(ctx context.Context, p *peer, stream io.ReadWriteCloser) error {
	s := &sender{transport: t, peer: p, main: stream, out: stream, sent: marks{}, ping: time.NewTicker(pingInterval)}
	defer s.ping.Stop()
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	context.AfterFunc(s.ctx, func() { _ = stream.Close() })
	if shared, is := stream.(*lane); is {
		s.ping.Stop()
		context.AfterFunc(shared.life, func() { s.fail(context.Cause(shared.life)) })
	} else {
		go watchPongs(stream, t.streamTimeout(), s.fail)
	}

	t.setConnected(p, true)
	defer t.setConnected(p, false)
	// The marks go first, so that an older copy of a member stops before it is asked for its vote.
	err := s.writePing()
	for err == nil {
		select {
		case <-p.outbox.ready:
			err = s.writeOutbox()
		case <-s.ping.C:
			if s.closeBulk != nil && time.Since(s.heavy) > bulkLinger {
				s.closeBulk()
			}
			err = s.writePing()
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
	s.fail(err)
	return context.Cause(s.ctx)
}

func (s *sender) writePing() error {
	s.pinged, s.changes = time.Now(), s.node.witness.changes.Load()
	frame, err := s.node.witness.pingFrame(s.sent)
	if err == nil {
		_, err = s.out.Write(frame)
	}
	return err
}

func (s *sender) writeOutbox() error {
	bytes, messages := 0, s.peer.outbox.take()
	if s.node.config.Links == nil {
		return s.writeMessages(messages)
	}
	for _, m := range messages {
		bytes += sizeOf(m.Entries) + len(m.GetSnapshot().GetData())
	}
	now := time.Now()
	if now.Sub(s.counted) > busyTime {
		s.recent, s.counted = 0, now
	}
	if s.recent += bytes; s.recent > laneBytes {
		if s.heavy = now; s.closeBulk == nil {
			if err := s.openBulk(); err != nil {
				return err
			}
		}
	}
	if err := s.writeMessages(messages); err != nil || s.changes == s.node.witness.changes.Load() || now.Sub(s.pinged) < pingInterval {
		return err
	}
	return s.writePing()
}

func (s *sender) openBulk() error {
	stream, err := s.connect(s.ctx, s.peer, bulkPath)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	go watchPongs(stream, s.streamTimeout(), func(err error) {
		if ctx.Err() == nil {
			s.fail(err)
		}
	})
	s.ping.Reset(pingInterval)
	s.out, s.closeBulk = stream, func() {
		cancel()
		s.ping.Stop()
		s.out, s.closeBulk, s.buffer = s.main, nil, nil
	}
	return nil
}

func (s *sender) writeMessages(messages []*raftpb.Message) (err error) {
	for i, m := range messages {
		if s.buffer, err = appendFrame(s.buffer, m); err != nil {
			return err
		}
		if len(s.buffer) >= writeBatchBytes || i == len(messages)-1 {
			if _, err := s.out.Write(s.buffer); err != nil {
				return err
			}
			s.buffer = s.buffer[:0]
		}
		if m.GetType() == raftpb.MsgSnap {
			// Raft now probes, and sends the snapshot again if it did not arrive.
			_ = s.node.step(func() error {
				s.node.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
				return nil
			})
		}
		messages[i] = nil
	}
	return nil
}

// watchPongs notices a stream that takes bytes and delivers none.
func watchPongs(stream io.Reader, timeout time.Duration, fail context.CancelCauseFunc) {
	silence := time.AfterFunc(timeout, func() { fail(fmt.Errorf("no answer for %s", timeout)) })
	defer silence.Stop()
	pongs := make([]byte, 64)
	for {
		if _, err := stream.Read(pongs); err != nil {
			fail(err)
			return
		}
		silence.Reset(timeout)
	}
}
