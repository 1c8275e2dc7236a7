package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
)

const (
	// slowCandidate is the time to catch up from which a candidate gives way to one that is as good as ready.
	slowCandidate = 3 * time.Second
	// turnPause comes before a candidate that has failed gets another turn.
	turnPause = 3 * time.Second
	// maxTurnsTime is how long such turns go on while the old source could be taken back. Nobody watches that source meanwhile.
	maxTurnsTime = 2 * time.Minute
)

// begin starts an automatic failover. Its first entry is the fence: it ends the syncer's run, and with that the ACKs.
func (v *View) begin() (Action, bool) {
	settings, ranked := v.Settings, Candidates(v)
	source, _ := settings.Source()
	record := state.Failover{
		Generation: settings.Generation, State: types.FailoverRunning, Started: v.Now.UTC(),
		Old: settings.Syncer, OldUUID: settings.Seen.UUID, SemiSync: settings.Seen.Safety.SemiSync,
		FailoverSupervision: state.FailoverSupervision{Fences: settings.Fences() + 1, PolicyLogin: true, Automatic: true},
	}
	if last := settings.Failover; last != nil {
		record.Revision, record.BeforeFence, record.CooldownFrom = last.Revision, last.BeforeFence, last.CooldownFrom
	}
	v.nominate(&record, ranked[0])
	event := state.Event{Instance: source.Name, OldSource: record.Old.Source.Addr, Automatic: true}
	dead, started := event, event
	dead.Kind, dead.Evidence = types.EventSourceDead, v.evidence()
	dead.Message = fmt.Sprintf("the source %s is dead: a quorum of the voters gets no answer", record.Old.Source.Addr)
	started.Kind, started.Instance, started.NewSource, started.Evidence = types.EventFailoverStarted, ranked[0].Name, ranked[0].Addr, v.ranking()
	started.Message = fmt.Sprintf("the source %s is fenced, and %s is to replace it", cmp.Or(source.Name, record.Old.Source.Addr), ranked[0].Name)
	return v.commit(state.Command{SetFailover: &record, SetSyncer: v.stopSyncer()}, dead, started)
}

func (v *View) stopSyncer() *state.SetSyncer {
	stopped := v.Settings.Syncer
	stopped.Running = false
	return &state.SetSyncer{Generation: v.Settings.Generation, Syncer: stopped}
}

func (v *View) nominate(record *state.Failover, candidate *state.Instance) {
	record.Step, record.Candidate, record.CandidateUUID = types.StepCatchUp, v.Settings.SyncerLogin(candidate.Addr), candidate.UUID
	record.Plan = []string{
		fmt.Sprintf("stop following and acknowledging %s, and close the write ports", record.Old.Source.Addr),
		fmt.Sprintf("let %s apply all that the cluster holds, and end its replication", candidate.Addr),
		fmt.Sprintf("give %s the old source's semi-sync settings", candidate.Addr),
		fmt.Sprintf("point the syncer at %s, and open it for writes", candidate.Addr),
	}
}

// steer replaces the candidate of an automatic failover when that fails. The fence holds all the while, so nothing can be lost.
// The candidate that is dropped needs no undoing, as it is then looked after like any other replica.
func (v *View) steer(running *state.Failover) (Action, bool) {
	if running.Step == types.StepChoose {
		return v.choose(running)
	}
	candidate, seen := v.find(running.Candidate.Addr)
	why := v.whyDrop(running, candidate, seen)
	failed := why != ""
	if !failed {
		why = v.whyOvertaken(running, seen)
	}
	if why == "" {
		return none()
	}
	record, command := *running, state.Command{}
	name := running.Candidate.Addr
	if candidate != nil {
		name = candidate.Name
	}
	if record.Step == types.StepOpen {
		record.Repointed, command.SetSyncer = true, v.stopSyncer()
	}
	if failed { // one that is only slow may yet be needed
		record.Tried = append(slices.DeleteFunc(slices.Clone(record.Tried), func(tried string) bool { return tried == name }), name)
	}
	record.Step, record.Candidate.Addr, record.Stuck, record.Error = types.StepChoose, "", false, fmt.Sprintf("the candidate %s failed: %s", name, why)
	record.CandidateUUID, record.Dropped, command.SetFailover = uuid.Nil, v.Now.UTC(), &record
	return v.commit(command, state.Event{
		Kind: types.EventFailoverStep, Instance: name, OldSource: record.Old.Source.Addr, Step: running.Step, Automatic: true, Message: record.Error,
	})
}

func (v *View) whyDrop(record *state.Failover, candidate *state.Instance, seen *Observation) string {
	switch {
	case candidate == nil:
		return "it is no instance"
	case record.Step == types.StepOpen && v.Settings.Syncer.Running && len(Candidates(v)) == 0:
		return "" // it may have taken writes. Dropped, it would have diverged, and no instance would be left
	case record.Stuck:
		return record.Error
	case !v.current(seen) && seen.Silence == 0:
		return ""
	case v.unreachable(seen):
		return "it does not answer"
	case record.Step == types.StepCatchUp && seen.Replication.ApplyError != "":
		return "its " + types.ApplierStopped + seen.Replication.ApplyError
	}
	return ""
}

// whyOvertaken has a slow candidate give way to one that is as good as ready, unless fewer instances could follow that one's version.
func (v *View) whyOvertaken(record *state.Failover, seen *Observation) string {
	if record.Step != types.StepCatchUp || !v.current(seen) || seen.CatchUp < slowCandidate {
		return ""
	}
	if others := Candidates(v); len(others) > 0 && !slices.Contains(record.Tried, others[0].Name) {
		if _, other := v.find(others[0].Addr); other.CatchUp < sameSpeed && v.olderThan(other.Series) <= v.olderThan(seen.Series) {
			return fmt.Sprintf("it is slow to catch up, and %s is not", others[0].Name)
		}
	}
	return ""
}

// choose takes the next candidate. When all have failed they take turns. It goes back to the old source
// if that answers again, or if the turns come to nothing, but never once the syncer has left it.
func (v *View) choose(running *state.Failover) (Action, bool) {
	if v.awaitsProbes() {
		return none()
	}
	record, ranked := *running, Candidates(v)
	next := slices.IndexFunc(ranked, func(i *state.Instance) bool { return !slices.Contains(record.Tried, i.Name) })
	waited := v.Now.Sub(record.Dropped)
	hopeless := len(ranked) == 0 && waited >= retryPause || v.Now.Sub(record.Started) >= maxTurnsTime
	switch own := v.ownVote(); {
	case next < 0 && !record.Repointed && (hopeless || own.Answered && !own.Refused && own.Silence < probeTime):
		record.State, record.Error = types.FailoverAborting, record.Error+"; no other instance can be promoted"
		return v.commit(state.Command{SetFailover: &record})
	case len(ranked) == 0 || next < 0 && waited < turnPause:
		return none()
	case next < 0:
		longestAgo := slices.MinFunc(ranked, func(a, b *state.Instance) int {
			return slices.Index(record.Tried, a.Name) - slices.Index(record.Tried, b.Name)
		})
		next = slices.Index(ranked, longestAgo)
	}
	v.nominate(&record, ranked[next])
	record.Error = ""
	return v.commit(state.Command{SetFailover: &record}, state.Event{
		Kind: types.EventCandidateChanged, Instance: ranked[next].Name, OldSource: record.Old.Source.Addr, NewSource: ranked[next].Addr,
		Automatic: true, Evidence: v.ranking(), Message: ranked[next].Name + " is the next candidate",
	})
}
