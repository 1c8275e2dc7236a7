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

// receiver reads each group after a position once, from whichever member works.
type receiver struct {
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

func newReceiver(config Config) *receiver {
	// People give their servers low ids.
	const highIDs = 1 << 31
	return &receiver{rotation: rotation{members: config.Members, log: config.Log, outage: config.Outage},
		have: config.From.Clone(), serverID: highIDs | rand.Uint32(), uuid: uuid.New(), job: config.Job}
}

// next fills g with the next group, however long that takes.
func (r *receiver) next(ctx context.Context, g *group) error {
	if len(r.members) == 0 {
		return errors.New("there is no member to read the log from; give their addresses in the binlog URL")
	}
	for {
		err := r.read(ctx, g)
		if err == nil && r.have.Contains(g.gtid) {
			continue
		} else if err == nil {
			r.have.Add(g.gtid)
			return nil
		}
		lag, lags := errors.AsType[lagging](context.Cause(r.connection))
		if _, is := errors.AsType[final](err); lags && !is {
			err = lag
		}
		r.close()
		if err := r.failed(ctx, err); err != nil {
			return explainRefusal(ctx, r.member(), r.have, err)
		} else if lags {
			r.current = lag.ahead
		}
	}
}

func (r *receiver) read(ctx context.Context, g *group) (err error) {
	if r.dump == nil {
		r.connection, r.disconnect = context.WithCancelCause(ctx)
		if r.dump, err = openDump(r.connection, r.member(), client.DumpRequest{Have: r.have, ServerID: r.serverID, UUID: r.uuid, Job: r.job}); err != nil {
			return err
		}
		r.report(nil)
		if connection, disconnect, current := r.connection, r.disconnect, r.current; len(r.members) > 1 {
			r.watching.Go(func() { disconnect(awaitLag(connection, r.members, current)) })
		}
	}
	err = r.dump.next(g)
	// A member may send heartbeats up to the point at which it refuses or fails each time.
	if err == nil || r.dump.heard && !refused(err) && g.gtid.IsZero() {
		r.failures, r.refusals = 0, 0
	}
	if err == nil && g.gtid.IsZero() {
		// An incident needs no GTID. No position can then tell whether a resync has made up for it.
		return final{fmt.Errorf("at %s:%d, %w, so the tables need a new copy", r.dump.file, r.dump.offset, g.loss)}
	}
	return err
}

func (r *receiver) close() {
	if r.dump != nil {
		r.dump.close()
		r.dump = nil
	}
	if r.disconnect != nil {
		r.disconnect(nil)
	}
	r.watching.Wait()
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
