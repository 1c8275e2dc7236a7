package applier

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	// filterInterval is how often a job that follows the log asks the cluster for the source's binlog filters.
	filterInterval = 5 * time.Second
	// restartPatience is how long a job that has run tries a server whose refusal may be part of a restart.
	restartPatience = 20 * time.Second
)

// checkAndClaim runs the preflight, and claims the job. A new runner that is refused
// has changed nothing, and has not displaced the runner that the job may have.
func (r *runner) checkAndClaim(ctx context.Context) (err error) {
	// A runner that tries again first learns whether the job is still its own. A caller's store need not load before a claim.
	retry := r.epoch != 0
	claimsFirst := retry || r.options.Store != nil
	if claimsFirst {
		err = r.claim(ctx)
	} else if err = r.openStore(); err == nil {
		// Only a server's refusal belongs in the report. A checkpoint that is damaged must not pass for none.
		if r.state, err = checkpoint.Load(ctx, r.store); err != nil && client.ErrorCode(err) == 0 {
			return err
		}
	}
	if r.setback != nil && !errors.Is(err, endpoint.ErrTakenOver) {
		r.log.Warnf("%v; trying again", r.setback)
	}
	if err != nil && (retry || errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err)) {
		return err
	}
	if err != nil || r.hasWork() {
		attempt := preflight.Attempt{Job: r.job, Checkpoint: r.state, CheckpointErr: err, Retry: retry, SourcesOnly: r.options.Writer != nil,
			Connectors: r.options.Connectors, Log: r.log}
		if err := attempt.Check(ctx); err != nil {
			return err
		}
	}
	if claimsFirst {
		return nil
	}
	return r.claim(ctx)
}

// hasWork tells a job that is going to write.
func (r *runner) hasWork() bool {
	if r.state == nil {
		return !r.hadCheckpoint
	}
	phase := r.state.Phase
	return phase != checkpoint.Done && phase != checkpoint.CutOver && (phase != checkpoint.Streaming || r.job.Mode != jobfile.ModeFull)
}

// watchFilters calls stop if the source comes to keep the job's tables out of its log, which would look like having no lag.
// The attempt's checkpoint must not change meanwhile.
func watchFilters(ctx context.Context, attempt *preflight.Attempt, stop func(error)) {
	for clock.Sleep(ctx, filterInterval) == nil {
		if err := attempt.ReportedFilters(ctx); err != nil && ctx.Err() == nil {
			stop(err)
		}
	}
}

// restartTries makes two refusals retryable for a while. MySQL refuses good logins in
// the last moments of a shutdown, and many a server comes up read-only until it is opened.
type restartTries struct{ first, last time.Time }

// judge takes the outcome of an attempt at a job that has a checkpoint.
func (l *restartTries) judge(err error) error {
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
