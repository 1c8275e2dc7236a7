package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// Lag is an endpoint.LagProbe. Seconds_Behind_Source is 0 on a replica that has applied all that it has received, however
// much is stuck on the way or in a replica above it. So where a target has GTIDs, its replicas are also held against those.
type Lag struct {
	targets  []*target
	replicas []*session
}

type target struct {
	session
	uuid  uuid.UUID
	trail endpoint.Trail[gtid.GTID]
}

// NewLag connects to nothing yet.
func NewLag(targets, replicas []endpoint.URL) endpoint.LagProbe {
	l := &Lag{}
	for _, url := range targets {
		if !slices.ContainsFunc(l.targets, func(t *target) bool { return t.server.Addr == url.Hosts[0] }) {
			l.targets = append(l.targets, &target{session: newSession(url)})
		}
	}
	for _, url := range replicas {
		l.replicas = append(l.replicas, new(newSession(url)))
	}
	return l
}

// Close implements endpoint.LagProbe.
func (l *Lag) Close() {
	for _, t := range l.targets {
		t.Close()
	}
	for _, r := range l.replicas {
		r.Close()
	}
}

// Lags implements endpoint.LagProbe.
func (l *Lag) Lags(ctx context.Context) []endpoint.ReplicaLag {
	var asking sync.WaitGroup
	for _, t := range l.targets {
		// A proxy may not answer this, and a target that is away fails the write itself.
		asking.Go(func() { _ = t.do(ctx, t.notePosition) })
	}
	asking.Wait()
	lags := make([]endpoint.ReplicaLag, len(l.replicas))
	for i, r := range l.replicas {
		asking.Go(func() {
			err := r.do(ctx, func(conn *client.Conn) (err error) {
				lags[i], err = l.read(conn)
				return err
			})
			lags[i].Name, lags[i].Err = "the replica "+r.server.Addr, err
		})
	}
	asking.Wait()
	return lags
}

func (t *target) notePosition(conn *client.Conn) error {
	id, err := conn.Value("@@server_uuid")
	if err != nil {
		return err
	}
	if t.uuid, err = uuid.Parse(id); err != nil {
		return err
	}
	executed, err := conn.GTIDs("gtid_executed")
	if last := executed.Last(gtid.SID{UUID: t.uuid}); !last.IsZero() {
		t.trail.Note(last, time.Now())
	}
	return err
}

func (l *Lag) read(conn *client.Conn) (lag endpoint.ReplicaLag, err error) {
	channels, err := conn.Channels()
	if client.ErrorCode(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return lag, errNoGrant(conn)
	} else if err != nil {
		return lag, err
	}
	executed, err := conn.GTIDs("gtid_executed")
	if err != nil {
		return lag, err
	}
	return l.judge(channels, executed, time.Now())
}

func errNoGrant(conn *client.Conn) error {
	account, err := grants.Read(conn)
	if err != nil {
		return err
	}
	return fmt.Errorf("its account may not see its replication; run there: %s", strings.Join(account.GrantsFor(grants.Need{Privilege: "REPLICATION CLIENT"}), " "))
}

func (l *Lag) judge(channels []client.Channel, executed gtid.Set, now time.Time) (lag endpoint.ReplicaLag, err error) {
	if len(channels) == 0 {
		return lag, errors.New("it replicates from no server: set that up, or take it out of limit.replicas")
	}
	// Of a replica with several sources, only the channels from the targets count. If it has none, any may lead there.
	if direct := slices.DeleteFunc(slices.Clone(channels), func(c client.Channel) bool {
		return !slices.ContainsFunc(l.targets, func(t *target) bool { return t.uuid.String() == c.SourceUUID })
	}); len(direct) > 0 {
		channels = direct
	}
	for _, c := range channels {
		if halt := whyHalted(c); halt != "" {
			return lag, endpoint.Retryable(errors.New(halt))
		}
		lag.Lag, lag.Delay = max(lag.Lag, time.Duration(c.SecondsBehind)*time.Second), max(lag.Delay, time.Duration(c.DelaySeconds)*time.Second)
	}
	for _, t := range l.targets {
		// A replica that has nothing of a target is another shard's.
		if executed.OfUUID(t.uuid).Empty() && !slices.ContainsFunc(channels, func(c client.Channel) bool { return t.uuid.String() == c.SourceUUID }) {
			continue
		}
		// One that was loaded from a dump may have gaps, so only its highest number counts.
		age, _ := t.trail.Lag(func(g gtid.GTID) bool { return executed.Last(g.SID).Number >= g.Number }, now)
		lag.Lag = max(lag.Lag, age)
	}
	return lag, nil
}

// whyHalted does not repeat an applier's error, which may quote rows.
func whyHalted(c client.Channel) (why string) {
	switch {
	case !c.Applying && c.ApplyError != "":
		why = "its applier has stopped with an error, which its replication status shows"
	case !c.Applying:
		why = "its applier is stopped"
	case !c.Receiving && c.ReceiveError != "":
		why = "its receiver has stopped with an error, which its replication status shows"
	case !c.Receiving:
		why = "its receiver is stopped"
	case !c.Connected:
		why = "its receiver is not connected to " + c.Addr
	}
	if why != "" && c.Name != "" {
		return fmt.Sprintf("in channel %q, %s", c.Name, why)
	}
	return why
}
