package decide

import (
	"cmp"
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
)

// Health returns an instance's state, and what is wrong with it.
func Health(v *View, instance *state.Instance, seen *Observation) (health, problem string) {
	source, _ := v.source()
	switch {
	case v.unreachable(seen) && instance.Clone != nil:
		return types.InstanceUnreachable, "MySQL restarts after a clone; if nothing such as systemd supervises it, start it yourself"
	case v.unreachable(seen):
		return types.InstanceUnreachable, cmp.Or(seen.Error, fmt.Sprintf("it has not answered for %v", seen.Silence.Round(time.Second)))
	case seen.Foreign:
		return types.InstanceBroken, seen.Error + fmt.Sprintf("; if it was rebuilt, use `binraft instance rejoin %s`", instance.Name)
	case seen.Error != "":
		return types.InstanceBroken, seen.Error
	case seen.Series == 0:
		return types.InstanceUnreachable, "the leader has not had an answer from it yet"
	case instance == source:
		health, problem = v.sourceHealth(instance, seen)
	default:
		health, problem = v.replicaHealth(instance, seen)
	}
	if seen.Failure != "" {
		failure := fmt.Sprintf("the cluster could not %s it: %s", seen.Failed, seen.Failure)
		if problem == "" {
			return health, failure
		}
		return health, problem + "; " + failure
	}
	return health, cmp.Or(problem, seen.Unfit)
}

func (v *View) sourceHealth(source *state.Instance, seen *Observation) (health, problem string) {
	switch {
	case v.Settings.Fenced():
		return types.InstanceFenced, "a failover is under way"
	case v.awaitsOpening(source, seen):
		return types.InstanceFenced, "it is read-only until the cluster has checked it" + v.whyNotOpened(source, seen)
	case seen.ReadOnly:
		return types.InstanceBroken, "it answers but cannot commit: it is read-only, and the cluster did not make it so; run SET GLOBAL read_only = OFF on it, or fail over"
	case seen.Blocked != "":
		return types.InstanceBroken, "it answers but cannot commit: " + seen.Blocked
	}
	return types.InstanceOK, ""
}

func (v *View) whyNotOpened(source *state.Instance, seen *Observation) string {
	switch syncer := v.Settings.Syncer; {
	case source.Maintenance:
		return ", and it is in maintenance"
	case seen.Unmanaged:
		return ": " + seen.Unfit
	case syncer.Halted != "":
		return ", and " + syncer.Halted
	case !syncer.Running:
		return ", and the syncer is stopped; start it with `binraft source start`"
	}
	return ""
}

func (v *View) replicaHealth(instance *state.Instance, seen *Observation) (health, problem string) {
	replication := seen.Replication
	rejoin := fmt.Sprintf("rebuild it with `binraft instance rejoin %s --clone`", instance.Name)
	if seen.NoClone != "" {
		rejoin = fmt.Sprintf("restore a copy of the source, or use `binraft instance rejoin %s --clone`. As yet it cannot be cloned: %s", instance.Name, seen.NoClone)
	}
	switch {
	case seen.Cloning:
		return types.InstanceFenced, "it is being cloned"
	case instance.Clone != nil && seen.Failed != Clone && !seen.Busy && v.donorFor(instance, seen) == nil:
		return types.InstanceFenced, "it waits for a healthy instance of its own MySQL series to clone from"
	case instance.Clone != nil && (seen.Failure == "" || seen.Errant == "" && seen.Lacks == ""):
		return types.InstanceFenced, "it is to be cloned"
	case seen.HalfCloned:
		return types.InstanceBroken, "a clone has broken off and left it without data; " + rejoin
	case seen.Errant != "":
		return types.InstanceDiverged, fmt.Sprintf("it has transactions that the cluster never had: %s; %s", seen.Errant, rejoin)
	case seen.Lacks != "":
		return types.InstanceBroken, seen.Lacks + "; " + rejoin
	case v.inFailover(instance) && v.Settings.Fenced():
		return types.InstanceFenced, "a failover is under way"
	case replication.ApplyError != "":
		return types.InstanceBroken, fmt.Sprintf("its "+types.ApplierStopped+"%s; mend that and use `binraft instance rejoin %s`, or add --clone", replication.ApplyError, instance.Name)
	case seen.Unmanaged && !replication.Applying:
		return types.InstanceBroken, "it does not replicate, and " + seen.Unfit
	case seen.Unmanaged: // it replicates by its owner's settings
	case !seen.Fenced || seen.SemiSync:
		return types.InstanceBroken, "it is not the source, and is not fenced yet"
	case !replication.Attached && len(v.Serving) == 0:
		return types.InstanceFenced, "it is not attached, as the leader knows no healthy member with an open MySQL port; see `binraft status`"
	case !replication.Attached:
		return types.InstanceFenced, "it is not attached to the cluster yet"
	}
	switch {
	case !replication.Applying:
		return types.InstanceBroken, fmt.Sprintf("its applier was stopped; start it, or use `binraft instance rejoin %s`", instance.Name)
	case replication.Disconnected >= reconnectTime:
		return types.InstanceBroken, "its receiver is not connected: " + cmp.Or(replication.ReceiveError, "it was stopped")
	case seen.Lag > v.Settings.Policy().MaxLag:
		return types.InstanceLagging, ""
	}
	return types.InstanceOK, ""
}
