package raftnode

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
)

// maxLaneBacklog is what a lane may hold unread. A group that is so far behind loses its lane, and holds up no other.
const maxLaneBacklog = 1 << 20

var errLaneClosed = errors.New("the lane was closed")

// lane is one group's stream on a link. The dialler writes to it, and the other member reads.
type lane struct {
	link *link
	id   uint32
	life context.Context
	end  context.CancelCauseFunc
	// arrived signals unread bytes, or to the dialler that the lane is accepted.
	arrived chan struct{}

	mu     sync.Mutex
	unread bytes.Buffer
}

func (l *lane) Write(p []byte) (int, error) {
	if l.life.Err() != nil {
		return 0, context.Cause(l.life)
	}
	l.link.send(dataFrame, l.id, p)
	return len(p), nil
}

func (l *lane) Read(p []byte) (int, error) {
	for {
		l.mu.Lock()
		n, _ := l.unread.Read(p)
		l.mu.Unlock()
		if n > 0 {
			return n, nil
		}
		select {
		case <-l.arrived:
		case <-l.life.Done():
			return 0, context.Cause(l.life)
		}
	}
}

// Close never blocks.
func (l *lane) Close() error {
	l.refuse(nil)
	return nil
}

// refuse closes the lane, and tells the other end why, unless refusal is nil.
func (l *lane) refuse(refusal *peerRefusal) {
	var reason []byte
	if refusal != nil {
		reason = append(binary.LittleEndian.AppendUint16(nil, uint16(refusal.status)), refusal.reason...)
	}
	if l.link.remove(l.id, errLaneClosed) {
		l.link.send(closeFrame, l.id, reason)
	}
}

func (l *lane) deliver(data []byte) {
	l.mu.Lock()
	l.unread.Write(data)
	full := l.unread.Len() > maxLaneBacklog
	l.mu.Unlock()
	if wake(l.arrived); full {
		l.refuse(nil)
	}
}

// closeCause reads what refuse has sent.
func closeCause(reason []byte) error {
	if len(reason) < 2 {
		return errLaneClosed
	}
	return &peerRefusal{status: int(binary.LittleEndian.Uint16(reason)), reason: string(reason[2:])}
}
