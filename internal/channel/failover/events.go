package failover

import (
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
)

// event returns one of the cluster's events about a failover.
func (d *Driver) event(record *state.Failover, kind, format string, args ...any) state.Event {
	candidate, _ := d.state.Settings().Topology.ByUUID(record.CandidateUUID)
	return state.Event{
		Kind: kind, Message: fmt.Sprintf(format, args...), Instance: candidate.Name, Step: record.Step, Automatic: record.Automatic,
		OldSource: record.Old.Source.Addr, NewSource: record.Candidate.Addr,
	}
}

// nameOf returns the name of the instance at an address, or else the address.
func (d *Driver) nameOf(addr string) string {
	if found, known := d.state.Settings().Topology.Find(func(i *state.Instance) bool { return i.Addr == addr }); known {
		return found.Name
	}
	return addr
}

// stepEvents describes a step that has taken the record from before to after.
func (d *Driver) stepEvents(before, after *state.Failover, took time.Duration, waits []string) (events []state.Event) {
	old, candidate := d.nameOf(before.Old.Source.Addr), d.nameOf(before.Candidate.Addr)
	if before.State == types.FailoverRunning {
		outcome := map[string]string{
			types.StepApproach: candidate + " has come close to the cluster",
			types.StepFence:    old + " is fenced",
			types.StepCatchUp:  candidate + " has applied all that the cluster holds",
			types.StepSemiSync: candidate + " has the old source's semi-sync settings",
			types.StepRepoint:  "the syncer is pointed at " + candidate,
			types.StepOpen:     candidate + " takes writes",
		}
		events = append(events, d.event(before, types.EventFailoverStep, "%s (%v)", outcome[before.Step], took.Round(time.Millisecond)))
		events[0].Evidence = waits
	}
	var end state.Event
	switch after.State {
	case types.FailoverDone:
		end = d.event(after, types.EventFailoverDone, "%s has replaced %s as the source, in %v", candidate, old, after.Finished.Sub(after.Started).Round(time.Millisecond))
	case types.FailoverAborted:
		end = d.event(after, types.EventFailoverAborted, "the failover from %s was aborted at step %s: %s", old, after.Step, after.Error)
	default:
		return events
	}
	end.Evidence = after.Warnings
	return append(events, end)
}
