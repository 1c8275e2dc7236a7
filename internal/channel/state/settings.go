package state

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Settings is what operators have asked for, and what the leader has learned
// of the source. A value that State has returned is never changed, nor is what it points to.
type Settings struct {
	// Identity is zero until the first leader has chosen it.
	Identity  Identity        `json:"identity"`
	Users     map[string]User `json:"users,omitempty"`
	Retention Retention       `json:"retention"`
	Archive   Archive         `json:"archive,omitzero"`
	Syncer    Syncer          `json:"syncer"`
	// Generation counts the changes of Syncer. A command made for an earlier one is refused.
	Generation uint64    `json:"generation"`
	Seen       Seen      `json:"seen"`
	Failover   *Failover `json:"failover,omitempty"`
	Topology   Topology  `json:"topology,omitzero"`
}

// Stamp rises with each change of the syncer, the failover or the topology.
// What was seen of a server under a lower stamp may have been overtaken by that change.
func (s *Settings) Stamp() uint64 {
	stamp := 1 + s.Generation + s.Topology.Revision
	if s.Failover != nil {
		stamp += s.Failover.Revision
	}
	return stamp
}

// Fences counts the times that a failover has closed the write ports.
func (s *Settings) Fences() uint64 {
	if s.Failover == nil {
		return 0
	}
	return s.Failover.Fences
}

// Fenced tells whether a failover keeps the write ports closed. An abort opens them once the old source is put back.
func (s *Settings) Fenced() bool {
	f := s.Failover
	return f.Active() && f.Step != types.StepApproach && (f.State != types.FailoverAborting || f.OldAccess != nil || f.Step == types.StepOpen)
}

// Identity is the one MySQL server that the cluster poses as.
type Identity struct {
	ServerID uint32    `json:"server_id"`
	UUID     uuid.UUID `json:"uuid"`
}

// User is an account on the MySQL port.
type User struct {
	Password string `json:"password"`
	// AuthPlugin is empty for the default of the source's version.
	AuthPlugin  string `json:"auth_plugin,omitempty"`
	Passthrough bool   `json:"passthrough,omitempty"`
	// Hosts, unless it is empty, has the networks that it may log in from. It and RequireTLS need cluster version 4.
	Hosts      []netip.Prefix `json:"hosts,omitempty"`
	RequireTLS bool           `json:"require_tls,omitempty"`
}

// Admits tells whether the account may be used from an address.
func (u User) Admits(from netip.Addr) bool {
	from = from.Unmap().WithZone("")
	return len(u.Hosts) == 0 || slices.ContainsFunc(u.Hosts, func(network netip.Prefix) bool { return network.Contains(from) })
}

// Retention bounds the history. Zero means no bound, but see Cap.
type Retention struct {
	Size    int64         `json:"size"`
	Age     time.Duration `json:"age"`
	HardCap int64         `json:"hard_cap"`
}

// Cap is the size past which history goes even if a reader needs it, or 0 for none.
func (r Retention) Cap() int64 {
	if r.HardCap != 0 {
		return r.HardCap
	}
	return 2 * r.Size
}

// Archive is where closed files go, if anywhere. Through is the number of the last file that is there.
type Archive struct {
	URL     string `json:"url"`
	Through uint64 `json:"through"`
}

// Syncer is the source to follow, and how.
type Syncer struct {
	Source   client.Endpoint `json:"source"`
	Running  bool            `json:"running"`
	SemiSync bool            `json:"semi_sync,omitempty"`
	// ID and UUID are the replica that the source sees; zero for the cluster's own.
	ID             uint32    `json:"id,omitempty"`
	UUID           uuid.UUID `json:"uuid,omitzero"`
	StartFrom      string    `json:"start_from,omitempty"`
	BytesPerSecond int64     `json:"bytes_per_second,omitempty"`
	AcceptMissing  gtid.Set  `json:"accept_missing,omitzero"`
	// Halted says why the syncer stopped itself.
	Halted string `json:"halted,omitempty"`
	// Suspect is a source that was seen without some of its own transactions.
	Suspect uuid.UUID `json:"suspect,omitzero"`
}

// Equal tells whether two settings are the same.
func (s Syncer) Equal(other Syncer) bool {
	sameLoss := s.AcceptMissing.Equal(other.AcceptMissing)
	s.AcceptMissing, other.AcceptMissing = gtid.Set{}, gtid.Set{}
	return sameLoss && reflect.DeepEqual(s, other)
}

// Replica is the identity that the source sees.
func (s *Settings) Replica() Identity {
	replica := s.Identity
	replica.ServerID = cmp.Or(s.Syncer.ID, replica.ServerID)
	replica.UUID = cmp.Or(s.Syncer.UUID, replica.UUID)
	return replica
}

