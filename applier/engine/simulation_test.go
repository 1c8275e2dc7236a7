package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

const (
	// A seed has so many transactions in all, and at most so many faults, after which the job must end.
	transactions, mostFaults = 70, 12
	// lateFaults more are kept for the rare calls.
	lateFaults = 4
	patience   = 10 * time.Minute
)

// TestSimulation runs the real engine over in-memory connectors while the source takes writes and DDL, and while any call
// of a connector may fail, crash its runner, or pause it for a second runner to take over. It holds the job to "faithful".
func TestSimulation(t *testing.T) {
	first, last := 1, 40
	if only := os.Getenv("SIMULATION_SEED"); only != "" {
		count, err := fmt.Sscanf(only, "%d-%d", &first, &last)
		require.Positive(t, count, "SIMULATION_SEED is a number, or a range such as 1-100: %v", err)
		if count == 1 {
			last = first
		}
	} else if testing.Short() {
		last = 500
	}
	var injected sync.Map
	t.Run("seed", func(t *testing.T) {
		for seed := first; seed <= last; seed++ {
			t.Run(strconv.Itoa(seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, seed)
					if first == last {
						w.log.SetOutput(t.Output())
						w.log.SetLevel(logrus.DebugLevel)
						w.log.Debugf("%+v", w.layout)
					}
					w.play(t.Context())
					require.NoError(t, w.failure, "after the faults: %s\nreplay it with SIMULATION_SEED=%d go test ./applier/engine -run Simulation", strings.Join(w.faults, ", "), seed)
					for _, fault := range w.faults {
						injected.Store(fault, true)
					}
				})
			})
		}
	})
	if last-first < 499 {
		return
	}
	// The seeds must reach the calls that matter, in the copy and in the replay.
	for _, call := range []string{"Claim", "Fence", "Pin", "Read", "Copy", "Seek", "Find", "Remove", "Empty", "Finish", "Next", "Apply", "Alter", "Hold", "SwapRequests", "CreateShadow", "SwapShadows"} {
		for _, fault := range []string{"error", "crash", "takeover"} {
			_, before := injected.Load(fault + " before " + call)
			_, after := injected.Load(fault + " after " + call)
			require.True(t, before || after, "no %s at %s", fault, call)
		}
	}
}

// world is all that one seed simulates.
type world struct {
	job   *jobfile.Job
	until gtid.Set
	log   *logrus.Logger
	layout
	// About one call in faultOdds has a fault.
	faultOdds int

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// mutex guards all below, the source, the targets and the runners.
	mutex       sync.Mutex
	random      *rand.Rand
	source      *source
	targets     [][]*target // by target and shard
	documents   map[string][]byte
	latestEpoch int64
	holder      *endpoint.HoldOwner
	requests    []byte
	// shadows has the table that each shadow is to replace.
	shadows map[string]string

	started, alive   int
	faults           []string
	copied, finished bool
	failure          error
}

func newWorld(t *testing.T, seed int) *world {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	w := &world{random: random, log: logrus.New(), documents: map[string][]byte{}, shadows: map[string]string{}, faultOdds: 8 + random.IntN(60)}
	w.log.SetOutput(io.Discard)
	w.log.SetLevel(logrus.PanicLevel)
	w.job = &jobfile.Job{Name: "simulated", Sources: []jobfile.Source{{URL: memoryURL("source"), Binlog: memoryURL("log")}}, Tables: []string{"s.*"},
		Mode: jobfile.ModeAll, Consistency: jobfile.ByTransaction, Workers: 1 + random.IntN(4), ResyncLimit: 1000}
	switch random.IntN(4) {
	case 0:
		w.job.Consistency = jobfile.ByRow
	case 1:
		w.job.Consistency, w.job.Checkpoint = jobfile.ByRow, memoryURL("checkpoint")
	}
	w.layout = newLayout(random, w.job.Checkpoint.IsZero())
	w.job.Rules = w.rules()
	for i := range 1 + random.IntN(2) {
		to, shards := jobfile.Target{Sharded: i == 0 && w.shardBy != ""}, []*target{{tables: database{}}}
		if to.Sharded {
			shards = append(shards, &target{tables: database{}})
		}
		for j := range shards {
			to.Shards = append(to.Shards, memoryURL(fmt.Sprintf("target%d.%d", i, j)))
		}
		w.job.Targets, w.targets = append(w.job.Targets, to), append(w.targets, shards)
	}
	w.source = newSource(t, rand.New(rand.NewPCG(uint64(seed), 2)), w.job.Checkpoint.IsZero(), w.layout)
	var err error
	w.until, err = gtid.Parse(fmt.Sprint(sourceUUID, ":1-", transactions))
	require.NoError(t, err)
	return w
}

// play writes to the source while runners come and go, until one has taken the job to its end.
func (w *world) play(ctx context.Context) {
	w.ctx, w.stop = context.WithTimeout(ctx, patience)
	defer w.stop()
	w.mutex.Lock()
	w.startRunner()
	for s := w.source; len(s.log) < transactions; {
		// Commits come in bursts, so that batches have several.
		pause := time.Duration(s.random.Int64N(int64(400 * time.Millisecond)))
		if s.random.IntN(2) == 0 {
			pause /= 100
		}
		w.mutex.Unlock()
		time.Sleep(pause)
		w.mutex.Lock()
		// Before its first checkpoint, a job that starts again would rightly refuse the tables that it made by older definitions.
		switch kind, started := s.random.IntN(40), len(w.documents) > 0; {
		case kind < 4 && started && !w.steady:
			s.changeSchema()
		case kind == 4 && w.resyncs:
			s.changeByStatement()
		case kind < 7 && started && w.resyncs:
			w.requestResync()
			fallthrough
		default:
			s.changeRows()
		}
	}
	w.mutex.Unlock()
	w.running.Wait()
	w.compare()
}

