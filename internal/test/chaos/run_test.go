package chaos

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// run is one cluster under one schedule. Only the test's goroutine uses it.
type run struct {
	*faultyCluster
	load    *load
	readers *readers

	source, standby *testbed.MySQL // standby is nil once a source has died
	links           map[*testbed.MySQL]*testbed.Proxy
	periods         []sourcePeriod
	// upstream is the member that the standby replicates from, or nil if it must be pointed at one.
	upstream *testbed.Member
}

// startRun returns a lossless cluster of members that run program, under load and with readers.
func startRun(t *testing.T, program string, seed uint64, servers pair) *run {
	c := startFaultyCluster(t, program, seed, testbed.ClusterOptions{})
	return c.startLoad(c.cluster, seed, servers)
}

// startLoad has a channel follow the first server, and starts its writers and readers.
func (c *faultyCluster) startLoad(channel *testbed.Cluster, seed uint64, servers pair) *run {
	t, r := c.t, &run{faultyCluster: c, source: servers[0], standby: servers[1], links: map[*testbed.MySQL]*testbed.Proxy{}}
	for _, server := range servers {
		r.links[server] = testbed.StartProxy(t, server.Addr)
	}
	r.standby.Exec(t, "SET GLOBAL super_read_only = ON")
	r.source.RequireSemiSyncAcks(t)
	channel.FollowSemiSync(t, r.links[r.source].Addr)
	channel.WaitForSyncer(t, "to be lossless", func(status types.SyncerStatus) bool { return status.Lossless })
	// Each writer tries both servers, so it also finds a source that was not fenced.
	both := slices.Repeat([][]string{{r.source.Addr, r.standby.Addr}}, writers)
	r.load = startLoad(t, seed, testbed.Login{User: testbed.AdminUser, Password: testbed.AdminPassword}, writerRest, both)
	r.readers = startReaders(t, seed, r.members)
	r.heal()
	return r
}

// play carries out a schedule that ends with a heal, and returns the record.
func (r *run) play(steps schedule) promise.History {
	r.follow(steps, r.do)
	return r.finish()
}

// finish shows progress on every member, and returns the record.
func (r *run) finish() promise.History {
	r.load.awaitCommits(r.t, 10)
	r.load.stop(r.t)
	executed := r.source.Executed(r.t)
	h := promise.History{Executed: r.awaitExecuted(executed), Rows: rowsOn(r.t, r.source)}
	for _, m := range r.members {
		require.NoError(r.t, r.readers.readToTheEnd(r.t.Context(), m))
	}
	r.readers.stop()
	oldest, err := oldestBookmark(r.t.Context(), r.members[0])
	require.NoError(r.t, err)
	h.Dumps, h.Purged, h.FirstFile = r.readers.dumps, oldest.has, oldest.at.File

	var writerOf map[string]gtid.GTID
	periods := append(r.periods, sourcePeriod{r.source, executed})
	h.Source, writerOf = readBinlogs(r.t, periods)
	h.Acknowledged, h.Logins = r.load.record(writerOf)
	for _, period := range periods {
		h.Succession = append(h.Succession, period.server.UUID)
	}
	return h
}

func (r *run) do(s step) {
	targets := r.resolve(s.target)
	switch s.action {
	case heal:
		r.heal()
	case cutSource:
		r.links[r.source].Cut()
	case stallStandby:
		r.standby.Exec(r.t, "STOP REPLICA IO_THREAD")
		r.upstream = nil
	case tear:
		r.links[r.source].CutAfter(testbed.ToClient, largeBytes*3/4)
		r.writeLarge(s.amount)
	case large:
		r.writeLarge(s.amount)
	case join:
		r.join()
	case remove:
		r.remove(targets[0])
	case replace:
		r.replace(targets[0])
	case purge:
		r.purge(s.amount)
	case switchOver, crashSource:
		r.failOver(s.action == crashSource)
	default:
		r.doToMembers(s)
	}
}

func (r *run) writeLarge(rows int) {
	ended := r.load.writeLarge(r.source.Addr, rows)
	r.pending = append(r.pending, func() { testbed.Receive(r.t, "a large transaction to end", ended) })
}

// heal ends every fault, finishes the operations under way, and waits until commits return.
func (r *run) heal() {
	r.endFaults()
	for _, link := range r.links {
		link.Heal()
	}
	r.finishOperations()
	r.readers.visit(r.members)
	r.load.awaitCommits(r.t, writers+1) // more than were on their way already
	r.findLeader()
	if r.standby != nil && !slices.Contains(r.members, r.upstream) {
		r.upstream = pick(r.random, r.members...)
		r.upstream.WaitForLogin(r.t, testbed.Login{})
		r.standby.ReplicateFrom(r.t, r.upstream.MySQLAddr)
	}
}

// verify compares the standby with the source, stops the members, and checks their directories offline.
func (r *run) verify() {
	if r.standby != nil {
		testbed.RequireEqual(r.t, r.source, r.standby)
	}
	r.verifyMembers(types.DefaultChannel, r.source.Executed(r.t))
}

func (r *run) summary(h promise.History) string {
	events, refusals := 0, 0
	for _, dump := range h.Dumps {
		if events += len(dump.Events); dump.Ending == promise.Refused {
			refusals++
		}
	}
	return fmt.Sprintf("%d transactions, %d acknowledged, %d purged; %d failovers; %d sectors lost; %d dumps with %d events and %d refusals",
		len(h.Source), len(h.Acknowledged), h.Purged.Count(), len(r.periods), r.sectorsLost, len(h.Dumps), events, refusals)
}
