package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/raftnode"
	"binraft/syncer"
)

// step is one attempt at the record's next step. What it leaves in record and syncer is then committed together.
type step struct {
	*Driver
	operation
	term   uint64
	syncer *state.Syncer
	// noSecrets says why an abort cannot log in to the servers.
	noSecrets error
	// waits explain, in the step's event, the time that was not the servers'.
	waits []string
}

// notableWait is the shortest wait that an event mentions.
const notableWait = 200 * time.Millisecond

func (s *step) timeWait(what string, wait func()) {
	began := time.Now()
	if wait(); time.Since(began) >= notableWait {
		s.waits = append(s.waits, fmt.Sprintf("it waited %v for %s", time.Since(began).Round(time.Millisecond), what))
	}
}

func (s *step) run(ctx context.Context) error {
	s.secrets, s.noSecrets = s.loadSecrets(ctx, &s.record)
	if s.record.State == types.FailoverAborting {
		return s.undo(ctx)
	} else if s.noSecrets != nil {
		return s.noSecrets
	}
	s.record.Error = ""
	if s.record.Step == types.StepFence {
		return s.fence(ctx)
	}
	candidate, err := s.claimCandidate(ctx)
	if err != nil {
		return err
	}
	defer candidate.Quit()
	if s.record.Step == types.StepOpen {
		return s.open(ctx, candidate)
	}
	if err := instance.DropHalfTransaction(ctx, candidate); err != nil {
		return err
	}
	// A restart, or a leader's death while the plugin was installed, may have opened it since the last step.
	if err := instance.ShutOutWriters(candidate); err != nil {
		return err
	}
	switch s.record.Step {
	case types.StepApproach:
		if s.record.Step = types.StepFence; s.config.Group.Reached(raftnode.Version3) {
			s.record.Fences++
		}
		s.timeWait("the hook", func() { s.config.AwaitHook(ctx) })
		return s.approach(ctx, candidate)
	case types.StepCatchUp:
		s.record.Step = types.StepSemiSync
		if err := s.catchUp(ctx, candidate); err != nil {
			return err
		}
		return instance.EndReplication(ctx, candidate)
	case types.StepSemiSync:
		s.record.Step = types.StepRepoint
		return s.copySemiSync(candidate)
	default:
		s.record.Step = types.StepOpen
		return s.repoint(ctx, candidate)
	}
}

func (s *step) claimOld(ctx context.Context) (*client.Conn, error) { return s.claim(ctx, s.connectOld) }

func (s *step) claimCandidate(ctx context.Context) (*client.Conn, error) {
	return s.claim(ctx, s.connectCandidate)
}

// claim returns a session with which this step, and no step of a deposed leader or of an earlier record, changes a server.
func (s *step) claim(ctx context.Context, connect func(context.Context) (*client.Conn, error)) (*client.Conn, error) {
	conn, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	if err = instance.Claim(conn); err == nil {
		err = s.config.Group.ConfirmLeading(ctx, s.term)
	}
	if err == nil && s.state.Settings().Failover.Revision != s.record.Revision {
		err = state.ErrOutdated
	}
	if err != nil {
		conn.Quit()
		return nil, claimError{err}
	}
	return conn, nil
}

// claimError is a failure after the login, so the server lives.
type claimError struct{ error }

func (e claimError) Unwrap() error { return e.error }

// approach keeps the pause in writes short: the fence waits until the candidate is about a second behind.
func (s *step) approach(ctx context.Context, candidate *client.Conn) error {
	const rounds = 5
	for range rounds {
		began := time.Now()
		if err := s.catchUp(ctx, candidate); err != nil || time.Since(began) < time.Second {
			return err
		}
	}
	return nil
}

func (s *step) copySemiSync(candidate *client.Conn) error {
	if !s.copiesSemiSync() {
		return nil
	}
	return instance.SetSemiSync(candidate, s.record.SemiSync)
}

// repoint is the last step that can be undone, so it checks again what may have changed since the preflight.
func (s *step) repoint(ctx context.Context, candidate *client.Conn) error {
	// A restart since the last step would have started its replication again.
	if err := instance.StopReplication(candidate); err != nil {
		return err
	}
	next := *s.state.Settings()
	next.Syncer.Source, next.Syncer.Running, next.Syncer.Halted = s.candidate(), true, ""
	s.syncer = &next.Syncer
	if err := s.config.Syncer.Check(ctx, &next); err != nil {
		return err
	}
	events, err := listEvents(candidate)
	if err != nil {
		return err
	}
	risks := s.chooseEvents(ctx, &s.operation, events)
	if s.record.Automatic { // no commit is at stake, and nobody is there to ask
		for _, risk := range risks {
			s.warn(risk)
		}
		risks = nil
	}
	holdings, err := candidate.Holdings()
	if err != nil {
		return err
	}
	for _, risk := range append(s.errantRisks(holdings.Subtract(s.state.Progress().Executed)), risks...) {
		if err := s.needsForce(risk); err != nil {
			return finalError{err}
		}
	}
	return s.copyScheduler(candidate)
}

