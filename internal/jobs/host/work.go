package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
)

const (
	workInterval                 = 100 * time.Millisecond
	firstBackoff, longestBackoff = 500 * time.Millisecond, 30 * time.Second
	// callTimeout bounds a child's call, and the word that its turn has ended.
	callTimeout   = 10 * time.Second
	maxErrorRunes = 2000
)

// run is a turn on this member.
type run struct {
	name string
	turn uint64
	// life ends when the turn is over, and wanted also when its child is to save and exit.
	life, wanted context.Context
	kill, stop   context.CancelFunc
	// The rest is under the manager's mutex. live tells that a child runs.
	ended, live bool
	progress    progressLog
}

type runStatus struct {
	Turn uint64
	// Live tells that a child runs.
	Live     bool
	Progress types.JobProgress
}

// Work runs this member's turns until ctx ends, and then lets each save.
func (m *Manager) Work(ctx context.Context) {
	var running sync.WaitGroup
	for clock.Sleep(ctx, workInterval) == nil {
		m.follow(context.WithoutCancel(ctx), m.specs(), &running)
	}
	m.mutex.Lock()
	m.working = false
	for _, r := range m.runs {
		r.stop()
		time.AfterFunc(child.StopGrace, r.kill)
	}
	m.mutex.Unlock()
	running.Wait()
}

// follow brings the runs in line with the registry.
func (m *Manager) follow(life context.Context, specs map[string]spec, running *sync.WaitGroup) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.working = true
	for name, r := range m.runs {
		if s := specs[name]; s.Turn != r.turn {
			if r.kill(); r.ended {
				delete(m.runs, name)
			}
		} else if s.Stopping {
			r.stop()
		}
	}
	for name, s := range specs {
		if s.Turn == 0 || s.Member != m.config.Name || m.runs[name] != nil {
			continue
		}
		r := &run{name: name, turn: s.Turn}
		r.life, r.kill = context.WithCancel(life)
		r.wanted, r.stop = context.WithCancel(r.life)
		m.runs[name] = r
		running.Go(func() {
			m.announceEnd(r, m.supervise(r, s.File))
			m.locked(func() { r.ended = true })
		})
	}
}

func (m *Manager) locked(do func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	do()
}

func (m *Manager) health() (err error) {
	m.locked(func() {
		if !m.working {
			err = errors.New("the member is starting or stopping")
		}
	})
	return errors.Join(err, m.config.Host.InTouch())
}

func (m *Manager) runStatuses() map[string]runStatus {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	statuses := map[string]runStatus{}
	for name, r := range m.runs {
		statuses[name] = runStatus{Turn: r.turn, Live: r.live, Progress: r.progress.read()}
	}
	return statuses
}

// supervise runs one child after another, until the job ends by itself or is no longer wanted. It returns the job's Halted.
func (m *Manager) supervise(r *run, file json.RawMessage) string {
	log := m.config.Logger.WithField("job", r.name)
	parent := child.Parent{
		Log:    log,
		Answer: func(ctx context.Context, call child.Call) child.Answer { return m.answer(ctx, r, call) },
		Progress: func(progress types.JobProgress) {
			m.locked(func() {
				r.live = true
				r.progress.note(progress)
			})
		},
	}
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		// A member that has just started, or was cut off, may have read a turn that is long over.
		for m.confirm(r.wanted, r) != nil {
			if clock.Sleep(r.wanted, workInterval) != nil {
				return ""
			}
		}
		began := time.Now()
		inTouch, leave := m.whileInTouch(r.wanted)
		err := m.runChild(r.life, inTouch.Done(), parent, child.Order{Name: r.name, File: file})
		if err != nil && inTouch.Err() != nil {
			err = endpoint.Retryable(context.Cause(inTouch))
		}
		leave()
		m.locked(func() {
			p := &r.progress.latest
			r.live, p.RowsPerSecond, p.ChangesPerSecond, p.LastError = false, 0, 0, ""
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
			backoff = firstBackoff
		}
		log.WithError(err).Warnf("the job starts again in %s", backoff)
		if clock.Sleep(r.wanted, backoff) != nil {
			return ""
		}
		m.locked(func() { r.progress.latest.Counters.Restarts++ })
	}
}

