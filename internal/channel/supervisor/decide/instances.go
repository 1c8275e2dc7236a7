package decide

import (
	"fmt"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/gtid"
)

const (
	// reconnectTime is how long a receiver may try to connect before the cluster points it at a member that serves.
	reconnectTime = 5 * time.Second
	// stoppedTime is how long it may be stopped. A script that stops it to change a setting is done by then.
	stoppedTime = 1200 * time.Millisecond
)

// inFailover tells whether the running failover, and nothing else, may change an instance.
func (v *View) inFailover(instance *state.Instance) bool {
	record := v.Settings.Failover
	if !record.Active() {
		return false
	}
	// Once the syncer has left it, the old source can come back only as a replica, and may be needed as the next candidate.
	leftBehind := record.Repointed || record.Automatic && record.Step == types.StepOpen
	return instance.UUID == record.CandidateUUID || instance.UUID == record.OldUUID && !leftBehind
}

func (v *View) onInstance(instance *state.Instance, seen *Observation) (Action, bool) {
	if !v.current(seen) || seen.Busy || seen.Error != "" || seen.Unmanaged || instance.Maintenance || v.inFailover(instance) {
		return none()
	}
	if source, _ := v.source(); instance == source {
		return v.onSourceInstance(instance, seen)
	}
	if !v.sourceKnown() {
		return none()
	}
	return v.onReplica(instance, seen)
}

// sourceKnown is false between a change of the syncer's address and its first run there, unless an instance
// has that address. Until that run any instance may be the source under another name, and must not be fenced.
func (v *View) sourceKnown() bool {
	named, _ := v.find(v.Settings.Syncer.Source.Addr)
	return named != nil || v.Syncer.Connected || v.Settings.Failover.Active()
}

func (v *View) onSourceInstance(source *state.Instance, seen *Observation) (Action, bool) {
	switch {
	case v.Settings.Failover.Active():
		return none()
	case v.awaitsOpening(source, seen):
		return Action{Kind: Open}, v.Settings.Syncer.Running
	case !source.Joined:
		return v.markJoined(source)
	case !seen.Prepared && seen.Blocked == "" && v.Syncer.Connected:
		return Action{Kind: Prepare}, true
	}
	return none()
}

// awaitsOpening tells whether the source is read-only because it has restarted, or because a failover has left it so.
// One that an operator has closed stays closed, and so does one that the cluster has never seen take writes.
func (v *View) awaitsOpening(source *state.Instance, seen *Observation) bool {
	writer, last := v.Settings.Topology.Writer, v.Settings.Failover
	fencedSince := writer.Fences != v.Settings.Fences()
	switch {
	case !seen.ReadOnly:
		return false
	case writer.UUID == source.UUID:
		return fencedSince && !last.OldWasClosed || writer.Boot != seen.Boot
	default:
		return fencedSince && (last.Automatic || last.State == types.FailoverDone && last.CandidateUUID == source.UUID)
	}
}

func (v *View) onReplica(instance *state.Instance, seen *Observation) (Action, bool) {
	replication := seen.Replication
	switch {
	case seen.Cloning:
		return none()
	case !seen.Fenced || seen.SemiSync:
		return Action{Kind: Fence}, true
	case !seen.Prepared && seen.Failed != Prepare:
		return Action{Kind: Prepare}, true
	case instance.Clone != nil && seen.LastClone != "" && seen.LastClone != instance.Clone.After:
		cloned := *instance
		cloned.Clone = nil
		return v.commit(state.Command{SetTopology: v.Settings.Topology.With(cloned).WithRebuilt(instance.Name, gtid.Set{})},
			state.Event{Kind: types.EventCloneDone, Instance: instance.Name, Message: instance.Name + " has been cloned"})
	case instance.Clone != nil || seen.Errant != "" || seen.Lacks != "" || seen.HalfCloned:
		return v.rebuild(instance, seen)
	case replication.ApplyError != "" && replication.Attached:
		return none() // it is reported. Skipping or repeating the transaction is an operator's choice
	case !replication.Attached || !replication.Receiving && replication.Disconnected >= stoppedTime || replication.Disconnected >= reconnectTime:
		return v.attach(instance)
	case !replication.ListsMembers:
		return Action{Kind: ListMembers}, true
	case !seen.Prepared:
		return Action{Kind: Prepare}, true
	case !instance.Joined && replication.Applying && seen.Lag <= v.Settings.Policy().MaxLag:
		return v.markJoined(instance)
	}
	return none()
}

func (v *View) markJoined(instance *state.Instance) (Action, bool) {
	joined := *instance
	joined.Joined = true
	return v.commit(state.Command{SetTopology: v.Settings.Topology.With(joined)})
}

// attach spreads the instances over the members, and tries another member as time passes.
func (v *View) attach(instance *state.Instance) (Action, bool) {
	if len(v.Serving) == 0 {
		return none()
	}
	turn := slices.IndexFunc(v.Settings.Topology.Instances, func(i state.Instance) bool { return i.Name == instance.Name })
	turn += int(v.Now.Unix() / int64(reconnectTime.Seconds()) % int64(len(v.Serving)))
	return Action{Kind: Attach, Other: v.Serving[turn%len(v.Serving)]}, true
}

// rebuild is for an instance that cannot be a replica as it is. The policy never destroys a transaction that is not saved,
// and leaves alone one that is unfit for promotion: a delayed replica would lose its delay.
func (v *View) rebuild(instance *state.Instance, seen *Observation) (Action, bool) {
	order := instance.Clone
	unsaved := seen.Errant != "" && !seen.Saved && (instance.Joined || !seen.Empty)
	forgone := order != nil && !order.ByPolicy && (seen.Failed == Save || seen.Failed == Clone || !instance.Joined)
	switch {
	case unsaved && !forgone:
		return Action{Kind: Save}, true
	case order != nil:
		if donor := v.donorFor(instance, seen); donor != nil {
			return Action{Kind: Clone, Other: donor.Name}, true
		}
	case v.Settings.Policy().Rebuild == types.RebuildClone && (instance.Joined && seen.Unfit == "" || seen.Empty) && seen.NoClone == "":
		ordered := *instance
		ordered.Clone = &state.Clone{After: seen.LastClone, ByPolicy: true}
		return v.commit(state.Command{SetTopology: v.Settings.Topology.With(ordered)}, state.Event{
			Kind: types.EventInstanceChanged, Instance: instance.Name, Message: fmt.Sprintf("the policy has %s rebuilt by a clone", instance.Name),
		})
	}
	return none()
}

// donorFor prefers a replica, which spares the source the load. MySQL clones only within a series.
func (v *View) donorFor(recipient *state.Instance, seen *Observation) (donor *state.Instance) {
	source, _ := v.source()
	for instance, other := range v.each {
		if instance.Clone != nil {
			continue // it has nothing to give, and its own Health asks for a donor
		}
		health, _ := Health(v, instance, other)
		fit := health == types.InstanceOK && other.Series == seen.Series && other.NoClone == "" && other.Unfit == "" && other.Prepared
		if fit && instance != recipient && !instance.Maintenance && !v.inFailover(instance) && other.Lag < sameSpeed && (donor == nil || donor == source) {
			donor = instance
		}
	}
	return donor
}
