package engine

import (
	"context"
	"errors"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// filterInterval is how often a job that follows the log asks the cluster for the source's binlog filters.
const filterInterval = 5 * time.Second

// checkAndClaim runs the preflight, and claims the job. A new runner that is refused
// has changed nothing, and has not displaced the runner that the job may have.
func (a *Attempt) checkAndClaim(ctx context.Context) (err error) {
	// A runner that tries again first learns whether the job is still its own. A caller's store need not load before a claim.
	retry := a.Epoch != 0
	claimsFirst := retry || a.options.Store != nil
	if claimsFirst {
		err = a.claim(ctx)
	} else if err = a.openStore(); err == nil {
		// Only a server's refusal belongs in the report. A checkpoint that is damaged must not pass for none.
		if a.checkpoint.State, err = checkpoint.Load(ctx, a.checkpoint.Store); err != nil && client.ErrorCode(err) == 0 {
			return err
		}
	}
	if a.PreviousErr != nil && !errors.Is(err, endpoint.ErrTakenOver) {
		a.log.Warnf("%v; trying again", a.PreviousErr)
	}
	if err != nil && (retry || errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err)) {
		return err
	}
	if err != nil || a.hasWork() {
		attempt := preflight.Attempt{Job: a.job, Checkpoint: a.checkpoint.State, CheckpointErr: err, Retry: retry, SourcesOnly: a.options.Writer != nil,
			Connectors: a.options.Connectors, Log: a.log}
		if was := a.checkpoint.State; was != nil {
			attempt.Edited, attempt.Widened = edited(a.job, was.Scope), widens(a.job, was.Scope)
		}
		if err := attempt.Check(ctx); err != nil {
			return err
		}
	}
	if claimsFirst {
		return nil
	}
	return a.claim(ctx)
}

// hasWork tells a job that is going to write.
func (a *Attempt) hasWork() bool {
	if a.checkpoint.State == nil {
		return !a.HadCheckpoint
	}
	phase := a.checkpoint.Phase
	if phase != checkpoint.CutOver && (len(a.checkpoint.Resyncs) > 0 || edited(a.job, a.checkpoint.Scope)) {
		return true
	}
	return phase != checkpoint.Done && phase != checkpoint.CutOver && (phase != checkpoint.Streaming || a.job.Mode != jobfile.ModeFull)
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
