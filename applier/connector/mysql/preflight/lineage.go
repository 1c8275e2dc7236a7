package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"strings"

	"binraft/applier/connector/mysql/cluster"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// A server that lacks transactions must receive some of them within progressTimeout.
const progressTimeout, progressPoll = 3 * time.Second, 50 * time.Millisecond

// checkLineage makes sure that a copy from the server can be continued from the cluster's log.
func (in *inspection) checkLineage(ctx context.Context, s server, members []client.Endpoint, info cluster.Info) error {
	if s.uuid == info.SourceUUID {
		return nil
	}
	executed, err := s.GTIDs("gtid_executed")
	if err != nil {
		return err
	}
	sourceID, err := uuid.Parse(info.SourceUUID)
	if err != nil {
		return err
	}
	// The source's own transactions reach the cluster sooner or later.
	ofSource := executed.OfUUID(sourceID)
	if !executed.Empty() && !info.Executed.Empty() && ofSource.Empty() && executed.Intersect(info.Executed).Empty() {
		in.Refuse("%s has no transaction in common with the cluster in source.binlog, whose source is %s; name that server or a replica of it in source.url, or the right cluster in source.binlog",
			s.Addr(), info.SourceAddr)
		return nil
	}
	errant, err := neverArriving(ctx, executed.Subtract(ofSource).Subtract(info.Executed), func() (gtid.Set, error) {
		now, err := cluster.Describe(ctx, members)
		return now.Executed, err
	})
	if err != nil {
		return err
	}
	if !errant.Empty() {
		in.Refuse("%s has transactions that the cluster is not getting (%s), so a copy from it would wait for them for ever. Name the cluster's source, %s, in source.url; "+
			"or, if they changed no selected table, commit an empty transaction under each of those GTIDs on that source (SET gtid_next)", s.Addr(), errant, info.SourceAddr)
	}
	in.Note(in.checkReplicaFilters(s))
	if !info.Binraft {
		return nil // a plain server may as well be the replica
	}
	return in.checkCatchingUp(ctx, s, info, info.Executed.Subtract(executed).Subtract(info.Lost))
}

// neverArriving returns what a server still lacks of wanted, if it gets none of it within progressTimeout.
func neverArriving(ctx context.Context, wanted gtid.Set, executed func() (gtid.Set, error)) (gtid.Set, error) {
	for deadline := time.Now().Add(progressTimeout); !wanted.Empty() && time.Now().Before(deadline); {
		has, err := executed()
		if err != nil {
			return gtid.Set{}, err
		}
		// Progress in one server's GTIDs says nothing of another's.
		for arrived := wanted.Intersect(has); !arrived.Empty(); {
			first, _, _ := strings.Cut(arrived.String(), ":")
			id := uuid.MustParse(first)
			wanted, arrived = wanted.Subtract(wanted.OfUUID(id)), arrived.Subtract(arrived.OfUUID(id))
		}
		if !wanted.Empty() && clock.Sleep(ctx, progressPoll) != nil {
			return gtid.Set{}, ctx.Err()
		}
	}
	return wanted, nil
}

func (in *inspection) checkCatchingUp(ctx context.Context, s server, info cluster.Info, behind gtid.Set) error {
	channels, err := s.Channels()
	hidden := denied(err)
	if err != nil && !hidden {
		return err
	}
	// A replica of the former source is connected too, and gets nothing.
	if slices.ContainsFunc(channels, func(c client.Channel) bool {
		receives := c.SourceUUID == info.SourceUUID || c.SourceUUID == info.UUID || behind.Empty() || !c.Retrieved.Intersect(behind).Empty()
		return c.Connected && c.Applying && receives
	}) {
		return nil
	}
	if behind.Empty() && hidden {
		return nil
	}
	stuck, err := neverArriving(ctx, behind, func() (gtid.Set, error) { return s.GTIDs("gtid_executed") })
	if err != nil || !stuck.Equal(behind) {
		return err
	}
	evidence := "it replicates from nowhere"
	if !stuck.Empty() {
		evidence = fmt.Sprintf("it lacks %s, and applied none of that in %s", stuck, progressTimeout)
	}
	fix := "or make it a running replica"
	if hidden {
		fix += ". If it is one, and delayed or busy, grant the account REPLICATION CLIENT so that this can be seen"
	}
	in.Refuse("%s is neither the cluster's source nor catching up with it, as after a failover: %s. Name the present source, %s, in source.url, %s", s.Addr(), evidence, info.SourceAddr, fix)
	return nil
}
