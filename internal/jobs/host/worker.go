package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"binraft/api/types"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
)

const (
	workInterval                 = 100 * time.Millisecond
	firstBackoff, longestBackoff = 500 * time.Millisecond, 30 * time.Second
	// callTimeout bounds a child's call, and the request that ends its assignment.
	callTimeout   = 10 * time.Second
	maxErrorRunes = 2000
)

// worker runs the jobs that the registry assigns to this member.
type worker struct {
	config     Config
	specs      func() map[string]spec
	askLeader  func(context.Context, request) (reply, error)
	runProcess func(parent child.Parent, life, wanted context.Context, task child.Task) error
	// asking is held for each child that stores a request for a resync.
	asking *semaphore.Weighted

	mutex sync.Mutex
	// runs are by job. One stays until its process has ended and its assignment is over.
	runs map[string]*run
	// working is false while the member starts or stops, when it must get no jobs.
	working bool
}

// run is an assignment on this member.
type run struct {
	name       string
	assignment uint64
	// life ends when the assignment is over, and wanted also when its child is to save and exit.
	life, wanted context.Context
	kill, stop   context.CancelFunc
	// The rest is under the worker's mutex. live tells that a child runs.
	ended, live bool
	progress    progressLog
}

type runStatus struct {
	Assignment uint64 `json:"Turn"`
	// Live tells that a child runs.
	Live     bool
	Progress types.JobProgress
}

func (w *worker) work(ctx context.Context) {
	var running sync.WaitGroup
	for clock.Sleep(ctx, workInterval) == nil {
		if w.reconcile(context.WithoutCancel(ctx), w.specs(), &running) == 0 {
			w.config.Host.AwaitJobs(ctx)
		}
	}
	w.mutex.Lock()
	w.working = false
	for _, r := range w.runs {
		r.stop()
		time.AfterFunc(child.StopGrace, r.kill)
	}
	w.mutex.Unlock()
	running.Wait()
}

// reconcile brings the runs in line with the registry, and returns how many there are.
func (w *worker) reconcile(life context.Context, specs map[string]spec, running *sync.WaitGroup) int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.working = true
	for name, r := range w.runs {
		if s := specs[name]; s.Assignment != r.assignment {
			if r.kill(); r.ended {
				delete(w.runs, name)
			}
		} else if s.Stopping {
			r.stop()
		}
	}
	for name, s := range specs {
		if s.Assignment == 0 || s.Member != w.config.Name || w.runs[name] != nil {
			continue
		}
		r := &run{name: name, assignment: s.Assignment}
		r.life, r.kill = context.WithCancel(life)
		r.wanted, r.stop = context.WithCancel(r.life)
		w.runs[name] = r
		running.Go(func() {
			w.reportEnd(r, w.supervise(r, s.File))
			w.locked(func() { r.ended = true })
		})
	}
	return len(w.runs)
}

func (w *worker) locked(do func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	do()
}

func (w *worker) health() (err error) {
	w.locked(func() {
		if !w.working {
			err = errors.New("the member is starting or stopping")
		}
	})
	return errors.Join(err, w.config.Host.InTouch())
}

func (w *worker) runStatuses() map[string]runStatus {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	statuses := map[string]runStatus{}
	for name, r := range w.runs {
		statuses[name] = runStatus{Assignment: r.assignment, Live: r.live, Progress: r.progress.read()}
	}
	return statuses
}

