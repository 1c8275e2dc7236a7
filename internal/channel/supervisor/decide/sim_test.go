package decide_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
	"binraft/internal/channel/state"
	mysql "binraft/internal/mysql/client"
)

const (
	maxMembers, maxServers = 5, 4
	maxApplyTime           = 4 * time.Second
	// exposedAfterDetach is the known limit. For this long after a source has lost the syncer, a write port may still pass on its replies.
	exposedAfterDetach = router.Lease + 2*liveness.Interval
	// settleTime is longer than a failover's step may keep failing.
	settleTime = stepTimeLimit + 30*time.Second
)

// What the seeds must reach.
const (
	failovers         = "automatic failovers"
	switchovers       = "planned switchovers"
	aborts            = "aborted failovers"
	refusals          = "seeds with a refused failover"
	replacements      = "sources replaced after dying for good"
	changedCandidates = "changed candidates"
	movedLeaders      = "moved leaders"
	unawareLeaders    = "deposed leaders that do not know it"
	divergences       = "divergences"
	clones            = "clones"
	reopenings        = "reopened sources"
	stopsThatAnswerOK = "clean stops that answer OK to waiting commits"
)

func lostCandidate(step string) string { return "candidates lost at " + step }

// TestSimulation runs the decisions, the voters' watches, the leases and the replicated settings in a model of all the rest.
func TestSimulation(t *testing.T) {
	t.Parallel()
	first, last := 1, 300
	if only := os.Getenv("SIMULATION_SEED"); only != "" {
		count, err := fmt.Sscanf(only, "%d-%d", &first, &last)
		require.Positive(t, count, "SIMULATION_SEED is a number, or a range such as 1-100: %v", err)
		if count == 1 {
			trace, failure := replay(first)
			t.Log("\n" + trace)
			require.Empty(t, failure)
			return
		}
	} else if testing.Short() {
		last = 10_000
	}
	reached, failures := playAll(first, last)
	if len(failures) > 0 {
		var list []string
		for seed := last; seed >= first; seed-- {
			if failure, failed := failures[seed]; failed {
				list = append(list, fmt.Sprintf("seed %d: %s", seed, failure))
			}
		}
		seed := first
		for failures[seed] == "" {
			seed++
		}
		trace, _ := replay(seed)
		t.Fatalf("\n%s\n%s\nreplay it with SIMULATION_SEED=%d go test -v ./internal/channel/supervisor/decide -run Simulation", trace, strings.Join(list, "\n"), seed)
	}
	t.Log(reached)
	for what, perThousand := range map[string]int{
		failovers: 300, switchovers: 100, aborts: 10, refusals: 50, replacements: 100, changedCandidates: 20, movedLeaders: 50, unawareLeaders: 100,
		divergences: 30, clones: 10, reopenings: 100, stopsThatAnswerOK: 20,
		lostCandidate(types.StepCatchUp): 3, lostCandidate(types.StepSemiSync): 3, lostCandidate(types.StepRepoint): 3, lostCandidate(types.StepOpen): 3,
	} {
		assert.GreaterOrEqual(t, reached[what], perThousand*(last-first+1)/1000, "too few %s", what)
	}
}

func TestASeedFixesTheWholeRun(t *testing.T) {
	t.Parallel()
	for seed := range 5 {
		once, _ := replay(seed)
		again, _ := replay(seed)
		require.Equal(t, once, again)
	}
}

