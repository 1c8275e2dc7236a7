package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/mysql/client"
)

const (
	maxInstances = 64
	// probeWait is how long a status waits for the probes that follow a change.
	probeWait = 300 * time.Millisecond
	// attachTime is how long the reply to a change waits for the instance to be fenced and attached.
	attachTime = 10 * time.Second
)

// probed tells whether each instance that answers has been seen since the settings last changed.
func probed(view *decide.View) bool {
	return !slices.ContainsFunc(view.Instances, func(seen decide.Observation) bool { return awaited(view, &seen, probeWait) })
}

// awaited tells an instance that is yet to be seen anew, and has been silent for less than a limit.
func awaited(view *decide.View, seen *decide.Observation, limit time.Duration) bool {
	return seen.Stamp != view.Settings.Stamp() && !seen.Busy && seen.Silence < limit
}

// settled tells whether the supervisor has nothing left to do but wait, for a clone or after a failure.
func settled(view *decide.View) bool {
	for i, seen := range view.Instances {
		if seen.Busy && view.Settings.Topology.Instances[i].Clone == nil && seen.Failure == "" {
			return false
		}
	}
	return probed(view) && len(view.Members) > 0 && !slices.ContainsFunc(decide.Next(view), func(a decide.Action) bool { return a.Kind != decide.Report })
}

// Instances lists the instances.
func (s *Supervisor) Instances(ctx context.Context) ([]types.Instance, error) {
	return describeAll(s.await(ctx, probeWait, probed)), nil
}

func describeAll(view *decide.View, agents []*agent) []types.Instance {
	described, ranked := make([]types.Instance, len(agents)), decide.Candidates(view)
	for i, a := range agents {
		of := &view.Settings.Topology.Instances[i]
		described[i] = a.describe(view, of, &view.Instances[i])
		described[i].Rank = slices.Index(ranked, of) + 1
	}
	return described
}

// describeSettled returns an instance once the cluster has done what a change calls for.
func (s *Supervisor) describeSettled(ctx context.Context, name string) (types.Instance, error) {
	described := describeAll(s.await(ctx, attachTime, func(view *decide.View) bool {
		// A slow answer of the instance itself is waited for, or the reply would show it as it was before the change.
		at := slices.IndexFunc(view.Settings.Topology.Instances, func(i state.Instance) bool { return i.Name == name })
		return settled(view) && (at < 0 || view.Instances[at].Error != "" || !awaited(view, &view.Instances[at], attachTime/2))
	}))
	if at := slices.IndexFunc(described, func(i types.Instance) bool { return i.Name == name }); at >= 0 {
		return described[at], nil
	}
	return types.Instance{}, notFound(name)
}

func notFound(name string) error {
	return types.NotFound("the cluster has no instance named %q; see `binraft instance list`", name)
}

// Candidates returns the instances that a failover could promote, the best first. With ownLogin, the grants of the policy's admin do not matter.
func (s *Supervisor) Candidates(ctx context.Context, ownLogin bool) (ranked []state.Instance, err error) {
	view, _ := s.await(ctx, probeWait, probed)
	if len(view.Instances) == 0 {
		return nil, types.Invalid("the cluster has no instances to choose from; name the candidate with mysql_addr (--mysql-addr), or add it with `binraft instance add`")
	}
	for i := range view.Instances {
		if seen := &view.Instances[i]; ownLogin && seen.Unmanaged {
			seen.Unfit = ""
		}
	}
	for _, candidate := range decide.Candidates(view) {
		ranked = append(ranked, *candidate)
	}
	if len(ranked) == 0 {
		return nil, types.Conflict("%s", decide.WhyNoCandidate(view))
	}
	return ranked, nil
}

// edit runs a request that changes an instance, one at a time, and describes the instance afterwards.
func (s *Supervisor) edit(ctx context.Context, name string, change func(term uint64) error) (types.Instance, error) {
	return group.AsLeader(s.config.Group, func(term uint64) (types.Instance, error) {
		err := s.requireVersion()
		if err == nil {
			s.editing.Lock()
			err = change(term)
			s.editing.Unlock()
		}
		if err != nil {
			return types.Instance{}, err
		}
		return s.describeSettled(ctx, name)
	})
}

// SetInstance adds an instance, or changes one.
func (s *Supervisor) SetInstance(ctx context.Context, name string, request types.InstanceRequest) (types.Instance, error) {
	return s.edit(ctx, name, func(term uint64) error { return s.store(ctx, term, name, request, false) })
}

