package raftnode

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A link is one connection that carries the streams of many groups from one member to another, each in a lane.
// A frame is a kind, the lane's number and a length, both of 32 bits, and that many bytes.
const (
	// openFrame has a laneRequest as JSON, and is answered by an acceptFrame or a closeFrame.
	openFrame = iota + 1
	acceptFrame
	dataFrame
	// closeFrame may have an HTTP status of 16 bits, and a reason.
	closeFrame
	pingFrame

	linkHeaderBytes = 9
	// maxLinkFrame is far above what a group sends before it opens a bulk stream.
	maxLinkFrame = 4 << 20
	maxLanes     = 1 << 14
	// maxLinkBacklog is what may wait for a link's socket.
	maxLinkBacklog = 64 << 20
)

type laneRequest struct {
	Group string `json:"group"`
	Hello hello  `json:"hello"`
}

type link struct {
	life context.Context
	end  context.CancelCauseFunc
	// due wakes the writer.
	due chan struct{}

	mu       sync.Mutex
	unsent   []byte
	lanes    map[uint32]*lane
	lastLane uint32
}

func newLink(ctx context.Context) *link {
	l := &link{due: make(chan struct{}, 1), lanes: map[uint32]*lane{}}
	l.life, l.end = context.WithCancelCause(ctx)
	return l
}

// send queues a frame. All that is queued while the writer is busy leaves in one write.
func (l *link) send(kind byte, id uint32, data []byte) {
	l.mu.Lock()
	l.unsent = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(append(l.unsent, kind), id), uint32(len(data)))
	l.unsent = append(l.unsent, data...)
	stuck := len(l.unsent) > maxLinkBacklog
	l.mu.Unlock()
	if wake(l.due); stuck {
		l.end(errors.New("the link takes no more"))
	}
}

// add takes 0 for a new number. It returns nil if there is no room, or the number is taken.
func (l *link) add(id uint32) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id == 0 {
		l.lastLane++
		id = l.lastLane
	}
	if len(l.lanes) >= maxLanes || l.lanes[id] != nil {
		return nil
	}
	added := &lane{link: l, id: id, arrived: make(chan struct{}, 1)}
	added.life, added.end = context.WithCancelCause(l.life)
	l.lanes[id] = added
	return added
}

func (l *link) lane(id uint32) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lanes[id]
}

// remove ends a lane, and tells whether it was open.
func (l *link) remove(id uint32, cause error) bool {
	l.mu.Lock()
	removed := l.lanes[id]
	delete(l.lanes, id)
	l.mu.Unlock()
	if removed != nil {
		removed.end(cause)
	}
	return removed != nil
}

// run carries the link until it fails, or the other end is silent for the timeout. accept serves a lane that the other end opens.
func (l *link) run(conn io.ReadWriteCloser, timeout time.Duration, accept func(*lane, laneRequest)) {
	context.AfterFunc(l.life, func() { _ = conn.Close() })
	go func() { l.end(l.write(conn)) }()
	silence := time.AfterFunc(timeout, func() { l.end(fmt.Errorf("no answer for %s", timeout)) })
	defer silence.Stop()
	l.end(l.read(conn, accept, func() { silence.Reset(timeout) }))
}

func (l *link) write(conn io.Writer) error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var spare []byte
	for {
		select {
		case <-l.due:
		case <-ping.C:
			l.send(pingFrame, 0, nil)
		case <-l.life.Done():
			return nil
		}
		runtime.Gosched() // the other groups that are awake may have something to add
		l.mu.Lock()
		frames := l.unsent
		l.unsent = spare[:0]
		l.mu.Unlock()
		if spare = frames; len(frames) == 0 {
			continue
		} else if _, err := conn.Write(frames); err != nil {
			return err
		}
	}
}

func (l *link) read(conn io.Reader, accept func(*lane, laneRequest), pinged func()) error {
	reader := bufio.NewReaderSize(conn, readBufferBytes)
	var header [linkHeaderBytes]byte
	var data []byte
	for {
		if _, err := io.ReadFull(reader, header[:]); err != nil {
			return err
		}
		id, size := binary.LittleEndian.Uint32(header[1:]), int(binary.LittleEndian.Uint32(header[5:]))
		if size > maxLinkFrame {
			return fmt.Errorf("%w: a frame of %d bytes on a link", errMalformed, size)
		}
		data = slices.Grow(data[:0], size)[:size]
		if _, err := io.ReadFull(reader, data); err != nil {
			return err
		}
		switch header[0] {
		case pingFrame:
			pinged()
		case acceptFrame, dataFrame:
			if to := l.lane(id); to != nil {
				to.deliver(data)
			}
		case closeFrame:
			l.remove(id, closeCause(data))
		case openFrame:
			var request laneRequest
			opened := l.add(id)
			if accept == nil || opened == nil || json.Unmarshal(data, &request) != nil {
				return fmt.Errorf("%w: a lane cannot be opened", errMalformed)
			}
			go accept(opened, request)
		default:
			return fmt.Errorf("%w: a frame of kind %d on a link", errMalformed, header[0])
		}
	}
}
