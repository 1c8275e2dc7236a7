package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"binraft/internal/clock"
)

// Direction is one way through a Link.
type Direction int

// The server is the end that was dialled.
const (
	ToServer Direction = iota
	ToClient
)

// Link is a network path with faults, which apply to all its connections,
// present and future. The zero value is a healthy link. It is safe for
// concurrent use.
type Link struct {
	mu       sync.Mutex
	cut      bool
	faults   [2]faults
	passed   [2]int64
	accepted int
	open     map[context.Context]context.CancelFunc
	changed  sync.Cond // on mu, from the first connection; held bytes wait for it
}

// faults are those of one direction.
type faults struct {
	delay          time.Duration
	bytesPerSecond int
	limited        bool
	allowance      int64         // with limited, the bytes that may yet pass
	spent          chan struct{} // closed when allowance reaches 0
	dropWhenSpent  bool
}

// Cut closes every connection, and each new one until Heal.
func (l *Link) Cut() {
	l.change(func() {
		l.cut = true
		l.dropLocked()
	})
}

// Drop closes every connection, and lets new ones through.
func (l *Link) Drop() { l.change(l.dropLocked) }

// Heal removes every fault. Bytes that were held arrive, as TCP resends them.
func (l *Link) Heal() {
	l.change(func() { l.cut, l.faults = false, [2]faults{} })
}

// Blackhole holds all that flows one way, even a close, and tells neither end.
func (l *Link) Blackhole(dir Direction) { l.limit(dir, 0, false) }

// BlackholeAfter lets n more bytes pass, then holds the rest and closes the
// channel that it returns.
func (l *Link) BlackholeAfter(dir Direction, n int64) <-chan struct{} { return l.limit(dir, n, false) }

// CutAfter lets n more bytes pass, n > 0, then drops every connection and
// closes the channel that it returns. New connections work.
func (l *Link) CutAfter(dir Direction, n int64) <-chan struct{} { return l.limit(dir, n, true) }

// Delay adds latency one way to what is sent from now on, and does not limit the speed.
func (l *Link) Delay(dir Direction, delay time.Duration) {
	l.change(func() { l.faults[dir].delay = delay })
}

// Throttle limits each connection's speed one way.
func (l *Link) Throttle(dir Direction, bytesPerSecond int) {
	l.change(func() { l.faults[dir].bytesPerSecond = bytesPerSecond })
}

// Passed returns how many bytes have passed one way.
func (l *Link) Passed(dir Direction) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.passed[dir]
}

// Accepted returns how many connections the link has taken on.
func (l *Link) Accepted() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accepted
}

func (l *Link) limit(dir Direction, n int64, drop bool) <-chan struct{} {
	spent := make(chan struct{})
	if n == 0 {
		close(spent)
	}
	l.change(func() {
		f := &l.faults[dir]
		f.limited, f.allowance, f.spent, f.dropWhenSpent = true, n, spent, drop
	})
	return spent
}

func (l *Link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	l.changed.Broadcast()
}

func (l *Link) dropLocked() {
	for _, cancel := range l.open {
		cancel()
	}
}

// carry joins client, whose bytes are read from fromClient, to the server at
// addr until either closes or ctx ends.
func (l *Link) carry(ctx context.Context, client net.Conn, fromClient io.Reader, addr string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.change(func() {
		if l.cut {
			cancel()
			return
		}
		if l.open == nil {
			l.open = map[context.Context]context.CancelFunc{}
			l.changed.L = &l.mu
		}
		l.open[ctx] = cancel
		l.accepted++
	})
	defer l.change(func() { delete(l.open, ctx) })

	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { defer cancel(); l.pump(ctx, ToServer, fromClient, server) }()
	go func() { defer cancel(); l.pump(ctx, ToClient, server, client) }()
	<-ctx.Done()
}

// chunk is the bytes of one read. An empty one is the end of the stream.
type chunk struct {
	data []byte
	due  time.Time
}

// pump forwards one direction.
func (l *Link) pump(ctx context.Context, dir Direction, from io.Reader, to io.Writer) {
	sent, arrived := make(chan chunk), make(chan chunk, 64)
	go l.readChunks(ctx, dir, from, sent)
	go delayChunks(ctx, sent, arrived)
	for c := range arrived {
		for {
			n, f := l.admit(ctx, dir, len(c.data))
			if n == 0 {
				return
			}
			if f.bytesPerSecond > 0 && clock.Sleep(ctx, time.Duration(n)*time.Second/time.Duration(f.bytesPerSecond)) != nil {
				return
			}
			_, err := to.Write(c.data[:n])
			if f.limited && f.allowance == 0 {
				l.limitReached(dir, f)
			}
			if err != nil {
				return
			}
			if c.data = c.data[n:]; len(c.data) == 0 {
				break
			}
		}
	}
}

func (l *Link) readChunks(ctx context.Context, dir Direction, from io.Reader, chunks chan<- chunk) {
	buffer := make([]byte, 32<<10)
	for {
		n, _ := io.ReadAtLeast(from, buffer, 1) // any error ends the stream
		l.mu.Lock()
		due := time.Now().Add(l.faults[dir].delay)
		l.mu.Unlock()
		select {
		case chunks <- chunk{data: append([]byte(nil), buffer[:n]...), due: due}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

// delayChunks passes each chunk on when it is due. Any amount may be on its
// way; the sender is held back only while a chunk that is due cannot be passed on.
func delayChunks(ctx context.Context, sent <-chan chunk, arrived chan<- chunk) {
	defer close(arrived)
	var travelling []chunk
	timer := time.NewTimer(0)
	for {
		var first chunk
		var out chan<- chunk
		in := sent
		if len(travelling) > 0 {
			first = travelling[0]
			if wait := time.Until(first.due); wait > 0 {
				timer.Reset(wait)
			} else {
				in, out = nil, arrived
			}
		}
		select {
		case c := <-in:
			travelling = append(travelling, c)
		case out <- first:
			travelling[0], travelling = chunk{}, travelling[1:]
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

// admit waits until the direction is open, and returns how many of size bytes
// may pass, none if ctx has ended, and the faults after they have.
func (l *Link) admit(ctx context.Context, dir Direction, size int) (int, faults) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &l.faults[dir]
	for ctx.Err() == nil && f.limited && f.allowance <= 0 {
		l.changed.Wait() // the end of ctx wakes it too, as carry then changes the link
	}
	if ctx.Err() != nil {
		return 0, faults{}
	}
	if f.limited {
		size = int(min(int64(size), f.allowance))
		f.allowance -= int64(size)
	}
	l.passed[dir] += int64(size)
	return size, *f
}

func (l *Link) limitReached(dir Direction, f faults) {
	if f.dropWhenSpent {
		l.change(func() {
			l.dropLocked()
			l.faults[dir].limited = false
		})
	}
	close(f.spent)
}