// errantRisks judges extra, which the candidate has beyond the cluster. A replica of the
// old source itself may be ahead of the cluster, which then fetches the rest from it.
func (o *operation) errantRisks(extra gtid.Set) []string {
	if errant := extra.Subtract(extra.OfUUID(o.record.OldUUID)); !errant.Empty() {
		return []string{fmt.Sprintf("%s has errant transactions, which every replica would then get: %s", o.record.Candidate.Addr, errant)}
	}
	return nil
}

func (s *step) open(ctx context.Context, candidate *client.Conn) error {
	if err := instance.Detach(candidate); err != nil {
		return err
	}
	if err := s.config.Syncer.AwaitConnected(ctx, s.state.Settings().Generation); s.record.Automatic && errors.As(err, new(*syncer.UnsafeError)) {
		return finalError{err}
	} else if err != nil {
		return err
	}
	if s.record.Automatic {
		s.timeWait("the hook", func() { s.config.AwaitHook(ctx) })
	}
	var portsOpen error
	if s.timeWait("a silent member's lease", func() { portsOpen = s.config.AwaitPortsClosed(ctx, s.term) }); portsOpen != nil {
		return portsOpen
	}
	if !s.supervises(s.record.CandidateUUID) {
		persisted, err := instance.ReadPersisted(candidate, instance.AccessVariables)
		if err != nil {
			return err
		}
		if err := instance.RestorePersisted(candidate, instance.AccessVariables, s.accessToKeep(persisted)); err != nil {
			return err
		}
	}
	if err := instance.SetAccess(candidate, client.Access{}); err != nil {
		return err
	}
	if err := s.recoverEvents(ctx, candidate); err != nil {
		return err
	}
	if err := s.enableEvents(candidate); err != nil {
		return err
	}
	if s.record.Frozen && s.copiesSemiSync() {
		s.tryOrWarn(ctx, "turn semi-sync off on the old source", s.claimOld, s.releaseOld)
	}
	delete(s.record.BeforeFence, s.record.CandidateUUID)
	s.record.Step = ""
	return s.finish(ctx, types.FailoverDone)
}

// supervises tells whether the cluster has a server start read-only, and opens it after a restart if it is the source.
func (d *Driver) supervises(server uuid.UUID) bool {
	settings := d.state.Settings()
	_, isInstance := settings.Topology.ByUUID(server)
	return isInstance && (settings.Policy().AdminUser != "" || settings.Policy().Auto)
}

// accessToKeep returns those of the candidate's persisted read-only settings that stay once it is the source:
// an ON of the operator's own. That of an earlier fence goes, and so does an OFF, with which nothing could start it read-only.
func (o *operation) accessToKeep(persisted map[string]string) map[string]string {
	before, fenced := o.record.BeforeFence[o.record.CandidateUUID]
	kept := maps.Clone(persisted)
	maps.DeleteFunc(kept, func(name, value string) bool { return value != "ON" || fenced && before[name] != "ON" })
	return kept
}

// releaseOld turns semi-sync off, which would block the old source's applier once it is a replica.
// That reports success to any commit that waits, so the fence must still hold.
func (s *step) releaseOld(old *client.Conn) error {
	access, err := old.Access()
	if err != nil {
		return err
	}
	holdings, err := old.Holdings()
	if err != nil {
		return err
	}
	if extra := holdings.Subtract(s.state.Progress().Executed); !access.SuperReadOnly || !extra.Empty() {
		s.warn(fmt.Sprintf("the old source was opened for writes after the fence, and has '%s' beyond the cluster; %s", extra, killAdvice))
		return nil
	}
	return instance.DisableSemiSync(old)
}

// tryOrWarn turns the failure of a change that the failover can do without into a warning.
func (s *step) tryOrWarn(ctx context.Context, what string, connect func(context.Context) (*client.Conn, error), change func(*client.Conn) error) {
	err := s.noSecrets
	if err == nil {
		var conn *client.Conn
		if conn, err = connect(ctx); err == nil {
			err = change(conn)
			conn.Quit()
		}
	}
	if err != nil {
		s.warn(fmt.Sprintf("could not %s, so do it by hand, but never turn semi-sync off while gtid_owned shows a commit: %v", what, err))
	}
}

func (s *step) finish(ctx context.Context, outcome string) error {
	if _, exists := s.state.Settings().Users[instance.FailoverChannel]; exists {
		if _, err := (state.Command{SetUser: &state.SetUser{Name: instance.FailoverChannel}}).Commit(ctx, s.config.Group, s.term); err != nil {
			return err
		}
	}
	r := &s.record
	if r.KeyID == "" && !r.PolicyLogin && !s.secrets.adminIsSyncer(r.Old.Source) {
		s.warn(fmt.Sprintf("this failover began before every member was upgraded, so the password of %q is in their files; change it", r.AdminUser))
	}
	r.State, r.Finished, r.Stuck = outcome, time.Now().UTC(), false
	if r.Automatic && (outcome == types.FailoverDone || r.Cancelled) {
		r.CooldownFrom = r.Finished
	}
	r.AdminUser, r.AdminPassword, r.Sealed, r.KeyID = "", "", nil, ""
	r.Events, r.CandidateGlobals, r.CandidatePersisted = nil, nil, nil
	r.Old, r.Candidate = state.Syncer{Source: client.Endpoint{Addr: r.Old.Source.Addr}}, client.Endpoint{Addr: r.Candidate.Addr}
	return ctx.Err()
}