// store checks the server anew if the request names its address, asks for a clone, or if recheck says so.
func (s *Supervisor) store(ctx context.Context, term uint64, name string, request types.InstanceRequest, recheck bool) (err error) {
	settings := s.state.Settings()
	known, exists := settings.Topology.ByName(name)
	var server *admitted
	switch {
	case !exists && request.MySQLAddr == "":
		return types.Invalid(`the cluster has no instance named %q, and a new one needs "mysql_addr" (--mysql-addr)`, name)
	case !exists && len(settings.Topology.Instances) >= maxInstances:
		return types.Conflict("the cluster has %d instances, which is its limit; remove some", maxInstances)
	case request.MySQLAddr != "" && request.MySQLAddr != known.Addr:
		server, err = s.admit(ctx, settings, name, request.MySQLAddr, request.Clone)
	case request.Clone || recheck:
		server, err = s.admit(ctx, settings, name, known.Addr, request.Clone)
	}
	if err != nil {
		return err
	}
	return s.update(ctx, term, func(settings *state.Settings) (state.Command, error) {
		topology := settings.Topology
		stored, exists := topology.ByName(name)
		if !exists {
			stored = state.Instance{Name: name, Priority: types.DefaultPriority}
		}
		if server != nil {
			if err := refuseInFailover(settings); err != nil {
				return state.Command{}, err
			}
			if enlisted, found := topology.ByUUID(server.uuid); found && enlisted.Name != name {
				topology, stored.Joined = *topology.Without(enlisted.Name), enlisted.Joined
			}
			server.applyTo(&stored)
		}
		wasInMaintenance := stored.Maintenance
		types.Override(&stored.Priority, request.Priority)
		types.Override(&stored.Maintenance, request.Maintenance)
		if server != nil && server.unlogged && !exists && stored.Priority > 0 {
			return state.Command{}, types.Conflict("%s does not log what it applies, so it could never be promoted; "+
				"restart it with log_replica_updates (log_slave_updates), or add it with priority 0", stored.Addr)
		}
		if request.Clone && stored.Maintenance {
			return state.Command{}, inMaintenance(name)
		}
		stored.Enlisted = false
		event := state.Event{Kind: types.EventInstanceChanged, Instance: name, Message: fmt.Sprintf("%s is at %s, with priority %d", name, stored.Addr, stored.Priority)}
		if !exists {
			event.Kind = types.EventInstanceAdded
		}
		if stored.Maintenance {
			event.Message += ", in maintenance"
		} else if request.Clone {
			event.Message += ", and an operator has asked for it to be cloned"
		} else if wasInMaintenance {
			event.Message += ", and no longer in maintenance"
		}
		return state.Command{SetTopology: topology.With(stored), Events: []state.Event{event}}, nil
	})
}

func refuseInFailover(settings *state.Settings) error {
	// At this step a failover waits for a candidate, which the operator may be about to supply.
	if settings.Failover.Active() && settings.Failover.Step != types.StepChoose {
		return types.Conflict("a failover is under way; wait for it, or end it with `binraft failover abort`")
	}
	return nil
}

func inMaintenance(name string) error {
	return types.Conflict("%s is in maintenance, so the cluster does not change it; end that with `binraft instance set %[1]s --maintenance=false`", name)
}

// RejoinInstance makes a replica again of an instance that is broken or has diverged, or has been rebuilt as another server.
func (s *Supervisor) RejoinInstance(ctx context.Context, name string, request types.RejoinRequest) (types.Instance, error) {
	return s.edit(ctx, name, func(term uint64) error {
		a, seen, err := s.lookAgain(ctx, name)
		if err != nil {
			return err
		}
		if request.Clone || seen.Foreign {
			return s.store(ctx, term, name, types.InstanceRequest{Clone: request.Clone}, true)
		}
		const advice = "; replace its data with `binraft instance rejoin %s --clone`"
		switch {
		case seen.Error != "" || seen.Stamp == 0 && !seen.Busy:
			return types.BadGateway("%s cannot be read: %s", name, cmp.Or(seen.Error, "it does not answer"))
		case seen.Cloning:
			return types.Conflict("%s is being cloned, and rejoins by itself afterwards", name)
		case seen.Unmanaged:
			return types.Conflict("%s cannot be changed: %s", name, seen.Unfit)
		case seen.HalfCloned:
			return types.Conflict("a clone has broken off and left %s without data"+advice, name, name)
		case seen.Errant != "":
			return types.Conflict("%s has diverged, with transactions that the cluster never had: %s"+advice, name, seen.Errant, name)
		case seen.Lacks != "":
			return types.Conflict("%s cannot catch up: %s"+advice, name, seen.Lacks, name)
		}
		defer a.retry(true)
		return s.update(ctx, term, func(settings *state.Settings) (state.Command, error) {
			stored, _ := settings.Topology.ByName(name)
			stored.Clone = nil
			event := state.Event{Kind: types.EventInstanceChanged, Instance: name, Message: "an operator has asked for " + name + " to rejoin"}
			return state.Command{SetTopology: settings.Topology.With(stored), Events: []state.Event{event}}, nil
		})
	})
}

