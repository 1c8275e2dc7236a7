package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/offline"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

const memberPackage = "./internal/test/chaos/member"

func memberFlags() []string {
	return []string{"--heartbeat-interval", "20ms", "--election-timeout", "300ms", "--segment-size", "1MiB", "--binlog-file-size", "32KiB"}
}

// run is one cluster under one schedule. Only the test's goroutine uses it.
type run struct {
	t       *testing.T
	program string
	random  *rand.Rand
	cluster *testbed.Cluster
	load    *load
	readers *readers

	// members are those that belong to the cluster, with the leader at the last heal first.
	members []*testbed.Member
	// killed members start again at the next heal, and absent ones when their operation ends.
	killed, absent map[*testbed.Member]bool
	// pending is what the next heal must finish.
	pending []func()

	source, standby *testbed.MySQL // standby is nil once a source has died
	links           map[*testbed.MySQL]*testbed.Proxy
	periods         []sourcePeriod
	// upstream is the member that the standby replicates from, or nil if it must be pointed at one.
	upstream *testbed.Member

	sectorsLost int
}

// startRun returns a lossless cluster of members that run program, under load and with readers.
func startRun(t *testing.T, program string, seed uint64, servers pair) *run {
	r := &run{
		t: t, program: program, random: rand.New(rand.NewPCG(seed, 1)),
		cluster: testbed.NewCluster(testbed.ClusterOptions{Partitionable: true}),
		killed:  map[*testbed.Member]bool{}, absent: map[*testbed.Member]bool{},
		source: servers[0], standby: servers[1], links: map[*testbed.MySQL]*testbed.Proxy{},
	}
	for _, server := range servers {
		r.links[server] = testbed.StartProxy(t, server.Addr)
	}
	r.startMembers()
	r.standby.Exec(t, "SET GLOBAL super_read_only = ON")
	r.source.RequireSemiSyncAcks(t)
	r.cluster.FollowSemiSync(t, r.links[r.source].Addr)
	r.cluster.WaitForSyncer(t, "to be lossless", func(status types.SyncerStatus) bool { return status.Lossless })
	r.load, r.readers = startLoad(t, seed, servers), startReaders(t, seed, r.members)
	r.heal()
	return r
}

func (r *run) startMembers() {
	var peers []string
	for range initialMembers {
		m := r.cluster.NewMember(r.t)
		r.members, peers = append(r.members, m), append(peers, m.Name+"="+m.PeerURL)
	}
	for _, m := range r.members {
		m.Flags = append(memberFlags(), "--initial-cluster", strings.Join(peers, ","))
		m.LaunchProgram(r.t, r.program)
	}
	r.cluster.SetUser(r.t, testbed.User, types.UserRequest{Password: new(testbed.Password)})
}

// play carries out a schedule that ends with a heal, shows progress on every member, and returns the record.
func (r *run) play(steps schedule) promise.History {
	var timeline strings.Builder
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("the steps that began, by the clock of the members' logs:\n%s", &timeline)
		}
	})
	for i, s := range steps {
		fmt.Fprintf(&timeline, "%3d. %s %s %v\n", i+1, time.Now().Format("15:04:05.000"), s.action, r.resolve(s.target))
		r.do(s)
		time.Sleep(s.wait)
	}
	r.load.awaitCommits(r.t, 10)
	r.load.stop(r.t)
	executed := r.source.Executed(r.t)
	h := promise.History{Rows: map[string]bool{}, Executed: map[string]gtid.Set{}}
	for _, m := range r.members {
		m.WaitFor(r.t, executed)
		h.Executed[m.Name] = m.Executed(r.t)
		require.NoError(r.t, r.readers.readToTheEnd(r.t.Context(), m))
	}
	r.readers.stop()
	oldest, err := oldestBookmark(r.t.Context(), r.members[0])
	require.NoError(r.t, err)
	h.Dumps, h.Purged, h.FirstFile = r.readers.dumps, oldest.has, oldest.at.File

	var writerOf map[string]gtid.GTID
	h.Source, writerOf = readBinlogs(r.t, append(r.periods, sourcePeriod{r.source, executed}))
	for _, row := range r.load.returned() {
		h.Acknowledged = append(h.Acknowledged, promise.Acknowledged{Row: row, GTID: writerOf[row]})
	}
	for _, row := range r.source.Query(r.t, "SELECT name FROM chaos.written WHERE part = 0") {
		h.Rows[row["name"]] = true
	}
	return h
}

// heal ends every fault, finishes the operations under way, and waits until commits return.
func (r *run) heal() {
	r.endFaults()
	for _, finish := range r.pending {
		finish()
	}
	r.pending = nil
	r.readers.visit(r.members)
	r.load.awaitCommits(r.t, writers+1) // more than were on their way already
	first := r.cluster.Leader(r.t, r.members...)
	followers := slices.DeleteFunc(slices.Clone(r.cluster.Members), func(m *testbed.Member) bool { return m == first || !slices.Contains(r.members, m) })
	r.members = append([]*testbed.Member{first}, followers...)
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
	executed := r.source.Executed(r.t)
	for _, m := range r.members {
		m.Process().Signal(r.t, syscall.SIGTERM)
	}
	for _, m := range r.members {
		require.Zero(r.t, m.Process().Wait(r.t), "the exit code of %s", m)
		var report offline.VerifyReport
		require.NoError(r.t, json.Unmarshal([]byte(testbed.MustRun(r.t, testbed.Command(r.t, "verify", "--json", m.DataDir))), &report))
		require.Equal(r.t, executed.String(), report.ExecutedGTIDSet, "the directory of %s", m)
	}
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
