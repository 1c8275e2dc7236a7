package throttle

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// A paused read asks every lockInterval whether it holds up DDL. If it does, it goes on for lockGrace before it asks again.
const lockInterval, lockGrace = time.Second, 10 * time.Second

// Watch makes a job give way to a busy source, and to lagging replicas of its targets.
// It is safe for concurrent use. A nil Watch never waits.
type Watch struct {
	log      logrus.FieldLogger
	claim    endpoint.Claim
	progress *progress.Tracker

	sources []*watchedSource
	lag     *LagGauge
	// replicas is nil without limit.max_replica_lag.
	replicas *brake

	mutex  sync.Mutex
	brakes []*brake
}

type watchedSource struct {
	gauge loadGauge
	// busy is nil without limit.max_load. turn guards the gauge and locks.
	busy  *brake
	turn  turn
	locks map[model.Name]lockVerdict
}

type lockVerdict struct {
	contended bool
	until     time.Time
}

// NewWatch connects to nothing yet, and returns nil for a job without thresholds.
func NewWatch(job *jobfile.Job, connectors connector.Table, claim endpoint.Claim, tracker *progress.Tracker, log logrus.FieldLogger) *Watch {
	if !job.Limit.GivesWay() {
		return nil
	}
	w := &Watch{log: log, claim: claim, progress: tracker, lag: NewLagGauge(job, connectors)}
	if job.Limit.MaxReplicaLag > 0 {
		w.replicas = w.newBrake("writes", newTurn(), w.lag.Excess)
	}
	for i := range job.Sources {
		s := &watchedSource{gauge: newLoadGauge(job, i, connectors), turn: newTurn(), locks: map[model.Name]lockVerdict{}}
		if w.sources = append(w.sources, s); job.Limit.MaxLoad != nil {
			s.busy = w.newBrake("copying", s.turn, s.gauge.excess)
		}
	}
	return w
}

func (w *Watch) newBrake(work string, turn turn, excess func(context.Context) string) *brake {
	b := &brake{watch: w, work: work, turn: turn, excess: excess}
	w.brakes = append(w.brakes, b)
	return b
}

// Close ends its connections, once nobody waits.
func (w *Watch) Close() {
	if w == nil {
		return
	}
	w.lag.Close()
	for _, s := range w.sources {
		if s.gauge.LoadProbe != nil {
			s.gauge.Close()
		}
	}
}

// AwaitReplicas comes before a write. It must not come inside a transaction that is open on a
// target: that would keep its locks, and no replica gets anything of it before its commit.
func (w *Watch) AwaitReplicas(ctx context.Context) error {
	if w == nil {
		return nil
	}
	return w.replicas.await(ctx, func() bool { return false })
}

// AwaitCopy comes before each step of a copy, and waits for the source and the replicas. reading names the table if
// a read of it is under way. That may hold its lock, and DDL that waits for the lock stops all other users
// of the table, so then the copy goes on: the source would otherwise stay busy, and its application stuck, for ever.
func (w *Watch) AwaitCopy(ctx context.Context, source int, reading model.Name) error {
	if w == nil {
		return nil
	}
	// The replicas are asked again, as the wait for the source may be long.
	urgent := w.urgency(ctx, source, reading)
	if err := w.replicas.await(ctx, urgent); err != nil {
		return err
	}
	if err := w.sources[source].busy.await(ctx, urgent); err != nil {
		return err
	}
	return w.replicas.await(ctx, urgent)
}

// Yielding returns a snapshot's reader that waits at each page while the source is busy. It is for reads that lead to no write.
func (w *Watch) Yielding(snapshot *endpoint.Snapshot, source int) endpoint.Reader {
	if w == nil || snapshot.Locks {
		return snapshot
	}
	return yielding{snapshot, w, source}
}

type yielding struct {
	endpoint.Reader
	watch  *Watch
	source int
}

func (y yielding) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	return y.Reader.Read(ctx, table, from, func(page endpoint.Page) error {
		if err := emit(page); err != nil || page.Last {
			return err
		}
		return y.watch.sources[y.source].busy.await(ctx, y.watch.urgency(ctx, y.source, table.Name))
	})
}

func (w *Watch) urgency(ctx context.Context, source int, reading model.Name) func() bool {
	return func() bool { return reading != model.Name{} && w.holdsUpDDL(ctx, w.sources[source], reading) }
}

func (w *Watch) holdsUpDDL(ctx context.Context, s *watchedSource, table model.Name) (contended bool) {
	if s.gauge.LoadProbe == nil {
		return false
	}
	// A source that does not answer is taken to have no such DDL. The read itself will meet its failure.
	_ = s.turn.do(ctx, func() (err error) {
		last := s.locks[table]
		if contended = last.contended; time.Now().Before(last.until) {
			return nil
		}
		lasts := lockInterval
		if contended, err = s.gauge.Contended(ctx, table); contended {
			if lasts = lockGrace; !last.contended {
				w.log.Warnf("the copy of %s does not give way, as DDL on the source may be waiting for its read to end", table)
			}
		}
		s.locks[table] = lockVerdict{contended, time.Now().Add(lasts)}
		return err
	})
	return contended
}

// show counts those who wait at a brake, and puts into the status why they do.
func (w *Watch) show(b *brake, more int, why string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if b.waiting += more; why != "" {
		b.shown = why
	}
	var reasons []string
	for _, b := range w.brakes {
		if b.waiting > 0 {
			reasons = append(reasons, b.shown)
		}
	}
	w.progress.Update(func(s *progress.Status) { s.GivingWay = strings.Join(reasons, "; ") })
}
