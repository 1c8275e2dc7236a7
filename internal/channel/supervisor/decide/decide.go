package decide

import (
	"binraft/internal/channel/state"
)

// Kind says what an action does.
type Kind string

// The kinds of action on the cluster.
const (
	// Commit replicates the Command, which has the view's stamp.
	Commit Kind = "commit"
	// MoveLeader hands leadership to the voter Other, after committing the Command.
	MoveLeader Kind = "move the leader"
	// Report records the Command's events, unless they are the last that were reported.
	Report Kind = "report"
)

// The kinds of action on an instance. Each is carried out only if the settings still have the view's stamp once the instance is claimed.
const (
	// Fence ends its clients' connections if it takes writes, makes it read-only, and only then turns its semi-sync off.
	Fence Kind = "fence"
	// Prepare has it start read-only from now on, and installs the plugins.
	Prepare Kind = "prepare"
	// Attach has it replicate from the member at the address Other, and starts its receiver and applier.
	Attach Kind = "attach"
	// ListMembers corrects its list of members.
	ListMembers Kind = "list the members on"
	// Save stores its errant transactions.
	Save Kind = "save the errant transactions of"
	// Clone fills it from the instance Other.
	Clone Kind = "clone"
	// Open lets the source take writes, if it passes the syncer's checks.
	Open Kind = "open"
)

// Action is one thing for the leader to do.
type Action struct {
	Kind     Kind
	Instance string
	Other    string
	Command  *state.Command
}

// Next returns what to do now: at most one action on the cluster, or else at most one on each instance.
// The same view gives the same actions, so one that is lost or cut short is decided again.
func Next(v *View) []Action {
	var actions []Action
	action, found := v.onSource()
	if found && action.Kind != Report {
		return []Action{action}
	} else if found {
		actions = append(actions, action)
	}
	for instance, seen := range v.each {
		if action, found := v.onInstance(instance, seen); found && action.Kind == Commit {
			return []Action{action}
		} else if found && (action.Kind != seen.Failed || !seen.Resting) {
			action.Instance = instance.Name
			actions = append(actions, action)
		}
	}
	return actions
}

func (v *View) commit(command state.Command, events ...state.Event) (Action, bool) {
	command.Stamp, command.Events = v.Settings.Stamp(), events
	return Action{Kind: Commit, Command: &command}, true
}

func none() (Action, bool) { return Action{}, false }
