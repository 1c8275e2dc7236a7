package failover

import (
	"cmp"
	"context"
	"errors"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
)

// Failover checks the candidate, begins the failover and waits for its end. A
// request for the candidate of the failover under way joins that one.
func (d *Driver) Failover(ctx context.Context, request types.FailoverRequest) (types.FailoverStatus, error) {
	return group.AsLeader(d.config.Group, func(term uint64) (types.FailoverStatus, error) {
		settings := d.state.Settings()
		if running := settings.Failover; running.Active() {
			if request.DryRun || !asksFor(request, settings, running) {
				return describe(running), types.Conflict("a failover to %s is under way; wait for it, or end it with `binraft failover abort`", cmp.Or(running.Candidate.Addr, "an instance"))
			}
			return d.await(ctx)
		}
		planned, err := d.plan(ctx, settings, request)
		if err != nil {
			return types.FailoverStatus{}, err
		}
		record := &planned.record
		if request.DryRun {
			record.State, record.Step, record.Started = types.FailoverDryRun, "", time.Time{}
			return describe(record), nil
		}
		if err := d.storeSecrets(ctx, planned); err != nil {
			return types.FailoverStatus{}, err
		}
		command := state.Command{SetFailover: d.findings.forLog(*record, d.config.Group.Status().Membership.InUse())}
		command.Events = d.config.Group.Sign(d.event(record, types.EventFailoverStarted, "an operator has asked for %s to replace the source %s", d.nameOf(record.Candidate.Addr), d.nameOf(record.Old.Source.Addr)))
		if draining := settings.Syncer; !draining.Running && draining.Halted == "" && record.OldAccess != nil {
			draining.Running = true
			command.SetSyncer = &state.SetSyncer{Generation: settings.Generation, Syncer: draining}
		}
		if _, err := command.Commit(ctx, d.config.Group, term); err != nil {
			return types.FailoverStatus{}, err
		}
		return d.await(ctx)
	})
}

// asksFor tells whether a request names the candidate of the running failover, or leaves the choice open.
func asksFor(request types.FailoverRequest, settings *state.Settings, running *state.Failover) bool {
	if request.Instance != "" {
		named, found := settings.Topology.ByName(request.Instance)
		return found && named.UUID == running.CandidateUUID
	}
	return request.MySQLAddr == "" || request.MySQLAddr == running.Candidate.Addr
}

// plan returns the failover to the candidate that the request names, or else to the best instance that passes the preflight.
func (d *Driver) plan(ctx context.Context, settings *state.Settings, request types.FailoverRequest) (planned *operation, refusal error) {
	candidates := []state.Instance{{Addr: request.MySQLAddr}}
	if request.Instance != "" {
		named, found := settings.Topology.ByName(request.Instance)
		if !found {
			return nil, types.NotFound("the cluster has no instance named %q; see `binraft instance list`", request.Instance)
		}
		candidates[0] = named
	} else if request.MySQLAddr == "" {
		var err error
		if candidates, err = d.config.Candidates(ctx, request.AdminUser != ""); err != nil {
			return nil, err
		}
	} else if err := d.config.RefuseOwnPort(ctx, request.MySQLAddr); err != nil {
		return nil, err
	}
	for _, candidate := range candidates {
		request.MySQLAddr = candidate.Addr
		planned = newOperation(settings, request)
		err := d.preflight(ctx, settings, planned)
		if err == nil {
			return planned, nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return nil, refusal
}

func (d *Driver) await(ctx context.Context) (types.FailoverStatus, error) {
	settings := d.state.AwaitSettings(ctx, func(s *state.Settings) bool { return !s.Failover.Active() || s.Failover.Stuck && !s.Failover.Automatic })
	if settings == nil {
		return types.FailoverStatus{}, types.Unavailable("the failover goes on; follow it with `binraft failover status`")
	}
	switch record := settings.Failover; {
	case record.Stuck && record.Active():
		return describe(record), types.BadGateway("%s is the source now, but does not take writes yet, and the cluster keeps trying: %s", record.Candidate.Addr, record.Error)
	case record.State == types.FailoverAborted:
		return describe(record), types.Conflict("the failover was aborted at step %s: %s", record.Step, record.Error)
	default:
		return describe(record), nil
	}
}

// AbortFailover ends the failover under way, and waits until the servers are put back.
func (d *Driver) AbortFailover(ctx context.Context) (types.FailoverStatus, error) {
	return group.AsLeader(d.config.Group, func(term uint64) (types.FailoverStatus, error) {
		for {
			running := d.state.Settings().Failover
			if !running.Active() {
				return describe(running), types.Conflict("no failover is under way")
			}
			aborting := *running
			aborting.State, aborting.Error = types.FailoverAborting, "an operator asked for it"
			aborting.Cancelled = aborting.Automatic
			if err := d.commit(ctx, term, aborting, nil); err == nil {
				break
			} else if !errors.Is(err, state.ErrOutdated) {
				return describe(running), err
			}
		}
		if d.state.AwaitSettings(ctx, func(s *state.Settings) bool { return !s.Failover.Active() }) == nil {
			return types.FailoverStatus{}, types.Unavailable("the abort goes on; follow it with `binraft failover status`")
		}
		return describe(d.state.Settings().Failover), nil
	})
}

// FailoverStatus describes the running or the latest failover.
func (d *Driver) FailoverStatus(context.Context) (types.FailoverStatus, error) {
	record := d.state.Settings().Failover
	status := describe(record)
	if record.Active() {
		status.Progress = d.progress.Load()
	}
	return status, nil
}

// describe puts a record, which may be nil, in the words of the REST API.
func describe(record *state.Failover) types.FailoverStatus {
	if record == nil {
		return types.FailoverStatus{State: types.FailoverNone, Plan: []string{}, Warnings: []string{}}
	}
	return types.FailoverStatus{
		State: record.State, Step: record.Step, OldSource: record.Old.Source.Addr, Candidate: record.Candidate.Addr,
		StartedAt: record.Started, FinishedAt: record.Finished, LastError: record.Error,
		Automatic: record.Automatic, Plan: record.Plan, Warnings: append([]string{}, record.Warnings...),
	}
}
