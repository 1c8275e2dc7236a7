package syncer

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// startWait bounds the wait for the first run with new settings.
const startWait = 15 * time.Second

// Start checks the source that the request describes, and unless it is a dry run follows it.
func (s *Syncer) Start(ctx context.Context, term uint64, request types.SyncerRequest) (types.SyncerStatus, error) {
	current, err := s.changeable()
	if err != nil {
		return types.SyncerStatus{}, err
	}
	progress := s.config.State.Progress()
	wanted := *current
	if wanted.Syncer, err = merge(current.Syncer, request, progress.File == 0); err != nil {
		return types.SyncerStatus{}, err
	}
	facts, plan, err := s.check(ctx, &wanted, progress)
	if err != nil {
		return types.SyncerStatus{}, Refusal(err)
	}
	// Only what is missing now stays accepted, so a wide set does not cover a later loss.
	wanted.Syncer.AcceptMissing = wanted.Syncer.AcceptMissing.Intersect(plan.lacking.Union(plan.skipped))
	if wanted.Syncer.Suspect == facts.UUID {
		wanted.Syncer.Suspect = uuid.Nil
	}
	if request.DryRun {
		status := describe(&wanted, progress)
		status.Status, status.SourceUUID, status.Warnings = runningWord(current.Syncer.Running), facts.UUID.String(), append(status.Warnings, facts.Warnings...)
		if facts.Filters != nil && facts.Filters.Any() {
			status.Warnings = append(status.Warnings, whyFiltered(*facts.Filters))
		}
		return status, nil
	}
	generation := current.Generation
	if live, _ := s.Live(); !live.Connected || !wanted.Syncer.Equal(current.Syncer) {
		if err := s.set(ctx, term, generation, wanted.Syncer); err != nil {
			return types.SyncerStatus{}, err
		}
		generation++
	}
	if err := s.AwaitConnected(ctx, generation); err != nil {
		return types.SyncerStatus{}, Refusal(err)
	}
	return s.Status(), nil
}

// Check tells whether a run with the given settings would accept its source.
func (s *Syncer) Check(ctx context.Context, settings *state.Settings) error {
	_, _, err := s.check(ctx, settings, s.config.State.Progress())
	return err
}

func (s *Syncer) check(ctx context.Context, settings *state.Settings, progress state.Progress) (Facts, resumption, error) {
	dialer := &dialer{endpoint: settings.Syncer.Source}
	defer dialer.close()
	conn, err := dialer.connect(ctx)
	if err != nil {
		return Facts{}, resumption{}, err
	}
	facts, err := Inspect(conn, settings)
	if err != nil {
		return facts, resumption{}, err
	}
	plan, err := planResumption(conn, facts, settings, progress)
	if err == nil {
		err = comparison{dialer, s.config.History, facts.UUID}.run(ctx, &plan)
	}
	return facts, plan, err
}

// Refusal gives a failed check of a source its HTTP status.
func Refusal(err error) error {
	var unfit *UnfitError
	var unsafe *UnsafeError
	switch {
	case types.StatusOf(err) != 0:
		return err
	case errors.As(err, &unfit), errors.As(err, &unsafe):
		return types.Conflict("%v", err)
	default:
		return types.BadGateway("%v", err)
	}
}

// AwaitConnected waits until the given generation of the settings streams and
// the source's safety is known, or its first run has failed.
func (s *Syncer) AwaitConnected(ctx context.Context, generation uint64) error {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	for {
		live, changed := s.Live()
		settings := s.config.State.Settings()
		switch {
		case settings.Syncer.Halted != "":
			return &UnsafeError{Reason: settings.Syncer.Halted}
		case settings.Generation > generation:
			return types.Conflict("%v", state.ErrOutdated)
		case live.Generation == generation && live.Err != nil:
			return live.Err
		case live.Generation == generation && live.Connected && live.Sampled:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return types.Unavailable("the settings are stored, but the syncer is not streaming yet; see its status")
		}
	}
}

// Stop ends the dump, and keeps the settings.
func (s *Syncer) Stop(ctx context.Context, term uint64) (types.SyncerStatus, error) {
	current, err := s.changeable()
	if err == nil && current.Syncer.Running {
		stopped := current.Syncer
		stopped.Running = false
		err = s.set(ctx, term, current.Generation, stopped)
	}
	return s.Status(), err
}

func (s *Syncer) changeable() (*state.Settings, error) {
	settings := s.config.State.Settings()
	if settings.Failover.Active() {
		return nil, types.Conflict("a failover to %s is under way; wait for it, or end it with `binraft failover abort`", settings.Failover.Candidate.Addr)
	}
	return settings, nil
}

func (s *Syncer) set(ctx context.Context, term, generation uint64, next state.Syncer) error {
	_, err := state.Command{SetSyncer: &state.SetSyncer{Generation: generation, Syncer: next}}.Commit(ctx, s.config.Raft, term)
	return err
}

// merge returns the settings as the request leaves them.
func merge(next state.Syncer, request types.SyncerRequest, empty bool) (state.Syncer, error) {
	next.Running, next.Halted = true, ""
	types.Override(&next.Source.Addr, request.MySQLAddr)
	types.Override(&next.Source.User, request.MySQLUser)
	types.Override(&next.Source.Password, request.MySQLPassword)
	types.Override(&next.Source.TLS, (*client.TLS)(request.TLS))
	types.Override(&next.SemiSync, request.SemiSync)
	types.Override(&next.ID, request.SyncerID)
	types.Override(&next.BytesPerSecond, (*int64)(request.BytesPerSecond))
	if next.Source.Addr == "" || next.Source.User == "" {
		return next, types.Invalid("the first start needs mysql_addr and mysql_user")
	}
	if request.SyncerUUID != nil {
		var err error
		if next.UUID, err = uuid.Parse(*request.SyncerUUID); err != nil && *request.SyncerUUID != "" {
			return next, types.Invalid("syncer_uuid: %v", err)
		}
	}
	if request.AcceptMissing != nil {
		accepted, err := gtid.Parse(*request.AcceptMissing)
		if err != nil {
			return next, types.Invalid("accept_missing: %v", err)
		}
		next.AcceptMissing = next.AcceptMissing.Union(accepted)
	}
	if request.StartFrom == nil {
		return next, nil
	}
	startFrom, err := canonicalStart(*request.StartFrom)
	if err == nil && !empty && startFrom != next.StartFrom {
		err = types.Conflict("start_from applies only to an empty cluster, and this one goes on from what it holds; leave it out")
	}
	next.StartFrom = startFrom
	return next, err
}

func canonicalStart(text string) (string, error) {
	switch word := strings.ToLower(strings.TrimSpace(text)); word {
	case "", types.StartEarliest:
		return "", nil
	case types.StartNow:
		return word, nil
	}
	set, err := gtid.Parse(text)
	if err != nil {
		return "", types.Invalid("start_from is earliest, now or a GTID set: %v", err)
	}
	return set.String(), nil
}