// lookAgain probes a replica now, as the operator may have only just mended or started it.
func (s *Supervisor) lookAgain(ctx context.Context, name string) (*agent, decide.Observation, error) {
	index := func(view *decide.View) int {
		return slices.IndexFunc(view.Settings.Topology.Instances, func(i state.Instance) bool { return i.Name == name })
	}
	view, agents := s.view()
	at := index(view)
	switch source, _ := view.Settings.Source(); {
	case at < 0:
		return nil, decide.Observation{}, notFound(name)
	case agents[at] == nil:
		return nil, decide.Observation{}, types.ErrNotLeader
	case source.Name == name:
		return nil, decide.Observation{}, types.Conflict("%s is the source; only a replica can rejoin", name)
	case view.Settings.Topology.Instances[at].Maintenance:
		return nil, decide.Observation{}, inMaintenance(name)
	}
	a := agents[at]
	a.retry(false)
	view, _ = s.await(ctx, client.Timeout, func(view *decide.View) bool {
		at := index(view)
		return at < 0 || view.Instances[at].Stamp != 0 || view.Instances[at].Cloning
	})
	return a, a.observation(view.Members), nil
}

// RemoveInstance ends the cluster's care of an instance. A replica goes on as it is. The source no longer starts read-only.
func (s *Supervisor) RemoveInstance(ctx context.Context, name string) error {
	_, err := group.AsLeader(s.config.Group, func(term uint64) (any, error) {
		s.editing.Lock()
		defer s.editing.Unlock()
		var source state.Instance
		err := s.update(ctx, term, func(settings *state.Settings) (state.Command, error) {
			source, _ = settings.Source()
			if _, exists := settings.Topology.ByName(name); !exists {
				return state.Command{}, notFound(name)
			} else if source.Name == name && settings.Policy().Auto {
				return state.Command{}, types.Conflict("%s is the source, which automatic failover has to look after; first use `binraft failover`, or `binraft failover policy --auto=false`", name)
			}
			event := state.Event{Kind: types.EventInstanceRemoved, Instance: name, Message: name + " is no longer an instance"}
			return state.Command{SetTopology: settings.Topology.Without(name), Events: []state.Event{event}}, refuseInFailover(settings)
		})
		if err != nil || source.Name != name || !source.Joined {
			return nil, err
		}
		if err := s.release(ctx, source); err != nil {
			return nil, types.BadGateway("%s is removed, but may still start read-only, so run RESET PERSIST super_read_only on it: %v", name, err)
		}
		return nil, nil
	})
	return err
}

func (s *Supervisor) release(ctx context.Context, source state.Instance) error {
	conn, err := instance.Connect(ctx, s.state.Settings().Admin(source.Addr))
	if err != nil {
		return err
	}
	defer conn.Quit()
	if err := instance.Claim(conn); err != nil {
		return err
	}
	return instance.Release(conn)
}

// DeleteErrantFile deletes the saved transactions of an instance, which may have been removed.
func (s *Supervisor) DeleteErrantFile(ctx context.Context, name, file string) error {
	_, err := group.AsLeader(s.config.Group, func(term uint64) (any, error) {
		return nil, s.update(ctx, term, func(settings *state.Settings) (state.Command, error) {
			topology := settings.Topology
			if view, _ := s.view(); stillDiverged(view, name, file) {
				return state.Command{}, types.Conflict("%s still has these transactions, so the cluster would save them again; first rebuild or remove it", name)
			}
			topology.ErrantFiles = slices.DeleteFunc(slices.Clone(topology.ErrantFiles), func(f state.ErrantFile) bool { return f.Instance == name && f.Name == file })
			if len(topology.ErrantFiles) == len(settings.Topology.ErrantFiles) {
				return state.Command{}, types.NotFound("%s has no errant file named %q", name, file)
			}
			event := state.Event{Kind: types.EventInstanceChanged, Instance: name, Message: fmt.Sprintf("an operator has deleted the errant file %s of %s", file, name)}
			return state.Command{SetTopology: &topology, Events: []state.Event{event}}, nil
		})
	})
	return err
}

func stillDiverged(view *decide.View, name, file string) bool {
	topology := &view.Settings.Topology
	at := slices.IndexFunc(topology.Instances, func(i state.Instance) bool { return i.Name == name })
	return at >= 0 && view.Instances[at].Errant != "" &&
		slices.ContainsFunc(topology.ErrantFilesOf(name), func(f state.ErrantFile) bool { return f.Name == file && !f.Rebuilt })
}
