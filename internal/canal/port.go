// Package canal is the port for programs that were written for Alibaba Canal's client. A destination is a
// subscription, and a connection is a consumer: the member that has it holds the lease, and makes each call on the leader.
//
// The client has no way to learn that its batches are gone, as acknowledgements and rollbacks get no reply. So this
// member remembers which it holds, names the latest in each get, and forgets them after any failure. The next
// get then starts at the first entry that is not acknowledged, on whichever leader and process there is by then.
package canal

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/jobs/subscription"
)

// acceptPause follows a failure to accept, as for lack of descriptors.
const acceptPause = 100 * time.Millisecond

// Access knows the cluster's tokens. It is an access.Tokens.
type Access interface {
	IdentifyScramble(user string, seed, scramble []byte) (types.Caller, error)
	Vouched(ctx context.Context, voucher string) (types.Caller, error)
	Current() error
}

// Audit is the member's audit trail.
type Audit interface {
	Record(types.AuditRecord)
	Refuse(types.AuditRecord) (delay time.Duration, recorded bool)
}

// Config describes the port.
type Config struct {
	Access Access
	Audit  Audit
	// Call is fleet.Fleet.CallCanal.
	Call func(ctx context.Context, channel string, call subscription.CanalCall, reply func(size int64, batch io.Reader) error) error
	// MaxConnections is how many clients may be logged in. As many again may be about to.
	MaxConnections int
	Logger         logrus.FieldLogger
}

type port struct {
	Config
	loggedIn *semaphore.Weighted

	mu sync.Mutex
	// arriving has the sessions that have yet to log in, the oldest first.
	arriving []*session
}

// Serve serves the listener until ctx ends or stop is called. Stop waits until the clients' subscriptions are free.
func Serve(ctx context.Context, listener net.Listener, config Config) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	p := &port{Config: config, loggedIn: semaphore.NewWeighted(int64(config.MaxConnections))}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err == nil {
				s := newSession(ctx, p, conn)
				p.arrive(s)
				running.Go(func() { p.serve(s) })
			} else if errors.Is(err, net.ErrClosed) || clock.Sleep(ctx, acceptPause) != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (p *port) serve(s *session) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.WithField("stack", string(debug.Stack())).Errorf("panic in a connection to the Canal port: %v", cause)
		}
	}()
	defer p.arrived(s)
	s.run()
}

// arrive makes room by closing the oldest connection of the host that has the most. A plain limit would let
// clients without a token shut everyone out.
func (p *port) arrive(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.arriving) >= p.MaxConnections {
		counts, most := map[netip.Addr]int{}, 0
		for _, other := range p.arriving {
			counts[other.from.Addr()]++
			most = max(most, counts[other.from.Addr()])
		}
		oldest := slices.IndexFunc(p.arriving, func(other *session) bool { return counts[other.from.Addr()] == most })
		p.arriving[oldest].drop()
		p.arriving = slices.Delete(p.arriving, oldest, oldest+1)
	}
	p.arriving = append(p.arriving, s)
}

func (p *port) arrived(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arriving = slices.DeleteFunc(p.arriving, func(other *session) bool { return other == s })
}
