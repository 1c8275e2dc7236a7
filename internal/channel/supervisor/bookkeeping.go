package supervisor

import (
	"fmt"
	"reflect"
	"strings"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
)

// bookkeeping returns the command, or the empty one, that records what a later decision needs to know of the source.
func bookkeeping(view *decide.View, agents []*agent) state.Command {
	settings := view.Settings
	source, isInstance := settings.Source()
	if settings.Failover.Active() {
		return state.Command{}
	} else if !isInstance {
		return enlist(view)
	}
	for i, instance := range settings.Topology.Instances {
		if instance.Name != source.Name || agents[i] == nil {
			continue
		}
		seen, topology := agents[i].sighting(), settings.Topology
		if seen.Stamp != settings.Stamp() || seen.Error != "" || seen.ReadOnly {
			break
		}
		writer := state.Writer{UUID: source.UUID, Boot: seen.Boot, Fences: settings.Fences(), SemiSync: seen.status.SemiSync}
		if seen.schedule != nil {
			writer.Schedule = *seen.schedule
		} else if topology.Writer.UUID == source.UUID {
			writer.Schedule = topology.Writer.Schedule
		}
		if seen.serverID != 0 && seen.serverID != source.ServerID {
			source.ServerID = seen.serverID
			topology = *topology.With(source)
		}
		if topology.Writer = writer; !reflect.DeepEqual(topology, settings.Topology) {
			return state.Command{SetTopology: &topology, Stamp: settings.Stamp()}
		}
	}
	return state.Command{}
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