// playAll returns the failures by their seeds. It stops early once it has several.
func playAll(first, last int) (reached map[string]int, failures map[int]string) {
	const enoughFailures = 10
	reached, failures = map[string]int{}, map[int]string{}
	var mu sync.Mutex
	var workers sync.WaitGroup
	count := runtime.GOMAXPROCS(0)
	for worker := range count {
		workers.Go(func() {
			s, own, failed := &scheduler{}, map[string]int{}, map[int]string{}
			defer s.close()
			for seed := first + worker; seed <= last && len(failed) < enoughFailures; seed += count {
				if w := play(s, seed, own, false); w.failure != "" {
					failed[seed] = w.failure
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for what, times := range own {
				reached[what] += times
			}
			maps.Copy(failures, failed)
		})
	}
	workers.Wait()
	return reached, failures
}

func replay(seed int) (trace, failure string) {
	s := &scheduler{}
	defer s.close()
	w := play(s, seed, map[string]int{}, true)
	return w.trace.String(), w.failure
}

// world is all that one seed simulates.
type world struct {
	*scheduler
	hosts   []*host
	members []*member
	servers []*server
	clients []*client

	// settings and log are what Raft has committed. leader is that of the latest term, and may have stepped down.
	settings  *state.Settings
	log       transactions
	term      uint64
	leader    *leader
	proposals []*proposal
	// files are the saved errant transactions.
	files []transactions

	faulty  bool
	repairs *scope
	// awayUntil is when the members return from a fault that has taken them all.
	awayUntil                              time.Duration
	latePercent, temptPercent, temptations int
	// dead never returns.
	dead *server

	written int
	// acknowledged went through the write ports, the last of them from writer.
	acknowledged transactions
	writer       *server
	writerFences uint64

	reached          map[string]int
	refusal, failure string
	tracing          bool
	trace            strings.Builder
}

func play(s *scheduler, seed int, reached map[string]int, tracing bool) *world {
	s.Rand = rand.New(rand.NewPCG(uint64(seed), 0))
	w := &world{scheduler: s, reached: reached, tracing: tracing, repairs: &scope{}}
	w.populate()
	w.spawn(nil, 0, w.holdElections)
	w.spawn(nil, 0, w.keepWriting)
	w.spawn(nil, w.between(500*ms, 1200*ms), func(p *process) {
		w.injectFaults(p)
		p.sleep(max(w.awayUntil+time.Second-w.now, 0))
		w.heal()
		killed := w.chance(30)
		if killed && w.chance(50) { // while the cluster is still mending
			p.sleep(w.between(time.Second, 3*time.Second))
		} else {
			w.awaitSettled(p, settleTime, "settles")
		}
		if killed {
			w.killSource(p)
			w.awaitSettled(p, settleTime, "settles")
		}
		w.halted = true
	})
	s.run()
	return w
}

// populate draws a healthy cluster, its servers and its policy.
func (w *world) populate() {
	w.latePercent, w.temptPercent, w.temptations = pick(w.scheduler, []int{0, 2, 15}), pick(w.scheduler, []int{0, 3, 10}), 1+w.IntN(4)
	topology := state.Topology{Policy: state.Policy{
		Auto: true, DetectAfter: pick(w.scheduler, []time.Duration{time.Second, 3 * time.Second}), MaxLag: 2 * time.Second,
		Cooldown: pick(w.scheduler, []time.Duration{0, 3 * time.Second}), Rebuild: pick(w.scheduler, []string{types.RebuildNever, types.RebuildClone}),
	}}
	for id, name := range []string{"m1", "m2", "m3", "m4", "m5"}[:pick(w.scheduler, []int{3, 3, 3, 5})] {
		m := &member{host: host{name: name, bit: 1 << id, down: true}, world: w, id: id}
		m.client = &client{world: w, port: m}
		w.members, w.clients, w.hosts = append(w.members, m), append(w.clients, m.client), append(w.hosts, &m.host)
	}
	if w.chance(40) {
		w.clients = append(w.clients, &client{world: w})
	}
	for id, name := range []string{"db1", "db2", "db3", "db4"}[:pick(w.scheduler, []int{2, 3, 3, 4})] {
		s := &server{host: host{name: name, bit: 1 << (maxMembers + id)}, world: w, uuid: uuid.UUID{byte(id + 1)}, series: 804, boot: 1, readOnly: true, startsReadOnly: true}
		replicateFrom(pick(w.scheduler, w.members))(s)
		if w.chance(10) {
			s.series = 906
		}
		if w.chance(20) {
			s.applyTime = w.between(0, maxApplyTime)
		}
		w.servers, w.hosts = append(w.servers, s), append(w.hosts, &s.host)
		priority := pick(w.scheduler, []int{0, 20, 50, 50, 50, 50, 80, 100})
		topology.Instances = append(topology.Instances, state.Instance{Name: name, Addr: name, UUID: s.uuid, Priority: priority, Joined: true})
		w.note("%s: series %d, priority %d, applies in %v", name, s.series, priority, s.applyTime)
	}
	source := w.servers[0]
	forgetChannel(source)
	source.readOnly, source.semiSync, source.startsSemiSync = false, true, true
	switch w.IntN(12) {
	case 0:
		source.startsReadOnly = false
	case 1:
		source.startsSemiSync = false
	case 2:
		source.semiSync, source.startsSemiSync = false, false
	}
	w.note("%s is the source: semi-sync %t, persisted %t; starts read-only %t; policy %+v", source.name, source.semiSync, source.startsSemiSync, source.startsReadOnly, topology.Policy)
	topology.Writer = state.Writer{UUID: source.uuid, Boot: source.boot, SemiSync: semiSyncSettings(source.semiSync)}
	w.settings = &state.Settings{Generation: 1, Syncer: state.Syncer{Source: mysql.Endpoint{Addr: source.name}, Running: true, SemiSync: true}, Topology: topology}
	for _, m := range w.members {
		m.settings = w.settings
		m.start()
	}
	w.elect(w.members[0])
}

// The last character of a name is its number.
func (w *world) server(name string) *server { return w.servers[name[len(name)-1]-'1'] }
func (w *world) member(name string) *member { return w.members[name[len(name)-1]-'1'] }

func (w *world) writeAtRandom() {
	if w.written < maxTransactions-spareTransactions || !w.faulty && w.written < maxTransactions {
		pick(w.scheduler, w.clients).act()
	}
}

func (w *world) note(format string, args ...any) {
	if w.tracing {
		fmt.Fprintf(&w.trace, "%8.3f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) noteCommand(command *state.Command, next *state.Settings) {
	for _, event := range command.Events {
		w.note("event: %s %v", event.Message, event.Evidence)
	}
	switch f := next.Failover; {
	case command.SetFailover != nil:
		w.note("committed: the failover from %s to %q is %s at step %q %s", f.Old.Source.Addr, f.Candidate.Addr, f.State, f.Step, f.Error)
	case command.Observe != nil:
		w.note("committed: lossless is %t", next.Seen.Safety.Lossless)
	case command.SetTopology != nil:
		writer := next.Topology.Writer
		w.note("committed: the writer is db%d, boot %d, fences %d; %d errant files", writer.UUID[0], writer.Boot, writer.Fences, len(next.Topology.ErrantFiles))
	}
}

func (w *world) refused(message string) {
	if w.refusal == "" {
		w.reached[refusals]++
	}
	if message != w.refusal {
		w.refusal = message
		w.note("event: %s", message)
	}
}

// fail ends the run. Its message begins with the promise that is broken.
func (w *world) fail(format string, args ...any) {
	if !w.halted {
		w.failure, w.halted = fmt.Sprintf(format, args...), true
		w.note("BROKEN %s", w.failure)
	}
}
