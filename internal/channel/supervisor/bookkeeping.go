package supervisor

import (
	"fmt"
	"reflect"
	"strings"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
)

// bookkeeping returns the command, or the empty one, that records what later decisions need to know.
func bookkeeping(view *decide.View, agents []*agent) state.Command {
	settings := view.Settings
	source, isInstance := settings.Source()
	switch _, listed := settings.Topology.ByUUID(settings.Seen.UUID); {
	case settings.Failover.Active():
		return state.Command{}
	case !isInstance:
		return enlist(view)
	case view.Syncer.Connected && !listed:
		return adopt(settings, source)
	}
	topology := &settings.Topology
	for i, instance := range settings.Topology.Instances {
		if agents[i] == nil {
			continue
		}
		seen := agents[i].sighting()
		if seen.Stamp != settings.Stamp() || seen.Error != "" {
			continue
		}
		topology = topology.WithRebuilt(instance.Name, seen.status.Executed) // a copy, which may be changed
		if seen.serverID != 0 && seen.serverID != instance.ServerID {
			instance.ServerID = seen.serverID
			topology = topology.With(instance)
		}
		if instance.Name == source.Name && !seen.ReadOnly {
			topology.Writer = writerOf(settings, source, seen)
		}
	}
	if reflect.DeepEqual(*topology, settings.Topology) {
		return state.Command{}
	}
	return state.Command{SetTopology: topology, Stamp: settings.Stamp()}
}

func writerOf(settings *state.Settings, source state.Instance, seen sighting) state.Writer {
	writer := state.Writer{UUID: source.UUID, Boot: seen.Boot, Fences: settings.Fences(), SemiSync: seen.status.SemiSync}
	if before := settings.Topology.Writer; seen.schedule != nil {
		writer.Schedule = *seen.schedule
	} else if before.UUID == source.UUID {
		writer.Schedule = before.Schedule
	}
	return writer
}

// adopt is for a source that was rebuilt at its address, and that the syncer has checked and accepted.
func adopt(settings *state.Settings, source state.Instance) state.Command {
	(&admitted{addr: source.Addr, uuid: settings.Seen.UUID, serverID: source.ServerID}).applyTo(&source)
	return state.Command{SetTopology: settings.Topology.With(source), Stamp: settings.Stamp(), Events: []state.Event{{
		Kind: types.EventInstanceChanged, Instance: source.Name,
		Message: fmt.Sprintf("%s is now the server %s, which the syncer follows at its address", source.Name, source.UUID),
	}}}
}

// enlist makes an instance of a source that is none. Automatic failover has to fence it when it returns.
func enlist(view *decide.View) state.Command {
	settings := view.Settings
	if !settings.Policy().Auto || !view.Syncer.Connected || len(settings.Topology.Instances) >= maxInstances {
		return state.Command{}
	}
	source := state.Instance{Addr: settings.Syncer.Source.Addr, UUID: settings.Seen.UUID, Priority: types.DefaultPriority, Enlisted: true}
	source.Name = strings.NewReplacer(":", "-", "[", "", "]", "").Replace(source.Addr)
	if _, taken := settings.Topology.ByName(source.Name); taken || types.CheckMemberName(source.Name) != nil {
		source.Name = source.UUID.String()
	}
	return state.Command{SetTopology: settings.Topology.With(source), Stamp: settings.Stamp(), Events: []state.Event{{
		Kind: types.EventInstanceAdded, Instance: source.Name,
		Message: fmt.Sprintf("the source %s is now the instance %s; `binraft instance add` gives it another name", source.Addr, source.Name),
	}}}
}
