// Package failover replaces the source with a candidate. Its record is
// replicated and each step can be repeated, so any leader can carry it on.
// A preflight checks both servers and completes the record. The leader's Driver
// then does one step at a time, and commits the record after each.
package failover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/syncer"
)

const (
	retryDelay = 500 * time.Millisecond
	pollDelay  = 20 * time.Millisecond
	// stepTimeLimit is how long a step may keep failing before the failover gives up.
	stepTimeLimit = 30 * time.Second
	// reconnectTime is how long an old source that has just answered may fail to, before it counts as gone.
	reconnectTime = 3 * time.Second
	// drainStall is how long a read-only old source may send nothing of what the cluster lacks.
	drainStall = 10 * time.Second
)

// Syncer is what a failover needs of the syncer.Syncer.
type Syncer interface {
	Live() (syncer.Live, <-chan struct{})
	Check(ctx context.Context, settings *state.Settings) error
	AwaitConnected(ctx context.Context, generation uint64) error
}

// Config is what a Driver needs.
type Config struct {
	Group *group.Group
	// History is the member's state and log.
	History history.History
	Syncer  Syncer
	// MySQLAddr returns the address of a member from which the candidate can replicate, or "".
	MySQLAddr func(context.Context) string
	Logger    *logrus.Entry
}

// Driver runs failovers while its member leads, and otherwise keeps what it would need to take one over.
type Driver struct {
	config   Config
	state    *state.State
	keys     *keyring
	lastSeen *lastSeen
	findings localFindings
	started  time.Time // when this member did
}

// New returns a driver.
func New(config Config) *Driver {
	others := peers{config.Group}
	return &Driver{config: config, state: config.History.State, keys: newKeyring(config.History.Log, others, config.Logger), lastSeen: &lastSeen{peers: others}, started: time.Now()}
}

// Run does the duties of every member, until ctx ends.
func (d *Driver) Run(ctx context.Context) {
	var duties sync.WaitGroup
	duties.Go(func() { d.keys.maintain(ctx, d.state) })
	duties.Go(func() { d.lastSeen.followSyncer(ctx, d.config.Syncer) })
	duties.Go(func() { d.lastSeen.followLeader(ctx, d.state) })
	duties.Wait()
}

// Failover checks the candidate, begins the failover and waits for its end. A
// request for the candidate of the failover under way joins that one.
func (d *Driver) Failover(ctx context.Context, request types.FailoverRequest) (types.FailoverStatus, error) {
	return group.AsLeader(d.config.Group, func(term uint64) (types.FailoverStatus, error) {
		settings := d.state.Settings()
		if running := settings.Failover; running.Active() {
			if request.DryRun || running.Candidate.Addr != request.MySQLAddr {
				return describe(running), types.Conflict("a failover to %s is under way; wait for it, or end it with `binraft failover abort`", running.Candidate.Addr)
			}
			return d.await(ctx)
		}
		planned := newOperation(settings, request)
		if err := d.preflight(ctx, settings, planned); err != nil {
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

func (d *Driver) await(ctx context.Context) (types.FailoverStatus, error) {
	settings := d.state.AwaitSettings(ctx, func(s *state.Settings) bool { return !s.Failover.Active() || s.Failover.Stuck })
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
	return describe(d.state.Settings().Failover), nil
}

// describe puts a record, which may be nil, in the words of the REST API.
func describe(record *state.Failover) types.FailoverStatus {
	if record == nil {
		return types.FailoverStatus{State: types.FailoverNone, Plan: []string{}, Warnings: []string{}}
	}
	return types.FailoverStatus{
		State: record.State, Step: record.Step, OldSource: record.Old.Source.Addr, Candidate: record.Candidate.Addr,
		StartedAt: record.Started, FinishedAt: record.Finished, LastError: record.Error,
		Plan: record.Plan, Warnings: append([]string{}, record.Warnings...),
	}
}

// Lead carries on whatever failover is under way, until the term ends with ctx.
func (d *Driver) Lead(ctx context.Context, term uint64) {
	var failingSince time.Time
	for {
		settings := d.state.AwaitSettings(ctx, func(s *state.Settings) bool { return s.Failover.Active() })
		if settings == nil || ctx.Err() != nil {
			return
		}
		err := d.advance(ctx, term, *settings.Failover)
		if err == nil || d.state.Settings().Failover != settings.Failover {
			failingSince = time.Time{}
			continue
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		d.recordFailure(ctx, term, *settings.Failover, err, time.Since(failingSince) > stepTimeLimit || needsOperator(err))
		_ = clock.Sleep(ctx, retryDelay)
	}
}

// needsOperator tells whether no retry can fix an error, so that a fenced source is not left waiting for one.
func needsOperator(err error) bool {
	switch client.ErrorCode(err) {
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_CANT_OPEN_LIBRARY:
		return true
	}
	return errors.As(err, new(finalError))
}

// finalError is a step's own verdict that trying again is of no use.
type finalError struct{ error }

// advance does one step and records it. A change of the record by anyone else interrupts it.
func (d *Driver) advance(ctx context.Context, term uint64, record state.Failover) error {
	stepCtx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	go func(revision uint64) {
		d.state.AwaitSettings(stepCtx, func(s *state.Settings) bool { return s.Failover.Revision != revision })
		interrupt()
	}(record.Revision)

	if retry := record.State == types.FailoverRunning && record.Error != ""; !retry {
		d.config.Logger.WithField("candidate", record.Candidate.Addr).Infof("failover is %s at step %s", record.State, record.Step)
	}
	d.findings.restore(&record)
	record.Warnings, record.BeforeFence = slices.Clone(record.Warnings), maps.Clone(record.BeforeFence)
	s := &step{Driver: d, term: term, operation: operation{record: record}}
	if err := s.run(stepCtx); err != nil {
		return err
	}
	return d.commit(ctx, term, s.record, s.syncer)
}

func (d *Driver) recordFailure(ctx context.Context, term uint64, record state.Failover, failure error, giveUp bool) {
	if ctx.Err() != nil || record.Error == failure.Error() && (!giveUp || record.Stuck) {
		return
	}
	d.config.Logger.WithError(failure).Warnf("failover step %s failed", record.Step)
	record.Error = failure.Error()
	if giveUp && record.Step == types.StepOpen {
		record.Stuck = true
	} else if giveUp {
		record.State = types.FailoverAborting
	}
	_ = d.commit(ctx, term, record, nil) // the next attempt repeats it
}

func (d *Driver) commit(ctx context.Context, term uint64, record state.Failover, next *state.Syncer) error {
	command := state.Command{SetFailover: d.findings.forLog(record, d.config.Group.Status().Membership.InUse())}
	if next != nil {
		command.SetSyncer = &state.SetSyncer{Generation: d.state.Settings().Generation, Syncer: *next}
	}
	_, err := command.Commit(ctx, d.config.Group, term)
	return err
}
