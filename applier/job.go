// Package applier runs jobs: it copies tables from a source, then follows the
// source's log in a cluster, and writes both through rules to one or more targets.
package applier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

const (
	firstPause, longestPause = 100 * time.Millisecond, 3 * time.Second
	// startPatience is how long a job tries ends that it has never reached. A wrong address is likelier than an outage.
	startPatience = 5 * time.Second
)

// Options are what a caller adds to a job file.
type Options struct {
	Log    logrus.FieldLogger
	Stdout io.Writer
	// Until, if set, ends the job once it has applied these transactions.
	Until *gtid.Set
	// Report is called about five times a second.
	Report func(Status)
	// BufferBytes, if set, is how much of the log is decoded ahead, and how much makes a batch.
	BufferBytes int
	// Connectors, if any, take the place of the built-in ones of their schemes.
	Connectors connector.Table
	// Store and Writer, if set, take the place of those that the job file names.
	Store  endpoint.Store
	Writer func(context.Context, endpoint.WriterSettings) (endpoint.WriterParts, error)
}

// Run runs a job to its end, and resumes from the checkpoint after every error that may pass.
func Run(ctx context.Context, job *jobfile.Job, options Options) (Status, error) {
	progress := newProgress()
	defer progress.reportTo(options.Report)()
	if err := checkStoredScope(ctx, job, options.Connectors); err != nil {
		return progress.status(), err
	}
	began, pauses := time.Now(), clock.Backoff(firstPause, longestPause)
	var epoch int64
	var known bool
	var setback error
	var restarts restartTries
	for {
		attempt := time.Now()
		r := newRunner(ctx, job, options, progress)
		r.epoch, r.hadCheckpoint, r.setback = epoch, known, setback
		err := r.run(ctx)
		r.close()
		epoch, known = r.epoch, known || r.state != nil
		if errors.Is(err, endpoint.ErrTakenOver) && wasCutOver(ctx, job, options) {
			progress.update(func(s *Status) { s.Phase, s.LastError = checkpoint.CutOver, "" })
			err = nil
		}
		if err != nil && ctx.Err() != nil {
			return progress.status(), ctx.Err()
		}
		if known {
			err = restarts.judge(err)
		}
		if !endpoint.IsRetryable(err) || !known && time.Since(began) > startPatience {
			return progress.status(), err
		}
		if time.Since(attempt) > 2*longestPause || errors.Is(err, errFitted) {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		progress.update(func(s *Status) { s.LastError = err.Error() })
		if setback = nil; pause == firstPause && epoch != 0 {
			setback = err
		} else {
			options.Log.Warnf("%v; trying again in %s", err, pause)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return progress.status(), err
		}
	}
}

// wasCutOver waits a moment for the word of a cutover, which claims the job before it can write.
func wasCutOver(ctx context.Context, job *jobfile.Job, options Options) bool {
	const looks, pause = 10, 200 * time.Millisecond
	r := newRunner(ctx, job, options, newProgress())
	defer r.close()
	if r.openStore() != nil {
		return false
	}
	for range looks {
		state, err := checkpoint.LoadProgress(ctx, r.store)
		if err != nil || state == nil {
			return false
		} else if state.Phase == checkpoint.CutOver {
			return true
		} else if clock.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return false
}

// Reset forgets a job's checkpoint, and ends its runner. The rows on its targets stay.
func Reset(ctx context.Context, job *jobfile.Job, options Options) error {
	r := newRunner(ctx, job, options, newProgress())
	defer r.close()
	if err := r.openStore(); err != nil {
		return err
	}
	former, err := r.admitReset(ctx)
	if err != nil {
		return err
	}
	if err := r.store.Reset(ctx); err != nil {
		return err
	}
	if err := r.openOutlets(hasTables); err != nil {
		return err
	}
	if err := r.forget(ctx); err != nil {
		return err
	}
	r.release(ctx, former)
	return nil
}

// Retire ends a job for good, after a cutover. Its runner exits with success.
func Retire(ctx context.Context, job *jobfile.Job, options Options) error {
	r := newRunner(ctx, job, options, newProgress())
	defer r.close()
	if err := r.claim(ctx); err != nil {
		return err
	} else if r.state == nil {
		return fmt.Errorf("job %s has no checkpoint", job.Name)
	}
	r.state.Phase = checkpoint.CutOver
	if err := r.save(ctx); err != nil {
		return err
	}
	if err := r.openOutlets(hasTables); err != nil {
		return err
	}
	if err := r.fence(ctx); err != nil {
		return err
	}
	r.release(ctx, r.state)
	return nil
}
