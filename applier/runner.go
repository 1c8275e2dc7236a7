package applier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// runner is one attempt at a job, from its checkpoint to its end or its first error.
type runner struct {
	job      *jobfile.Job
	options  Options
	log      logrus.FieldLogger
	progress *progress
	// life ends every connection. It outlasts the caller's context, for a last save.
	life context.Context
	end  context.CancelFunc

	store endpoint.StoreParts
	epoch int64
	// id is the checkpoint's ID, or the one that a new job's will get.
	id string
	// hadCheckpoint tells that an earlier attempt found or saved one.
	hadCheckpoint bool
	// setback ended the attempt before, and is logged once the claim has shown that it was a fault. A cutover, too, ends a runner's sessions.
	setback error
	inputs  []*input
	outlets []*outlet
	rejects *rejects
	limit   throttle
	saver   saver

	// mutex guards state and the inputs' feeds while a copy's workers run. Otherwise only the runner's goroutine has them.
	mutex sync.Mutex
	state *checkpoint.State
	// feeders lists the source tables of each target table, by mergeName.
	feeders map[model.Name][]feeder
}

func newRunner(ctx context.Context, job *jobfile.Job, options Options, progress *progress) *runner {
	r := &runner{job: job, options: options, log: options.Log, progress: progress, limit: newThrottle(job.Limit)}
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

func (r *runner) close() {
	r.closeOutlets()
	r.closeReaders()
	for _, in := range r.inputs {
		in.rules.Close()
	}
	if r.store.Store != nil && r.options.Store == nil {
		r.store.Close()
	}
	r.end()
}

func (r *runner) run(ctx context.Context) error {
	// Whatever ignores ctx ends with life.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastSavePatience, r.end) })()
	if err := r.checkAndClaim(ctx); err != nil {
		return err
	}
	if r.state == nil && r.hadCheckpoint {
		return fmt.Errorf("the checkpoint of job %s is gone, as after a restart of a server that does not keep its data: "+
			"start over with `binraft job reset`, and give it a `checkpoint` that lasts", r.job.Name)
	}
	if r.state != nil && r.state.Phase == checkpoint.CutOver {
		r.log.Infof("job %s was cut over, and has nothing more to do", r.job.Name)
		r.publish()
		return nil
	}
	if err := r.start(ctx); err != nil {
		return err
	}
	if err := r.passGuards(ctx); err != nil {
		return err
	}
	if phase := r.state.Phase; !r.hadCheckpoint && (phase == checkpoint.Done || phase == checkpoint.Streaming && r.job.Mode == jobfile.ModeFull) {
		r.progress.update(func(s *Status) { s.AlreadyDone = true })
	}
	if err := r.whileHeld(ctx, r.work); err != nil {
		return err
	}
	if r.needsNoMoreLog() {
		r.release(ctx, r.state)
	}
	return nil
}

// work takes a job that has started to its end, and saves its checkpoint however it ends.
func (r *runner) work(ctx context.Context) (err error) {
	r.state.Stop = nil
	defer func() {
		if stop := r.rejects.stop(); stop != nil && keepsRows(r.job) {
			r.state.Stop = stop
		}
		if !errors.Is(err, endpoint.ErrTakenOver) {
			err = r.rescuable(ctx, errors.Join(err, r.saveAtEnd(err)))
		}
	}()
	for r.state.Phase == checkpoint.Copying || r.state.Phase == checkpoint.CatchingUp {
		if err := r.advanceCopy(ctx); err != nil {
			return err
		}
		r.progress.update(func(s *Status) { s.LastError = "" })
	}
	r.closeReaders()
	if r.state.Phase == checkpoint.Done || r.needsNoMoreLog() {
		return nil
	} else if r.job.Mode == jobfile.ModeFull {
		r.log.Info("the cluster keeps its log from here for mode incremental, until `binraft job reset`")
		return nil
	}
	reached, err := r.until(ctx)
	if err != nil {
		return err
	}
	r.log.Infof("following the log after %s", r.describePosition())
	return r.follow(ctx, reached)
}

// until returns the test for the end of the job. Sources that read one log must each have come that far.
func (r *runner) until(ctx context.Context) (func(seen []gtid.Set) bool, error) {
	until := r.options.Until
	if until == nil {
		return func([]gtid.Set) bool { return false }, nil
	} else if len(r.inputs) == 1 {
		return func(seen []gtid.Set) bool { return seen[0].ContainsSet(*until) }, nil
	}
	logs := map[string][]int{}
	for i, in := range r.inputs {
		info, err := in.changes.Describe(ctx)
		if err != nil {
			return nil, err
		}
		logs[info.UUID] = append(logs[info.UUID], i)
	}
	return func(seen []gtid.Set) bool {
		missing := *until
		for _, sources := range logs {
			passed := missing
			for _, i := range sources {
				passed = passed.Intersect(seen[i])
			}
			missing = missing.Subtract(passed)
		}
		return missing.Empty()
	}, nil
}

func (r *runner) describePosition() string {
	var all gtid.Set
	for _, position := range r.positions() {
		all = all.Union(position)
	}
	if all.Empty() {
		return "its start"
	}
	return all.String()
}

func (r *runner) positions() []gtid.Set {
	positions := make([]gtid.Set, len(r.state.Sources))
	for i := range positions {
		positions[i] = r.state.Sources[i].Position.Clone()
	}
	return positions
}

func (r *runner) openStore() (err error) {
	if r.store = (endpoint.StoreParts{Store: r.options.Store}); r.store.Store != nil {
		return nil
	}
	store, err := r.options.Connectors.OpenStore(r.life, r.job.StoreURL(), r.job.Name)
	if err == nil {
		r.store = store
	}
	return err
}

// claim makes this the job's runner, and loads the checkpoint if there is one.
func (r *runner) claim(ctx context.Context) error {
	if err := r.openStore(); err != nil {
		return err
	}
	epoch, err := r.store.Claim(ctx, r.epoch)
	if err != nil {
		return err
	}
	r.epoch = epoch
	r.state, err = checkpoint.Load(ctx, r.store)
	return err
}