// fail notes the first broken promise, and ends the seed. The caller holds the mutex.
func (w *world) fail(err error) error {
	w.failure = cmp.Or(w.failure, err)
	w.stop()
	return err
}

func (w *world) compare() {
	for i, shards := range w.targets {
		for shard, target := range shards {
			if len(shards) == 1 {
				shard = -1
			}
			if got, want := target.tables.dump(), w.expect(w.source.tables, shard).dump(); !slices.Equal(want, got) {
				_ = w.fail(fmt.Errorf("not faithful: the job has ended, and target %d differs from the source:\n%q\n%q", i, got, want))
			}
		}
	}
}

// runner is a process that runs the job.
type runner struct {
	*world
	number      int
	epoch       int64
	kill        context.CancelFunc
	crashed     bool
	pausedUntil time.Time
}

// startRunner is called with the mutex held. If the last runner ends before the job does, it starts another, as an operator would.
func (w *world) startRunner() {
	w.started, w.alive = w.started+1, w.alive+1
	ctx, kill := context.WithCancel(w.ctx)
	r := &runner{world: w, number: w.started, kill: kill}
	w.running.Go(func() {
		defer kill()
		_, err := applier.Run(ctx, w.job, applier.Options{Log: w.log.WithField("runner", r.number), Until: &w.until, Connectors: r.connectors()})
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.log.Debugf("runner %d ends: %v", r.number, err)
		switch w.alive--; {
		case err == nil:
			// A request may have come too late for this runner, and a successor may be at work on one.
			if r.epoch == w.latestEpoch && !w.hasRequests() {
				w.finished = true
				w.compare()
			}
		case w.ctx.Err() != nil:
			_ = w.fail(errors.New("the job does not end"))
		case r.crashed, r.epoch != 0 && r.epoch < w.latestEpoch, endpoint.IsRetryable(err):
		default:
			_ = w.fail(fmt.Errorf("the job stops: %w", err))
		}
		if w.alive == 0 && !w.finished && w.failure == nil {
			w.startRunner()
		}
	})
}

var errCrashed = errors.New("the runner has crashed")

// call is a call of a connector: it takes time, and then has its effect in one step. A paused runner's calls stand still.
func (r *runner) call(name string, effect func() error) error {
	r.mutex.Lock()
	latency := time.Duration(r.random.Int64N(int64(40 * time.Millisecond)))
	if name == "Next" {
		latency /= 100
	} else if r.random.IntN(40) == 0 {
		latency *= 40
	}
	if r.strikes(name, 4) {
		r.note("takeover before " + name)
		r.pausedUntil = time.Now().Add(time.Duration(r.random.Int64N(int64(4 * time.Second))))
		r.startRunner()
	}
	r.mutex.Unlock()
	for ; latency > 0; r.mutex.Unlock() {
		time.Sleep(latency)
		r.mutex.Lock()
		latency = time.Until(r.pausedUntil)
	}
	return r.callAtOnce(name, effect)
}

// callAtOnce may inject a fault before the effect, or after it, when the runner cannot know that there was one.
func (r *runner) callAtOnce(name string, effect func() error) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err := r.inject("before ", name); err != nil {
		return err
	}
	err := effect()
	if r.log.IsLevelEnabled(logrus.DebugLevel) {
		r.log.Debugf("runner %d: %s: %v", r.number, name, err)
	}
	return cmp.Or(err, r.inject("after ", name))
}

func (r *runner) inject(when, call string) error {
	switch moment := when + call; {
	case r.crashed:
	case r.strikes(call, 4):
		r.note("error " + moment)
		return endpoint.Retryable(errors.New("the connection is lost " + moment))
	case r.strikes(call, 6):
		r.note("crash " + moment)
		r.crashed = true
		r.kill()
	default:
		return nil
	}
	return errCrashed
}

// strikes draws a fault that is so many times rarer than faultOdds says. The rare calls get more.
// Where no DDL makes copies start over, the first half of the faults is kept for the first copy.
func (r *runner) strikes(call string, rarity int) bool {
	odds, most := r.faultOdds, mostFaults
	switch {
	case r.steady && !r.copied && len(r.faults) < mostFaults/2:
		if odds = 12; !slices.Contains([]string{"Copy", "Seek", "Find", "Remove"}, call) {
			return false
		}
	case slices.Contains([]string{"Pin", "Seek", "Empty", "Finish", "Alter", "SwapRequests", "CreateShadow", "SwapShadows"}, call):
		odds, most = 5, mostFaults+lateFaults
	}
	return !r.crashed && len(r.faults) < most && r.random.IntN(odds*rarity) == 0
}

func (r *runner) note(fault string) {
	r.faults = append(r.faults, fault)
	r.log.Debugf("runner %d: %s", r.number, fault)
	// A copy that resumes is to find much changed. The last transaction is left to play.
	for i := 0; i < 6 && r.steady && strings.HasSuffix(fault, "Copy") && len(r.source.log) < transactions-1; i++ {
		if r.cascades && i%2 == 1 {
			r.source.changeParent()
		} else {
			r.source.changeRows()
		}
	}
}
