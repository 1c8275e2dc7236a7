package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"binraft/applier/checkpoint"
	"binraft/applier/cluster"
	"binraft/applier/endpoint"
	"binraft/applier/ends"
	"binraft/applier/jobfile"
	"binraft/applier/mirror"
	"binraft/applier/model"
	"binraft/applier/mysqlread"
	"binraft/applier/mysqlwrite"
	"binraft/applier/rules"
	"binraft/applier/stream"
	"binraft/internal/gtid"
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

	store endpoint.Store
	epoch int64
	// hadCheckpoint tells that an earlier attempt found or saved one.
	hadCheckpoint bool
	inputs        []*input
	outlets       []*outlet
	rejects       *rejects
	limit         throttle
	saver         saver

	// mutex guards state and the inputs' feeds while a copy's workers run. Otherwise only the runner's goroutine has them.
	mutex sync.Mutex
	state *checkpoint.State
	// feeders lists the source tables of each target table, by mergeName.
	feeders map[model.Name][]feeder
}

// input is a source.
type input struct {
	jobfile.Source
	rules *rules.Rules
	// reader is open only while tables are copied. mysql is the same, if it is one.
	reader endpoint.Reader
	mysql  *mysqlread.Reader
	// moments are those of mysql, or of the mirror that it is open on.
	moments moments
	mirror  *mirror.Mirror
	feeds   map[*model.Table]*feed
}

// moments says as of which of the source's transactions a server's rows are.
type moments interface {
	// Executed are visible. Holdings adds those that may be.
	Executed(ctx context.Context) (gtid.Set, error)
	Holdings(ctx context.Context) (gtid.Set, error)
	Pin(ctx context.Context, tables []model.Name, sessions int, log logrus.FieldLogger) (*mysqlread.Snapshot, error)
}

// copyURL is where the rows of a copy are read.
func (in *input) copyURL() jobfile.URL {
	if in.Snapshot.URL.IsZero() {
		return in.URL
	}
	return in.Snapshot.URL
}

// outlet is a target, or one shard of it.
type outlet struct {
	endpoint.Settings
	writer endpoint.Writer
	// applied is what it had at the start, by its own record.
	applied []gtid.Set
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
	if r.store != nil && r.options.Store == nil {
		r.store.Close()
	}
	r.end()
}

func (r *runner) run(ctx context.Context) (err error) {
	// Whatever ignores ctx ends with life.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastSavePatience, r.end) })()
	if err := r.claim(ctx); err != nil {
		return err
	}
	if r.state == nil && r.hadCheckpoint {
		return fmt.Errorf("the checkpoint of job %s is gone, as after a restart of a server that does not keep its data: "+
			"run the job again to start over, and give it a `checkpoint` that lasts", r.job.Name)
	}
	if r.state != nil && r.state.Phase == checkpoint.CutOver {
		r.log.Infof("job %s was cut over, and has nothing more to do", r.job.Name)
		r.publish()
		return nil
	}
	if err := r.start(ctx); err != nil {
		return err
	}
	defer r.keepHolds(ctx)()
	defer func() {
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
	if r.state.Phase == checkpoint.Done {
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
		info, err := cluster.Describe(ctx, in.Binlog.Endpoints())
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
	if r.store = r.options.Store; r.store != nil {
		return nil
	}
	store, err := ends.OpenStore(r.life, r.job, r.log)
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

func isDatabase(url jobfile.URL) bool { return url.Scheme == "mysql" || url.Scheme == "postgres" }

func anyURL(jobfile.URL) bool { return true }

func (r *runner) closeOutlets() {
	for _, o := range r.outlets {
		o.writer.Close()
	}
	r.outlets = nil
}

func (r *runner) openOutlets(wanted func(jobfile.URL) bool) error {
	open := r.options.Writer
	if open == nil {
		open = func(ctx context.Context, settings endpoint.Settings) (endpoint.Writer, error) {
			return ends.OpenWriter(ctx, settings, r.options.Stdout)
		}
	}
	for i := range r.job.Targets {
		for shard, url := range r.job.Targets[i].Shards {
			if !wanted(url) {
				continue
			}
			settings := endpoint.Settings{Job: r.job, Target: &r.job.Targets[i], URL: url, Shard: shard, Epoch: r.epoch,
				Distinct: copiesDistinctRows(r.job), Resumes: r.state != nil && r.state.Phase == checkpoint.Copying, Log: r.log}
			writer, err := open(r.life, settings)
			if err != nil {
				return fmt.Errorf("target %s: %w", url, err)
			}
			r.outlets = append(r.outlets, &outlet{Settings: settings, writer: writer, applied: make([]gtid.Set, len(r.job.Sources))})
		}
	}
	return nil
}

// eachOutlet calls do for all outlets side by side, and lets each finish.
func (r *runner) eachOutlet(do func(int, *outlet) error) error {
	if len(r.outlets) == 1 {
		return do(0, r.outlets[0])
	}
	errs := make([]error, len(r.outlets))
	var group errgroup.Group
	for i, o := range r.outlets {
		group.Go(func() error {
			errs[i] = do(i, o)
			return errs[i]
		})
	}
	first := group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !endpoint.IsPassing(err) }); i >= 0 {
		return errs[i]
	}
	return first
}

func (r *runner) fence(ctx context.Context) error {
	return r.eachOutlet(func(_ int, o *outlet) error {
		fenced, records := o.writer.(endpoint.Fenced)
		if !records {
			return nil
		}
		applied, err := fenced.Fence(ctx, r.epoch)
		for i := range applied {
			o.applied[i] = applied[i].Clone()
		}
		return err
	})
}

func (r *runner) forget(ctx context.Context) error {
	return r.eachOutlet(func(_ int, o *outlet) error {
		if fenced, records := o.writer.(endpoint.Fenced); records {
			return fenced.Forget(ctx)
		}
		return nil
	})
}

func (r *runner) openReaders() error {
	for _, in := range r.inputs {
		if in.reader != nil {
			continue
		}
		reader, err := ends.OpenReader(r.life, r.job, in.copyURL())
		if err != nil {
			return fmt.Errorf("source %s: %w", in.copyURL(), err)
		}
		in.reader = reader
		in.mysql, _ = reader.(*mysqlread.Reader)
		if in.moments = in.mysql; !in.Snapshot.URL.IsZero() {
			in.mirror = mirror.New(in.mysql, in.Snapshot)
			in.moments = in.mirror
		}
	}
	return nil
}

func (r *runner) closeReaders() {
	for _, in := range r.inputs {
		if in.reader != nil {
			in.reader.Close()
			in.reader, in.mysql = nil, nil
		}
	}
}

// streamConfig reads a source's log from the checkpoint on.
func (r *runner) streamConfig(i int, at *checkpoint.Source) stream.Config {
	in := r.inputs[i]
	skip, _ := gtid.Parse(r.job.Skip) // the job file has checked it
	var own []*model.Table
	if !r.job.TwoWay.IsZero() {
		own = mysqlwrite.Traces()
	}
	return stream.Config{Source: i, Own: own, Members: in.Binlog.Endpoints(), From: at.Position.Clone(), Catalog: at.Catalog,
		Schemas: in.rules.SelectsSchema, Selects: in.rules.Selects, Skip: skip, Log: r.log}
}