// Seen is what a leader last saw of the source. It outlives the source, for the failover that follows.
type Seen struct {
	UUID      uuid.UUID         `json:"uuid,omitzero"`
	Version   string            `json:"version,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	Safety    Safety            `json:"safety"`
}

// Safety tells whether the source's commits wait for the cluster.
type Safety struct {
	Lossless bool            `json:"lossless"`
	Reason   string          `json:"reason,omitempty"`
	SemiSync client.SemiSync `json:"semi_sync"`
}

// Failover is the record of the running or the latest change of source.
type Failover struct {
	// Revision counts the changes of this record, across failovers.
	Revision uint64 `json:"revision"`
	// Generation is that of the settings which it was planned for.
	Generation uint64 `json:"generation"`
	State      string `json:"state"`
	// Step is the next thing to do; each can be repeated.
	Step          string          `json:"step"`
	Old           Syncer          `json:"old"`
	OldUUID       uuid.UUID       `json:"old_uuid"`
	Candidate     client.Endpoint `json:"candidate"`
	CandidateUUID uuid.UUID       `json:"candidate_uuid"`
	AdminUser     string          `json:"admin_user,omitempty"`
	// AdminPassword, and the password and TLS key in Candidate, are empty in a record that has Sealed.
	AdminPassword string `json:"admin_password,omitempty"`
	// Sealed is those three, encrypted with the key KeyID, which never enters the log. It needs cluster version 2.
	Sealed   []byte          `json:"sealed,omitempty"`
	KeyID    string          `json:"key_id,omitempty"`
	Force    bool            `json:"force,omitempty"`
	SemiSync client.SemiSync `json:"semi_sync"`
	// Frozen tells that the old source was made read-only and drained.
	Frozen bool `json:"frozen,omitempty"`
	// The next four are how the servers were found, for an abort to put back.
	OldAccess         *client.Access `json:"old_access,omitempty"` // nil if the old source was out of reach
	CandidateAccess   client.Access  `json:"candidate_access"`
	CandidateSemiSync bool           `json:"candidate_semi_sync,omitempty"`
	CandidateChannel  *string        `json:"candidate_channel,omitempty"` // nil if it was not replicating
	FailoverFindings
	FailoverSupervision

	// Stuck tells that a step keeps failing: the last one, when it is too late to put things back, or any of an automatic failover.
	Stuck    bool      `json:"stuck,omitempty"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	Error    string    `json:"error,omitempty"`
	Plan     []string  `json:"plan,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
}

// FailoverFindings is the part of a record that needs cluster version 2: a member
// of version 1 stops at an entry with a field that it does not know.
type FailoverFindings struct {
	// The candidate's semi-sync and event scheduler settings as they were found, for an abort to put back.
	CandidateGlobals   map[string]string `json:"candidate_globals,omitempty"`
	CandidatePersisted map[string]string `json:"candidate_persisted,omitempty"`
	// BeforeFence has, for each server that a failover has fenced and none has opened since,
	// the read-only settings that it had persisted before. Each record takes it over from the last.
	BeforeFence map[uuid.UUID]map[string]string `json:"before_fence,omitempty"`
	// Events are the scheduled events that were enabled on the old source, as quoted names, and Scheduler its event_scheduler.
	Events    []string `json:"events,omitempty"`
	Scheduler string   `json:"scheduler,omitempty"`
}

// FailoverSupervision is the part of a record that needs cluster version 3.
type FailoverSupervision struct {
	// Fences is Settings.Fences, and CooldownFrom when an automatic failover was last done or cancelled. Each record takes them over from the last.
	Fences       uint64    `json:"fences,omitempty"`
	CooldownFrom time.Time `json:"cooldown_from,omitzero"`
	// PolicyLogin tells that the passwords are the policy's and the syncer's, so the record has none.
	PolicyLogin bool `json:"policy_login,omitempty"`
	Automatic   bool `json:"automatic,omitempty"`
	// Tried names the instances that have failed as its candidate.
	Tried []string `json:"tried,omitempty"`
	// Repointed tells that one of those had become the syncer's source, so there is no way back to the old one.
	Repointed bool `json:"repointed,omitempty"`
	// Dropped is when the last of those failed.
	Dropped time.Time `json:"dropped,omitzero"`
	// OldWasClosed tells that an abort has left the old source read-only, as it was found.
	OldWasClosed bool `json:"old_was_closed,omitempty"`
	// Cancelled tells that an operator asked for the abort.
	Cancelled bool `json:"cancelled,omitempty"`
}

// Active tells whether a failover has begun and not ended.
func (f *Failover) Active() bool { return f != nil && f.Finished.IsZero() }
