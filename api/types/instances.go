package types

import (
	"time"

	"binraft/internal/units"
)

// Values of Instance.Role.
const (
	RoleSource  = "source"
	RoleReplica = "replica"
)

// Values of Instance.State.
const (
	InstanceOK          = "ok"
	InstanceLagging     = "lagging"
	InstanceBroken      = "broken"
	InstanceUnreachable = "unreachable"
	InstanceFenced      = "fenced" // closed to clients, and on its way to being a replica or the source
	InstanceDiverged    = "diverged"
)

// ApplierStopped comes before a MySQL applier's error wherever a text quotes one. That error may quote a row,
// so the read token is not shown what follows.
const ApplierStopped = "applier has stopped: "

// The range of an instance's priority. One with priority 0 is never promoted.
const (
	DefaultPriority = 50
	MaxPriority     = 100
)

// InstanceRequest is the body of PUT /instances/NAME. What is left out stays as it was.
type InstanceRequest struct {
	MySQLAddr string `json:"mysql_addr,omitempty"` // a new instance needs it
	Priority  *int   `json:"priority,omitempty"`
	// Maintenance has the cluster only watch it: it is not changed, promoted, replaced or read from.
	Maintenance *bool `json:"maintenance,omitempty"`
	// Clone replaces all its data with that of a healthy instance.
	Clone bool `json:"clone,omitempty"`
}

// RejoinRequest is the body of POST /instances/NAME/rejoin.
type RejoinRequest struct {
	Clone bool `json:"clone,omitempty"`
}

// Instance is a MySQL server that the cluster looks after.
type Instance struct {
	Name           string   `json:"name"`
	MySQLAddr      string   `json:"mysql_addr"`
	Priority       int      `json:"priority"`
	Role           string   `json:"role"`
	State          string   `json:"state"`
	AppliedGTIDSet string   `json:"applied_gtid_set"`
	LagSeconds     *float64 `json:"lag_seconds"` // of what it has applied; nil when unknown
	LastError      string   `json:"last_error"`
	ServerUUID     string   `json:"server_uuid"`
	Version        string   `json:"version"`
	Maintenance    bool     `json:"maintenance"`
	Cloning        bool     `json:"cloning"`
	// Behind counts the cluster's transactions that it has not applied, and CatchUpSeconds is how long they would take.
	Behind         int64    `json:"behind_transactions"`
	CatchUpSeconds *float64 `json:"catch_up_seconds"` // nil when unknown, as while it applies nothing
	// Rank is 1 for the instance that a failover would promote now, 2 for the next, and so on.
	// It is 0 for one that would not be promoted, and NotCandidate then says why.
	Rank          int          `json:"candidate_rank"`
	NotCandidate  string       `json:"not_candidate_reason"`
	ErrantGTIDSet string       `json:"errant_gtid_set"`
	ErrantFiles   []ErrantFile `json:"errant_files"`
}

// ErrantFile is a binlog file with transactions that only a diverged instance had.
type ErrantFile struct {
	Instance string    `json:"instance"`
	Name     string    `json:"name"`
	GTIDSet  string    `json:"gtid_set"`
	Size     int64     `json:"size"`
	SavedAt  time.Time `json:"saved_at"`
	// Rebuilt tells that the instance has been rebuilt since, so the file is the only copy.
	Rebuilt bool `json:"rebuilt"`
}

// Values of rebuild.
const (
	RebuildNever = "never"
	RebuildClone = "clone"
)

// PolicyRequest is the body of PUT /failover/policy. A nil setting stays as it was.
type PolicyRequest struct {
	Auto          *bool           `json:"auto,omitempty"`
	AdminUser     *string         `json:"admin_user,omitempty"`
	AdminPassword *string         `json:"admin_password,omitempty"`
	DetectAfter   *units.Duration `json:"detect_after,omitempty"`
	Cooldown      *units.Duration `json:"cooldown,omitempty"`
	Rebuild       *string         `json:"rebuild,omitempty"`
	MaxLag        *units.Duration `json:"max_lag,omitempty"`
}

// Policy is the failover policy, less its password.
type Policy struct {
	Auto        bool           `json:"auto"`
	AdminUser   string         `json:"admin_user"`
	DetectAfter units.Duration `json:"detect_after"`
	Cooldown    units.Duration `json:"cooldown"`
	Rebuild     string         `json:"rebuild"`
	// MaxLag is the lag above which a replica is lagging, and gets no new connections from the read port.
	MaxLag units.Duration `json:"max_lag"`
	// Ready tells whether the source would be replaced if it died now, and ReadyReason why not.
	Ready       bool   `json:"ready"`
	ReadyReason string `json:"ready_reason"`
}

// RouterRequest is the body of PUT /router. A nil address stays as it was, and "" closes the port.
type RouterRequest struct {
	WriteAddr *string `json:"write_addr,omitempty"`
	ReadAddr  *string `json:"read_addr,omitempty"`
}

// Router describes one member's write port and read port.
type Router struct {
	WriteAddr string `json:"write_addr"` // "" while the port is closed
	ReadAddr  string `json:"read_addr"`
	// Source is where the write port leads. It is "" while new connections have to wait, and WaitReason then says why.
	Source     string `json:"source"`
	WaitReason string `json:"wait_reason"`
	// Readers are where the read port leads.
	Readers          []string `json:"readers"`
	WriteConnections int      `json:"write_connections"`
	ReadConnections  int      `json:"read_connections"`
	Waiting          int      `json:"waiting_connections"`
	LastError        string   `json:"last_error"` // why a port that should be open is not
}
