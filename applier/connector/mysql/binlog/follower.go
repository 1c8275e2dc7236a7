package binlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// lagCheck is how long a member may lack what another has, and the time between two such checks.
const lagCheck = 3 * time.Second

// follower reads each group after a position once, from whichever member works.
type follower struct {
	rotation
	// have is the starting position, and every group that has arrived whole.
	have     gtid.Set
	serverID uint32
	uuid     uuid.UUID
	job      string

	dump *dump // nil between connections
	// connection ends with the dump, and its cause may be a lagging.
	connection context.Context
	disconnect context.CancelCauseFunc
	watching   sync.WaitGroup
}

// lagging is why a dump was ended in favour of the member at a position in the list.
type lagging struct {
	ahead int
	addr  string
}

func (l lagging) Error() string { return "it lags far behind " + l.addr }

func newFollower(config Config) *follower {
	// People give their servers low ids.
	const highIDs = 1 << 31
	return &follower{rotation: rotation{members: config.Members, log: config.Log, outage: config.Outage},
		have: config.From.Clone(), serverID: highIDs | rand.Uint32(), uuid: uuid.New(), job: config.Job}
}

// next fills g with the next group, however long that takes.
func (f *follower) next(ctx context.Context, g *group) error {
	if len(f.members) == 0 {
		return errors.New("there is no member to read the log from; give their addresses in the binlog URL")
	}
	for {
		err := f.read(ctx, g)
		if err == nil && f.have.Contains(g.gtid) {
			continue
		} else if err == nil {
			f.have.Add(g.gtid)
			return nil
		}
		lag, lags := errors.AsType[lagging](context.Cause(f.connection))
		if _, is := errors.AsType[final](err); lags && !is {
			err = lag
		}
		f.close()
		if err := f.failed(ctx, err); err != nil {
			return explainRefusal(ctx, f.member(), f.have, err)
		} else if lags {
			f.current = lag.ahead
		}
	}
}

func (f *follower) read(ctx context.Context, g *group) (err error) {
	if f.dump == nil {
		f.connection, f.disconnect = context.WithCancelCause(ctx)
		if f.dump, err = openDump(f.connection, f.member(), client.DumpRequest{Have: f.have, ServerID: f.serverID, UUID: f.uuid, Job: f.job}); err != nil {
			return err
		}
		f.report(nil)
		if connection, disconnect, current := f.connection, f.disconnect, f.current; len(f.members) > 1 {
			f.watching.Go(func() { disconnect(awaitLag(connection, f.members, current)) })
		}
	}
	err = f.dump.next(g)
	// A member may send heartbeats up to the point at which it refuses or fails each time.
	if err == nil || f.dump.heard && !refused(err) && g.gtid.IsZero() {
		f.failures, f.refusals = 0, 0
	}
	if err == nil && g.gtid.IsZero() {
		return final{fmt.Errorf("at %s:%d, %w", f.dump.file, f.dump.offset, g.problem)} // an incident needs no GTID
	}
	return err
}

func (f *follower) close() {
	if f.dump != nil {
		f.dump.close()
		f.dump = nil
	}
	if f.disconnect != nil {
		f.disconnect(nil)
	}
	f.watching.Wait()
}

// awaitLag returns once the current member lags far, or ctx ends. It compares
// what the members hold, so a slow consumer of the stream makes no difference.
func awaitLag(ctx context.Context, members []client.Endpoint, current int) error {
	for {
		if err := clock.Sleep(ctx, lagCheck); err != nil {
			return err
		}
		held := make([]gtid.Set, len(members))
		var asking sync.WaitGroup
		for i, member := range members {
			if i != current {
				// One that does not answer holds nothing of use.
				asking.Go(func() { held[i], _ = readSet(ctx, member, "gtid_executed") })
			}
		}
		asking.Wait()
		if err := clock.Sleep(ctx, lagCheck); err != nil {
			return err
		}
		own, err := readSet(ctx, members[current], "gtid_executed")
		for i := range held {
			if err == nil && !own.ContainsSet(held[i]) {
				return lagging{ahead: i, addr: members[i].Addr}
			}
		}
	}
}
