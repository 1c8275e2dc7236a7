// Package decide turns what the leader has observed, and the replicated state, into the next actions: whether the
// source is dead, which instance replaces it, what each other instance needs, and where the write port leads.
// It does no I/O and reads no clock, so a seeded simulation runs it as it is.
package decide

import (
	"time"

	"binraft/internal/channel/liveness"
	"binraft/internal/channel/state"
)

// View is all that the leader knows at one moment.
type View struct {
	Now      time.Time
	Settings *state.Settings
	// Leader names this member, and Quorum is how many voters make one.
	Leader string
	Quorum int
	// Votes are the voters' fresh votes on the syncer's source, the leader's own among them.
	Votes []liveness.Vote
	// Syncer is the leader's own, under the settings' generation.
	Syncer Syncer
	// Members are the MySQL addresses of all members, sorted, and Serving those of the healthy ones with an open port.
	Members, Serving []string
	// Instances has an observation for each of Settings.Topology.Instances, in their order.
	Instances []Observation
}

// Syncer is the state of the leader's connection to the source.
type Syncer struct {
	Connected bool
	// Sampled tells that it has asked the source whether it is lossless, since it connected.
	Sampled bool
}

// Observation is what the leader last saw of an instance.
type Observation struct {
	// Stamp is Settings.Stamp as it was when the last finished probe began, or 0 before the first.
	// An action on the instance sets it to 0, so nothing is decided on what was seen before that action.
	Stamp uint64
	// Silence is how long it has left the leader without an answer, and Refused that it refuses or drops connections.
	Silence time.Duration
	Refused bool
	// Error says why the last probe failed. The fields below it then are those of the last that did not.
	Error string
	// Foreign tells that the Error is another server at its address.
	Foreign bool

	// Series is the major and minor version, such as 804. A replica cannot follow a later series than its own.
	Series int
	Boot   int64
	// ReadOnly is read_only, and Fenced super_read_only.
	ReadOnly, Fenced bool
	// SemiSync tells that its commits would wait for a replica.
	SemiSync bool
	// Blocked says what keeps its clients from committing.
	Blocked string
	// Prepared tells that it starts read-only and has the plugins. Unmanaged tells that the admin lacks the grants to change it.
	Prepared, Unmanaged bool
	// Unfit says which setting or grant keeps it from being promoted.
	Unfit string

	Replication Replication

	// Errant is the GTID set that it has and the cluster never will. Saved tells that files hold all of that.
	Errant string
	Saved  bool
	// Lacks says which transactions it lacks and cannot get from the cluster.
	Lacks string
	// Empty tells that it has no tables of users. It is looked up only for one with Errant or Lacks.
	Empty bool
	// Lag is the age of the oldest transaction that it has not applied, and CatchUp how long it would take to apply all.
	Lag, CatchUp time.Duration

	LastClone, NoClone  string
	Cloning, HalfCloned bool

	// Busy tells that an action on it is under way. Failed is the kind of the last one, if that failed, and Failure why.
	// Resting tells that it is too soon to try that kind again.
	Busy, Resting bool
	Failed        Kind
	Failure       string
}

// Replication is an instance's one replication channel.
type Replication struct {
	// Attached tells that it has only a channel that the cluster has set up, and ListsMembers that its list of members is current.
	Attached, ListsMembers bool
	// Receiving is also true while the receiver tries to connect, which it has done for Disconnected.
	Receiving, Applying      bool
	Disconnected             time.Duration
	ReceiveError, ApplyError string
}

// Stalled is the CatchUp of an instance that is behind and applies nothing.
const Stalled = 24 * time.Hour

// current tells whether a probe has ended since the settings last changed, and since the last action on the instance.
func (v *View) current(o *Observation) bool { return o.Stamp == v.Settings.Stamp() }

// each yields the instances with their observations.
func (v *View) each(yield func(*state.Instance, *Observation) bool) {
	for i := range v.Instances {
		if !yield(&v.Settings.Topology.Instances[i], &v.Instances[i]) {
			return
		}
	}
}

// find returns the instance at an address, or nil.
func (v *View) find(addr string) (*state.Instance, *Observation) {
	for instance, seen := range v.each {
		if instance.Addr == addr {
			return instance, seen
		}
	}
	return nil, nil
}

// source returns the source's instance, or nil.
func (v *View) source() (*state.Instance, *Observation) {
	source, _ := v.Settings.Source()
	return v.find(source.Addr)
}

// unreachable gives a refusal its due at once, and silence after the policy's time.
func (v *View) unreachable(o *Observation) bool {
	return o.Refused || o.Silence >= v.Settings.Policy().DetectAfter
}