// whileInTouch ends when the leader would give this member up. A pause or a deletion cannot reach it then.
func (m *Manager) whileInTouch(parent context.Context) (ctx context.Context, leave func()) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for clock.Sleep(ctx, workInterval) == nil {
			if m.config.Raft.Status().CutOff > m.config.Patience {
				cancel(fmt.Errorf("%s has lost touch with the cluster's quorum", m.config.Name))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// runChild gives a child the log through a port of its own, if its job implies that.
func (m *Manager) runChild(life context.Context, stop <-chan struct{}, parent child.Parent, order child.Order) error {
	order.Kind, order.Dir = "job", m.config.Dir
	order.MemoryLimit, order.MemoryAdvice = m.config.MemoryLimit, "give the job fewer workers, or raise --job-memory"
	job, err := jobfile.ParseSubmitted(order.File, order.Name, order.Dir)
	if err != nil {
		return err
	}
	if job.ImpliesBinlog() {
		binlog, closePort, err := m.config.Host.OpenPrivatePort(order.Name)
		if err != nil {
			return endpoint.Retryable(err)
		}
		defer closePort()
		order.Binlog = binlog
	}
	return parent.Run(life, stop, order)
}

// announceEnd tells the leader that a turn has ended. A member that is stopping tries once, and its silence does the rest.
func (m *Manager) announceEnd(r *run, halted string) {
	req := request{Op: opFinish, Name: r.name, Turn: r.turn, Halted: halted}
	for working := true; working && r.life.Err() == nil; {
		m.locked(func() { req.Last, working = r.progress.latest, m.working })
		ctx, cancel := context.WithTimeout(r.life, callTimeout)
		_, err := m.askLeader(ctx, req)
		if cancel(); err == nil || clock.Sleep(r.life, workInterval) != nil {
			return
		}
	}
}

// confirm succeeds only if the run's turn was on, and not stopping, at some time after the call began.
func (m *Manager) confirm(ctx context.Context, r *run) error {
	if err := m.sync(ctx); err != nil {
		return err
	}
	if s := m.specs()[r.name]; s.Turn != r.turn || s.Stopping {
		return endpoint.Retryable(errors.New("the job's turn on this member is over"))
	}
	return nil
}

func (m *Manager) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := m.config.Host.Sync(ctx); err != nil {
		return endpoint.Retryable(fmt.Errorf("asking the cluster's leader: %w", err))
	}
	return nil
}

func (m *Manager) answer(ctx context.Context, r *run, call child.Call) (answer child.Answer) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var err error
	switch call.Op {
	case child.Confirm:
		err = m.confirm(ctx, r)
	case child.Load:
		if err = m.sync(ctx); err == nil {
			answer.Documents, err = store.Open(m.config.Host, prefix+r.name).Load(ctx)
		}
	default:
		var stored reply
		stored, err = m.askLeader(ctx, request{Op: opStore, Name: r.name, Turn: r.turn, Call: call})
		answer.Epoch = stored.Epoch
	}
	answer.Failure = child.FailureOf(err)
	return answer
}

func (m *Manager) checkFiles(name string, file json.RawMessage) error {
	job, err := jobfile.ParseSubmitted(file, name, m.config.Dir)
	if err != nil {
		return err
	}
	return child.CheckFiles(m.config.Dir, job.Files())
}

// reset removes what a job keeps outside the registry. That too is a child's work, as it connects to the job's targets.
func (m *Manager) reset(ctx context.Context, name string, file json.RawMessage) error {
	// The child has no turn, so it can load the checkpoint and not change it.
	parent := child.Parent{
		Log: m.config.Logger.WithField("job", name),
		Answer: func(ctx context.Context, call child.Call) child.Answer {
			return m.answer(ctx, &run{name: name}, call)
		},
	}
	s := m.specs()[name]
	return m.runChild(ctx, nil, parent, child.Order{Name: name, File: file, Reset: true, NeverRan: !s.hasRun()})
}