// supervise runs one child after another, until the job ends by itself or is no longer wanted. It returns the job's Halted.
func (w *worker) supervise(r *run, file json.RawMessage) string {
	log := w.config.Logger.WithField("job", r.name)
	parent := child.Parent{
		Log:    log,
		Answer: w.answerFor(r),
		Progress: func(progress types.JobProgress) {
			w.locked(func() {
				r.live = true
				r.progress.note(progress)
			})
		},
	}
	for pauses := clock.Backoff(firstBackoff, longestBackoff); ; {
		// A member that has just started, or was cut off, may have read an assignment that is long over.
		for w.confirm(r.wanted, r) != nil {
			if clock.Sleep(r.wanted, workInterval) != nil {
				return ""
			}
		}
		began := time.Now()
		inTouch, leave := w.whileInTouch(r.wanted)
		err := w.runChild(r.life, inTouch, parent, child.Task{Name: r.name, File: file})
		if err != nil && inTouch.Err() != nil {
			err = endpoint.Retryable(context.Cause(inTouch))
		}
		leave()
		w.locked(func() {
			p := &r.progress.latest
			r.live, p.RowsPerSecond, p.ChangesPerSecond, p.LastError, p.GivingWay = false, 0, 0, "", ""
			if err != nil && r.wanted.Err() == nil {
				p.LastError = fmt.Sprintf("%.*s", maxErrorRunes, err)
			}
		})
		switch {
		case err == nil:
			log.Info("the job is done")
			return types.JobDone
		case r.wanted.Err() != nil:
			return ""
		case !endpoint.IsRetryable(err):
			log.WithError(err).Error("the job has stopped")
			return types.JobFailed
		case time.Since(began) > 2*longestBackoff:
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		log.WithError(err).Warnf("the job starts again in %s", pause)
		if clock.Sleep(r.wanted, pause) != nil {
			return ""
		}
		w.locked(func() { r.progress.latest.Counters.Restarts++ })
	}
}

// whileInTouch returns a context that ends once this member has been cut off for longer than Patience.
// The leader then moves its jobs, and a pause or a deletion cannot reach it.
func (w *worker) whileInTouch(parent context.Context) (ctx context.Context, leave func()) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for clock.Sleep(ctx, workInterval) == nil {
			if w.config.Raft.Status().CutOff > w.config.Patience {
				cancel(fmt.Errorf("%s has lost touch with the cluster's quorum", w.config.Name))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// runChild gives a child the log through a port of its own, if its job has no source.binlog.
func (w *worker) runChild(life, wanted context.Context, parent child.Parent, task child.Task) error {
	task.Kind, task.Dir = "job", w.config.Dir
	task.MemoryLimit, task.MemoryAdvice = w.config.MemoryLimit, "give the job fewer workers, or raise --job-memory"
	job, err := jobfile.ParseSubmitted(task.File, task.Name, task.Dir)
	if err != nil {
		return err
	}
	if job.ImpliesBinlog() && task.Resync == nil {
		parent.OpenPort = w.config.Host.OpenPrivatePort
		for i, source := range job.Sources {
			port := child.Port{Of: "job " + task.Name, Hold: cluster.HoldName(task.Name, i)}
			if own := w.config.Channel; cmp.Or(source.Channel, own) != own {
				// That channel may have a job of the same name.
				port.Channel, port.Of, port.Hold = source.Channel, port.Of+" of "+own, port.Hold+"@"+own
				if !w.config.HasChannel(source.Channel) {
					return types.NoChannel(source.Channel)
				}
			}
			parent.Ports = append(parent.Ports, port)
		}
	}
	return w.runProcess(parent, life, wanted, task)
}

// reportEnd tells the leader that an assignment has ended.
// A member that is stopping tries once: the leader ends the assignment anyway when it falls silent.
func (w *worker) reportEnd(r *run, halted string) {
	req := request{Op: opFinish, Name: r.name, Assignment: r.assignment, Halted: halted}
	for working := true; working && r.life.Err() == nil; {
		w.locked(func() { req.Last, working = r.progress.latest, w.working })
		ctx, cancel := context.WithTimeout(r.life, callTimeout)
		_, err := w.askLeader(ctx, req)
		if cancel(); err == nil || clock.Sleep(r.life, workInterval) != nil {
			return
		}
	}
}

// confirm succeeds only if the run's assignment was current, and not stopping, at some time after the call began.
func (w *worker) confirm(ctx context.Context, r *run) error {
	if err := w.sync(ctx); err != nil {
		return err
	}
	if s := w.specs()[r.name]; s.Assignment != r.assignment || s.Stopping {
		return endpoint.Retryable(errors.New("the job's turn on this member is over"))
	}
	return nil
}

func (w *worker) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := w.config.Host.Sync(ctx); err != nil {
		return endpoint.Retryable(fmt.Errorf("asking the cluster's leader: %w", err))
	}
	return nil
}

// answerFor returns what serves the calls of a run's child.
func (w *worker) answerFor(r *run) func(context.Context, child.Call) (child.Answer, error) {
	return func(ctx context.Context, call child.Call) (child.Answer, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		switch call.Op {
		case child.Confirm:
			return child.Answer{}, w.confirm(ctx, r)
		case child.Load:
			if err := w.sync(ctx); err != nil {
				return child.Answer{}, err
			}
			return store.Open(w.config.Host, prefix+r.name).Answer(ctx, call)
		case child.ReadRequests:
			// This member's copy will do: a request that it lacks yet is found by the next call.
			requests, err := store.Open(w.config.Host, prefix+r.name).ReadRequests(ctx)
			return child.Answer{Requests: requests}, err
		case child.SwapRequests:
			stored, err := w.askLeader(ctx, request{Op: opRequests, Name: r.name, Call: call})
			if err == nil {
				err = w.sync(ctx) // so that the next read is not older
			}
			return child.Answer{Swapped: stored.Swapped}, err
		}
		stored, err := w.askLeader(ctx, request{Op: opStore, Name: r.name, Assignment: r.assignment, Call: call})
		return child.Answer{Epoch: stored.Epoch}, err
	}
}

// reset removes what a job keeps outside the registry. That too is a child's work, as it connects to the job's targets.
func (w *worker) reset(ctx context.Context, name string, file json.RawMessage) error {
	// The child has no assignment, so it can load the checkpoint and not change it.
	parent := child.Parent{Log: w.config.Logger.WithField("job", name), Answer: w.answerFor(&run{name: name})}
	s := w.specs()[name]
	return w.runChild(ctx, context.Background(), parent, child.Task{Name: name, File: file, Reset: true, NeverRan: !s.hasRun()})
}
