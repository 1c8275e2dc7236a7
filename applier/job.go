// Package applier runs jobs: it copies tables from a source, then follows the source's log in a cluster, and writes
// both through rules to one or more targets. It is the way in to package engine, and decides when to try again.
package applier

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/engine"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/twoway"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	firstPause, longestPause = 100 * time.Millisecond, 3 * time.Second
	// startPatience is how long a job tries servers that it has never reached. A wrong address is likelier than an outage.
	startPatience = 5 * time.Second
)

type (
	// Options are what a caller adds to a job file.
	Options = engine.Options
	// Status is how far a job has come, and TableProgress the copy of one table.
	Status        = progress.Status
	TableProgress = progress.TableProgress
)

// Checking is the phase of a job until it has a checkpoint's.
const Checking = progress.Checking

// Run runs a job to its end, and resumes from the checkpoint after every retryable error.
func Run(ctx context.Context, job *jobfile.Job, options Options) (Status, error) {
	tracker := progress.New()
	defer tracker.ReportTo(options.Report)()
	if err := engine.CheckScope(ctx, job, options.Connectors); err != nil {
		return tracker.Status(), err
	}
	began, pauses := time.Now(), clock.Backoff(firstPause, longestPause)
	var epoch int64
	var known bool
	var previous error
	var restarts restartTries
	history := resync.History{}
	for {
		started := time.Now()
		attempt := engine.NewAttempt(ctx, job, options, tracker)
		attempt.Epoch, attempt.HadCheckpoint, attempt.PreviousErr, attempt.History = epoch, known, previous, history
		err := attempt.Run(ctx)
		attempt.Close()
		epoch, known = attempt.Epoch, attempt.HasCheckpoint()
		if errors.Is(err, endpoint.ErrTakenOver) && engine.WasCutOver(ctx, job, options) {
			tracker.Update(func(s *Status) { s.Phase, s.LastError = checkpoint.CutOver, "" })
			err = nil
		}
		if err != nil && ctx.Err() != nil {
			return tracker.Status(), ctx.Err()
		}
		if known {
			err = restarts.classify(err)
		}
		if !endpoint.IsRetryable(err) || !known && time.Since(began) > startPatience {
			return tracker.Status(), err
		}
		if time.Since(started) > 2*longestPause || errors.Is(err, twoway.ErrFitted) {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		tracker.Update(func(s *Status) { s.LastError = err.Error() })
		if previous = nil; pause == firstPause && epoch != 0 {
			previous = err
		} else {
			options.Log.Warnf("%v; trying again in %s", err, pause)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return tracker.Status(), err
		}
	}
}

// Reset forgets a job's checkpoint, and ends its runner. The rows on its targets stay.
func Reset(ctx context.Context, job *jobfile.Job, options Options) error {
	return engine.Reset(ctx, job, options)
}

// Retire ends a job for good, after a cutover. Its runner exits with success.
func Retire(ctx context.Context, job *jobfile.Job, options Options) error {
	return engine.Retire(ctx, job, options)
}

// CheckScope fails if the job's store has a checkpoint of its name that its file does not fit.
func CheckScope(ctx context.Context, job *jobfile.Job) error { return engine.CheckScope(ctx, job, nil) }

// restartPatience is how long a job that has run tries a server whose refusal may be part of a restart.
const restartPatience = 20 * time.Second

// restartTries makes two refusals retryable for a while. MySQL refuses good logins in
// the last moments of a shutdown, and many a server comes up read-only until it is opened.
type restartTries struct{ first, last time.Time }

// classify takes the outcome of an attempt at a job that has a checkpoint.
func (l *restartTries) classify(err error) error {
	if !client.RefusedLogin(err) && client.ErrorCode(err) != mysql.ER_OPTION_PREVENTS_STATEMENT {
		l.first = time.Time{}
		return err
	}
	// A refusal long after the last is that of another restart.
	if l.first.IsZero() || time.Since(l.last) > restartPatience {
		l.first = time.Now()
	}
	if l.last = time.Now(); l.last.Sub(l.first) < restartPatience {
		return endpoint.Retryable(err)
	}
	return err
}
