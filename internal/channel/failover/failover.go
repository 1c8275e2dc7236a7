// Package failover replaces the source with a candidate. Its record is
// replicated and each step can be repeated, so any leader can carry it on.
// For an operator's request, a preflight checks both servers and completes the record. The supervisor writes
// that of an automatic failover. The leader's Driver then does one step at a time, and commits the record after each.
package failover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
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
	firstRetryDelay, retryDelay = 25 * time.Millisecond, 500 * time.Millisecond
	pollDelay                   = 10 * time.Millisecond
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
	// Candidates returns the instances that could be promoted, the best first, or why there is none.
	// ownLogin tells that the request brings the admin's login.
	Candidates func(ctx context.Context, ownLogin bool) ([]state.Instance, error)
	// AwaitPortsClosed returns once no write port passes on a reply from before the fence.
	AwaitPortsClosed func(ctx context.Context, term uint64) error
	// RefuseOwnPort fails for the address of a member's write port or read port.
	RefuseOwnPort func(ctx context.Context, addr string) error
	// AwaitHook returns once the hook has run for the start of the failover, or has failed to.
	AwaitHook func(context.Context)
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
	// progress is set while a candidate catches up.
	progress atomic.Pointer[types.CatchUpProgress]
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

// Lead carries on whatever failover is under way, until the term ends with ctx.
func (d *Driver) Lead(ctx context.Context, term uint64) {
	var failingSince time.Time
	var failingCandidate uuid.UUID
	pauses := clock.Backoff(firstRetryDelay, retryDelay)
	for {
		settings := d.state.AwaitSettings(ctx, func(s *state.Settings) bool { return hasStep(s.Failover) })
		if settings == nil || ctx.Err() != nil {
			return
		}
		record := *settings.Failover
		err := d.advance(ctx, term, record)
		if err == nil || d.state.Settings().Failover != settings.Failover {
			failingSince = time.Time{}
			continue
		}
		if failingSince.IsZero() || record.CandidateUUID != failingCandidate || record.Error == "" {
			failingSince, failingCandidate = time.Now(), record.CandidateUUID
			pauses.Reset()
		}
		d.recordFailure(ctx, term, record, err, time.Since(failingSince) > stepTimeLimit || needsOperator(err))
		pause, cancel := context.WithTimeout(ctx, pauses.NextBackOff())
		d.state.AwaitSettings(pause, func(s *state.Settings) bool { return s.Failover.CandidateUUID != record.CandidateUUID })
		cancel()
	}
}

// hasStep is false while an automatic failover waits for the supervisor to name a candidate.
func hasStep(record *state.Failover) bool {
	return record.Active() && (record.Step != types.StepChoose || record.State == types.FailoverAborting)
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
	s, began := &step{Driver: d, term: term, operation: operation{record: record}}, time.Now()
	if err := s.run(stepCtx); err != nil {
		return err
	}
	return d.commit(ctx, term, s.record, s.syncer, d.stepEvents(&record, &s.record, time.Since(began), s.waits)...)
}

func (d *Driver) recordFailure(ctx context.Context, term uint64, record state.Failover, failure error, giveUp bool) {
	if ctx.Err() != nil || record.Error == failure.Error() && (!giveUp || record.Stuck) {
		return
	}
	d.config.Logger.WithError(failure).Warnf("failover step %s failed", record.Step)
	record.Error = failure.Error()
	// The supervisor finds another candidate for an automatic failover that is stuck.
	if giveUp && (record.Step == types.StepOpen || record.Automatic) {
		record.Stuck = true
	} else if giveUp {
		record.State = types.FailoverAborting
	}
	failed := d.event(&record, types.EventFailoverStep, "step %s failed: %v", record.Step, failure)
	_ = d.commit(ctx, term, record, nil, failed) // the next attempt repeats it
}

func (d *Driver) commit(ctx context.Context, term uint64, record state.Failover, next *state.Syncer, events ...state.Event) error {
	command := state.Command{SetFailover: d.findings.forLog(record, d.config.Group.Status().Membership.InUse()), Events: d.config.Group.Sign(events...)}
	if next != nil {
		command.SetSyncer = &state.SetSyncer{Generation: d.state.Settings().Generation, Syncer: *next}
	}
	_, err := command.Commit(ctx, d.config.Group, term)
	return err
}
