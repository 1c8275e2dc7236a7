package decide

import (
	"fmt"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/state"
)

const (
	// electionTime is how much longer than detect_after the source may go unwatched. Past that,
	// someone may have turned semi-sync off to free the commits that hung, and the cluster would not know.
	electionTime = 5 * time.Second
	// retryPause follows an automatic failover that ran out of candidates.
	retryPause = 10 * time.Second
	// stalledTooLong is the lag from which a candidate that applies nothing is no longer counted on.
	stalledTooLong = 30 * time.Second
	// refusedAlone is how long the leader must be refused before it hands over. The other voters notice a crash within it.
	refusedAlone = 4 * liveness.Interval
)

// onSource decides what happens to the source.
func (v *View) onSource() (Action, bool) {
	settings := v.Settings
	switch record := settings.Failover; {
	case record.Active() && record.Automatic && record.State == types.FailoverRunning:
		return v.steer(record)
	case record.Active() || !settings.Policy().Auto || !v.lost(v.ownVote()):
		return none()
	case !v.dead():
		return v.moveLeader()
	}
	// An operator who has just started the source and ended its maintenance is ahead of the votes, but not of the probe that follows a change.
	if _, seen := v.source(); v.awaitsProbes() || seen != nil && seen.Refused && !v.current(seen) {
		return none()
	}
	if reason := v.whyNotReady(); reason != "" {
		source, _ := settings.Source()
		return Action{Kind: Report, Command: &state.Command{Events: []state.Event{{
			Kind: types.EventFailoverRefused, Instance: source.Name, OldSource: settings.Syncer.Source.Addr, Evidence: v.evidence(),
			Message: fmt.Sprintf("the source %s is dead, and is not replaced: %s", settings.Syncer.Source.Addr, reason),
		}}}}, true
	}
	return v.begin()
}

func (v *View) ownVote() liveness.Vote {
	if at := slices.IndexFunc(v.Votes, func(vote liveness.Vote) bool { return vote.Member == v.Leader }); at >= 0 {
		return v.Votes[at]
	}
	return liveness.Vote{}
}

// lost tells whether a voter gets no answer. A source that stops cleanly refuses connections while it still
// sends its last commits, so a refusal counts at once only when the syncer's connection has ended too.
func (v *View) lost(vote liveness.Vote) bool {
	return vote.Silence >= v.Settings.Policy().DetectAfter || vote.Refused && !v.Syncer.Connected
}

// dead tells whether a quorum of the voters, and the leader among them, gets no answer.
func (v *View) dead() bool {
	lost := 0
	for _, vote := range v.Votes {
		if v.lost(vote) {
			lost++
		}
	}
	return lost >= v.Quorum && v.lost(v.ownVote())
}

// moveLeader hands over to a voter that has had an answer long after the leader's last.
func (v *View) moveLeader() (Action, bool) {
	if v.ownVote().Silence < refusedAlone {
		return none()
	}
	for _, vote := range v.Votes {
		if vote.Answered && !vote.Refused && vote.Silence < liveness.Interval {
			action, _ := v.commit(state.Command{}, state.Event{
				Kind: types.EventLeaderMoved, Evidence: v.evidence(),
				Message: fmt.Sprintf("%s cannot reach the source, and hands leadership to %s, which can", v.Leader, vote.Member),
			})
			action.Kind, action.Other = MoveLeader, vote.Member
			return action, true
		}
	}
	return none()
}

func (v *View) evidence() (lines []string) {
	for _, vote := range v.Votes {
		switch silence := vote.Silence.Round(10 * time.Millisecond); {
		case vote.Refused:
			lines = append(lines, fmt.Sprintf("%s: connection refused or dropped, for %v", vote.Member, silence))
		case vote.Silence >= liveness.Interval || !vote.Answered:
			lines = append(lines, fmt.Sprintf("%s: no answer for %v", vote.Member, silence))
		default:
			lines = append(lines, vote.Member+": it answered when last asked")
		}
	}
	return lines
}

// Ready returns "" if the source would be replaced if it died now, and otherwise why not.
func Ready(v *View) string {
	if record := v.Settings.Failover; record.Active() {
		return "a failover is under way; see `binraft failover status`"
	}
	if reason := v.whyNotReady(); reason != "" {
		return reason
	}
	// A failover would still begin, as the lock may be released or the transaction end.
	best := Candidates(v)[0]
	if _, seen := v.find(best.Addr); seen.CatchUp >= Stalled && seen.Lag >= stalledTooLong {
		return fmt.Sprintf("the best candidate, %s, is far behind and applies nothing, so a failover would have to wait for it; look in its SHOW PROCESSLIST for a lock or a long transaction", best.Name)
	}
	return ""
}

func (v *View) whyNotReady() string {
	settings := v.Settings
	policy, last := settings.Policy(), settings.Failover
	source, _ := settings.Source()
	var until time.Time
	if last != nil {
		until = last.CooldownFrom.Add(policy.Cooldown)
	}
	switch _, seen := v.source(); {
	case !policy.Auto:
		return "automatic failover is off; turn it on with `binraft failover policy --auto`"
	case settings.Syncer.Halted != "":
		return "the syncer has stopped itself: " + settings.Syncer.Halted
	case !settings.Syncer.Running:
		return "the syncer is stopped; start it with `binraft source start --semi-sync`"
	case source.Maintenance:
		return fmt.Sprintf("the source %s is in maintenance", source.Name)
	case seen != nil && seen.Replication.Applying && !seen.Replication.Attached:
		return fmt.Sprintf("the source %s replicates from another server, which its successor would not", source.Name)
	case !settings.Seen.Safety.Lossless:
		return "the source is not lossless, so a failover could lose commits: " + settings.Seen.Safety.Reason
	case v.Now.Before(until):
		return fmt.Sprintf("the cooldown after the last automatic failover lasts until %s; `binraft failover` does not wait for it", until.UTC().Format(time.RFC3339))
	case last != nil && last.Automatic && last.State == types.FailoverAborted && v.Now.Before(last.Finished.Add(retryPause)):
		return "the last automatic failover has only just failed: " + last.Error
	case len(v.Votes) < v.Quorum:
		return "too few voters watch the source to make a quorum"
	}
	if reason := v.whyUnwatched(); reason != "" {
		return reason
	}
	if len(Candidates(v)) == 0 {
		return WhyNoCandidate(v)
	}
	return ""
}

// whyUnwatched returns "" if the source cannot have committed without the cluster since it was last seen lossless.
func (v *View) whyUnwatched() string {
	const advice = "; if nobody has turned its semi-sync off, use `binraft failover --force`"
	dead, watching, maxBlind := v.dead(), 0, v.Settings.Policy().DetectAfter+electionTime
	if !dead { // the detection and an election are still to come
		maxBlind = electionTime / 2
	}
	for _, vote := range v.Votes {
		if vote.Async {
			return fmt.Sprintf("%s has seen the source commit without waiting for the cluster, so a failover could lose commits", vote.Member)
		}
		if vote.Confirmed && vote.Blind <= maxBlind {
			watching++
		}
	}
	// One voter's word is enough. But while the source lives a quorum must watch, as any one of them may die with it.
	if dead && watching == 0 {
		return "no voter has watched the source all the time since it was last seen lossless" + advice
	} else if !dead && watching < v.Quorum {
		return "the voters have not yet seen the source lossless"
	}
	return ""
}
