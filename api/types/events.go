package types

import "time"

// Values of Event.Kind.
const (
	EventSourceDead       = "source_dead"       // a quorum of the voters gets no answer
	EventFailoverRefused  = "failover_refused"  // the source is dead, and an operator has to decide
	EventLeaderMoved      = "leader_moved"      // only the leader could not reach the source
	EventFailoverStarted  = "failover_started"  // the hook runs for it
	EventFailoverStep     = "failover_step"     // Step has ended, or failed
	EventCandidateChanged = "candidate_changed" // the one before has failed
	EventFailoverDone     = "failover_done"     // the hook runs for it
	EventFailoverAborted  = "failover_aborted"  // the hook runs for it
	EventHookDone         = "hook_done"
	EventHookFailed       = "hook_failed"
	EventSourceOpened     = "source_opened" // again, after a restart
	EventInstanceAdded    = "instance_added"
	EventInstanceChanged  = "instance_changed"
	EventInstanceRemoved  = "instance_removed"
	EventInstanceState    = "instance_state" // it has had State for a moment
	EventInstanceFenced   = "instance_fenced"
	EventInstanceAttached = "instance_attached"
	EventReceiverStarted  = "receiver_started"
	EventErrantSaved      = "errant_saved"
	EventCloneStarted     = "clone_started"
	EventCloneDone        = "clone_done"
	EventActionFailed     = "action_failed" // on an instance; the cluster tries again
	EventPolicyChanged    = "policy_changed"
	EventReady            = "ready"
	EventNotReady         = "not_ready"
)

// Event is something that the cluster has detected, decided or done.
type Event struct {
	// ID rises with each event.
	ID      uint64    `json:"id"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Message string    `json:"message"`
	// Member is the leader that recorded it.
	Member   string `json:"member"`
	Instance string `json:"instance,omitempty"`
	State    string `json:"state,omitempty"`
	// The next four describe a failover. The two sources are addresses.
	OldSource string   `json:"old_source,omitempty"`
	NewSource string   `json:"new_source,omitempty"`
	Step      string   `json:"step,omitempty"`
	Automatic bool     `json:"automatic,omitempty"`
	Evidence  []string `json:"evidence,omitempty"`
	// Cause is the ID of the event for which a hook ran.
	Cause uint64 `json:"cause,omitempty"`
	// Channel is set only in what a hook gets.
	Channel string `json:"channel,omitempty"`
}
