package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// errOvertaken ends an action that was decided on what no longer holds. Nothing has been changed.
var errOvertaken = errors.New("the action was overtaken")

// task is one action on an instance, with what it was decided on.
type task struct {
	*agent
	action decide.Action
	view   *decide.View
	seen   sighting
	// repeated tells that the last action was the same, and has not helped.
	repeated bool
}

func (t task) run(ctx context.Context) {
	event, err := t.carryOut(ctx)
	if errors.Is(err, errOvertaken) || ctx.Err() != nil {
		t.skip()
		return
	}
	if t.end(err) {
		event = t.event(types.EventActionFailed, "could not %s %s, and will try again: %v", t.action.Kind, t.name, err)
	} else if err != nil {
		return
	}
	t.announce(ctx, event)
}

func (t task) event(kind, format string, args ...any) state.Event {
	return state.Event{Kind: kind, Instance: t.name, Message: fmt.Sprintf(format, args...)}
}

func (t task) announce(ctx context.Context, event state.Event) {
	if event.Kind != "" {
		_ = t.supervisor.commit(ctx, t.term, state.Command{Events: []state.Event{event}}) // the action stands without it
	}
}

// carryOut returns the event, if any, that tells of the action's success.
func (t task) carryOut(ctx context.Context) (event state.Event, err error) {
	if t.action.Kind == decide.Save {
		return event, t.save(ctx)
	}
	conn, err := t.claim(ctx)
	if err != nil {
		return event, err
	}
	defer conn.Quit()
	switch t.action.Kind {
	case decide.Fence:
		event = t.event(types.EventInstanceFenced, "%s is not the source, and has been fenced", t.name)
		if !t.seen.status.Owned.Empty() && !t.seen.Fenced {
			event.Evidence = []string{"its clients got an error for the commits that were waiting: " + t.seen.status.Owned.String()}
		}
		return event, instance.Fence(ctx, conn, t.connect)
	case decide.Prepare:
		return event, instance.Prepare(conn)
	case decide.ListMembers:
		return event, instance.UpdateMembers(conn, t.view.Members)
	case decide.Attach:
		return t.attach(ctx, conn)
	case decide.Open:
		return t.event(types.EventSourceOpened, "%s is still the source and continues the cluster's log, so it has been opened for writes", t.name), t.open(ctx, conn)
	default:
		return t.clone(ctx, conn)
	}
}

func (t task) connect(ctx context.Context) (*client.Conn, error) {
	return instance.Connect(ctx, t.view.Settings.Admin(t.addr))
}

// claim returns the one session that may change the instance. Only after it has ended any other does it check that this member
// still leads, and that the settings and the server's run are those of the decision. Whoever decides otherwise later ends it in turn.
func (t task) claim(ctx context.Context) (*client.Conn, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err = instance.Claim(conn); err == nil {
		var status instance.Status
		status, err = instance.ReadStatus(conn)
		s := t.supervisor
		if err == nil && (status.UUID != t.uuid || status.Boot != t.seen.Boot || t.changedSince(status) ||
			s.config.Group.ConfirmLeading(ctx, t.term) != nil || s.state.Settings().Stamp() != t.view.Settings.Stamp()) {
			err = errOvertaken
		}
	}
	if err != nil {
		conn.Quit()
		return nil, err
	}
	return conn, nil
}

// changedSince tells whether a server that is to be attached or overwritten has been opened, or has written, since it was compared with the cluster.
func (t task) changedSince(now instance.Status) bool {
	if t.action.Kind != decide.Attach && t.action.Kind != decide.Clone {
		return false
	}
	return !now.Access.SuperReadOnly || !now.Executed.Subtract(t.seen.status.Executed).OfUUID(t.uuid).Empty()
}

func (t task) attach(ctx context.Context, conn *client.Conn) (event state.Event, err error) {
	s := t.supervisor
	password, err := s.instancePassword(ctx, t.term)
	if err != nil {
		return event, err
	}
	switch replication := t.seen.Replication; {
	case !replication.Attached:
		event = t.event(types.EventInstanceAttached, "%s replicates from the cluster", t.name)
	case !t.repeated:
		event = t.event(types.EventReceiverStarted, "the replication of %s has been started again, from the member at %s", t.name, t.action.Other)
		if replication.ReceiveError != "" {
			event.Evidence = []string{replication.ReceiveError}
		}
	}
	return event, instance.Attach(ctx, conn, instance.Upstream{Addr: t.action.Other, Members: t.view.Members, User: t.supervisor.config.Group.Login(instance.User), Password: password})
}

// instancePassword returns the password of the account with which instances replicate, which it first makes if need be.
func (s *Supervisor) instancePassword(ctx context.Context, term uint64) (string, error) {
	s.creating.Lock()
	defer s.creating.Unlock()
	user, exists := s.state.Settings().Users[instance.User]
	if exists {
		return user.Password, nil
	}
	user.Password = rand.Text()
	return user.Password, s.commit(ctx, term, state.Command{SetUser: &state.SetUser{Name: instance.User, User: &user}})
}

// open has the syncer's checks pass on the very run of the server that it opens, as the session cannot outlast that run.
func (t task) open(ctx context.Context, conn *client.Conn) error {
	settings := t.view.Settings
	ours := func(c client.Channel) bool {
		return strings.HasPrefix(c.User, instance.User) || c.Name == instance.FailoverChannel
	}
	if slices.ContainsFunc(t.seen.status.Channels, ours) {
		if err := instance.Detach(conn); err != nil {
			return err
		}
	}
	if err := t.supervisor.config.Syncer.Check(ctx, settings); err != nil {
		return err
	}
	writer := settings.Topology.Writer
	if writer.UUID != t.uuid {
		writer.SemiSync = settings.Failover.SemiSync
	}
	if !settings.Syncer.SemiSync { // nobody would acknowledge its commits
		writer.SemiSync = client.SemiSync{}
	}
	return instance.Open(conn, writer.SemiSync, writer.Schedule.Scheduler)
}

func (t task) save(ctx context.Context) error {
	s, settings := t.supervisor, t.view.Settings
	errant, err := gtid.Parse(t.seen.Errant)
	if err != nil {
		return err
	}
	file, err := s.config.Errant.Save(ctx, t.name, settings.SyncerLogin(t.addr), t.seen.status.Executed, unsaved(settings, t.name, errant))
	if err != nil {
		return err
	}
	return s.update(ctx, t.term, func(now *state.Settings) (state.Command, error) {
		topology := now.Topology
		topology.ErrantFiles = append(slices.Clip(topology.ErrantFiles), file)
		event := t.event(types.EventErrantSaved, "the transactions that only %s has are saved as %s; fetch it with `binraft instance errant %[1]s`", t.name, file.Name)
		event.Evidence = []string{file.GTIDs.String()}
		return state.Command{SetTopology: &topology, Events: []state.Event{event}}, nil
	})
}

func (t task) clone(ctx context.Context, conn *client.Conn) (event state.Event, err error) {
	donor, _ := t.view.Settings.Topology.ByName(t.action.Other)
	if err := instance.CheckDonor(ctx, t.view.Settings.Admin(donor.Addr)); err != nil {
		return event, err
	}
	if !t.repeated {
		t.announce(ctx, t.event(types.EventCloneStarted, "the data of %s is being replaced by that of %s", t.name, donor.Name))
	}
	restarts, err := instance.Clone(ctx, conn, t.view.Settings.Admin(donor.Addr))
	if err == nil && !restarts {
		event = t.event(types.EventInstanceChanged, "%s has its new data and has stopped, as nothing supervises its mysqld; start it", t.name)
	}
	return event, err
}
