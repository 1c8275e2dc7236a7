package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

const (
	roamers       = 4
	longestVisit  = 800 * time.Millisecond
	reconnectRest = 30 * time.Millisecond
	errPurged     = 1236
)

// bookmark is a place between two transactions, in both forms that a reader can resume from.
type bookmark struct {
	has gtid.Set
	at  promise.Position
}

// readers move from member to member, and record every dump.
type readers struct {
	members atomic.Pointer[[]*testbed.Member]
	stop    func()

	mu    sync.Mutex
	dumps []promise.Dump
}

func startReaders(t *testing.T, seed uint64, members []*testbed.Member) *readers {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	r := &readers{stop: func() { cancel(); running.Wait() }}
	r.visit(members)
	for i := range uint64(roamers) {
		running.Go(func() { r.roam(ctx, fmt.Sprint("reader ", i), rand.New(rand.NewPCG(seed, 200+i))) })
	}
	t.Cleanup(r.stop)
	return r
}

// visit sets the members that readers choose from.
func (r *readers) visit(members []*testbed.Member) { r.members.Store(new(slices.Clone(members))) }

func (r *readers) roam(ctx context.Context, name string, random *rand.Rand) {
	trail := []bookmark{{}}
	for ; ctx.Err() == nil; time.Sleep(reconnectRest) {
		if random.IntN(8) == 0 {
			trail = trail[:1+random.IntN(len(trail))] // go back, perhaps to what is purged
		}
		from, member := trail[len(trail)-1], pick(random, *r.members.Load()...)
		if random.IntN(2) == 0 {
			from.at = promise.Position{}
		}
		visit, leave := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(longestVisit))))
		dump := r.read(visit, name, member, from, false)
		if dump.Ending == promise.Refused {
			if oldest, err := oldestBookmark(visit, member); err == nil {
				trail = append(trail, oldest)
			}
		} else if reached, moved := lastBookmark(from.has, dump.Events); moved {
			trail = append(trail, reached)
		}
		leave()
	}
}

func oldestBookmark(ctx context.Context, member *testbed.Member) (bookmark, error) {
	files, err := member.API.BinlogFiles(ctx)
	if err != nil || len(files) == 0 {
		return bookmark{}, errors.Join(err, fmt.Errorf("%s lists no file", member))
	}
	has, err := gtid.Parse(files[0].PreviousGTIDSet)
	return bookmark{has: has, at: promise.Position{File: files[0].Name, Offset: 4}}, err
}

// lastBookmark returns the place after the last whole transaction in events, if there is one.
func lastBookmark(has gtid.Set, events []promise.Event) (reached bookmark, moved bool) {
	reached.has = has.Clone()
	var open gtid.GTID
	for _, e := range events {
		if e.Kind == promise.Begin {
			open = e.GTID
		} else if e.Kind == promise.Commit && !open.IsZero() {
			reached.has.Add(open)
			reached.at, moved = e.End, true
		}
	}
	return reached, moved
}

// read records one dump: by position if from has one, and else by GTID set. A
// final one ends with the log, and any other with ctx.
func (r *readers) read(ctx context.Context, name string, member *testbed.Member, from bookmark, final bool) promise.Dump {
	dump := promise.Dump{Reader: name, Member: member.Name, Has: from.has, From: from.at, Final: final}
	stream, err := testbed.DumpContext(ctx, member.MySQLAddr, testbed.DumpOptions{
		Has: from.has, File: from.at.File, Position: from.at.Offset, NonBlocking: final, Heartbeat: 50 * time.Millisecond,
	})
	if err == nil {
		dump.Events, err = receive(stream)
		dump.Ending, dump.Message = endingOf(err), err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dumps = append(r.dumps, dump)
	return dump
}

func receive(stream *testbed.Reader) (events []promise.Event, _ error) {
	for file := ""; ; {
		sent, err := stream.Next()
		if err != nil {
			return events, err
		}
		event, err := promise.Parse(sent.Raw, file)
		if err != nil {
			return events, err
		}
		if events = append(events, event); event.Kind == promise.Rotate {
			file = event.Next.File
		}
	}
}

func endingOf(err error) promise.Ending {
	_, network := errors.AsType[*net.OpError](err)
	switch code := testbed.ErrorCode(err); {
	case errors.Is(err, io.EOF):
		return promise.Finished
	case code == errPurged:
		return promise.Refused
	case code != 0 || network || errors.Is(err, io.ErrUnexpectedEOF):
		return promise.Broken
	}
	return promise.Garbled
}

// readToTheEnd reads a member that holds everything: from nothing, and in both
// ways from its oldest file and from the middle.
func (r *readers) readToTheEnd(ctx context.Context, member *testbed.Member) error {
	const name = "the last reader"
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	oldest, err := oldestBookmark(ctx, member)
	if err != nil {
		return err
	}
	events := r.read(ctx, name, member, oldest, true).Events
	middle, _ := lastBookmark(oldest.has, events[:len(events)/2])
	for _, from := range []bookmark{{}, {has: oldest.has}, middle, {has: middle.has}} {
		r.read(ctx, name, member, from, true)
	}
	return nil
}
