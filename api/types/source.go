package types

import (
	"time"

	"binraft/internal/units"
)

// Values of Progress.Status.
const (
	StatusRunning = "running"
	StatusStopped = "stopped"
)

// Values of start_from, besides a GTID set.
const (
	StartEarliest = "earliest"
	StartNow      = "now"
)

// Progress says how much committed history a member holds.
type Progress struct {
	Status           string `json:"status"`
	CurrentGTID      string `json:"current_gtid"`
	ExecutedGTIDSet  string `json:"executed_gtid_set"` // whole transactions, with those purged
	PurgedGTIDSet    string `json:"purged_gtid_set"`
	LastBinlogFile   string `json:"last_binlog_file"`
	LastFilePosition uint64 `json:"last_file_position"`
}

// SyncerRequest is the body of PUT /binlog/syncer/start. A nil setting stays
// as it was. DryRun and AcceptMissing concern this call.
type SyncerRequest struct {
	MySQLAddr      *string     `json:"mysql_addr,omitempty"`
	MySQLUser      *string     `json:"mysql_user,omitempty"`
	MySQLPassword  *string     `json:"mysql_password,omitempty"`
	SemiSync       *bool       `json:"semi_sync,omitempty"`
	SyncerID       *uint32     `json:"syncer_id,omitempty"`   // 0 asks for the default
	SyncerUUID     *string     `json:"syncer_uuid,omitempty"` // "" asks for the default
	TLS            *TLS        `json:"tls,omitempty"`
	StartFrom      *string     `json:"start_from,omitempty"`
	BytesPerSecond *units.Size `json:"bytes_per_second,omitempty"` // 0 means no limit
	AcceptMissing  *string     `json:"accept_missing,omitempty"`   // a GTID set
	DryRun         bool        `json:"dry_run,omitempty"`
}

// SyncerStatus is the syncer's settings, less their secrets, and its state.
type SyncerStatus struct {
	MySQLAddr      string    `json:"mysql_addr"`
	MySQLUser      string    `json:"mysql_user"`
	SemiSync       bool      `json:"semi_sync"`
	SyncerID       uint32    `json:"syncer_id"`
	SyncerUUID     string    `json:"syncer_uuid"`
	TLS            TLSStatus `json:"tls"`
	StartFrom      string    `json:"start_from"`
	BytesPerSecond int64     `json:"bytes_per_second"`
	AcceptMissing  string    `json:"accept_missing"`
	Progress
	Connected      bool     `json:"connected"`
	TLSInUse       string   `json:"tls_in_use"` // such as "TLS 1.3", or "none"; empty unless connected
	SourceUUID     string   `json:"source_uuid"`
	SourceVersion  string   `json:"source_version"`
	Leader         string   `json:"leader"` // the name of the member that runs the syncer
	Lossless       bool     `json:"lossless"`
	LosslessReason string   `json:"lossless_reason"` // why Lossless is false
	LagSeconds     *float64 `json:"lag_seconds"`     // nil when unknown
	LastError      string   `json:"last_error"`
	Warnings       []string `json:"warnings"`
}

// Values of FailoverStatus.State.
const (
	FailoverNone     = "none"
	FailoverRunning  = "running"
	FailoverAborting = "aborting"
	FailoverDone     = "done"
	FailoverAborted  = "aborted"
	FailoverDryRun   = "dry_run"
)

// The steps of a failover, in order. A planned one begins at StepApproach, and an automatic one at StepCatchUp.
const (
	StepApproach = "approach"  // the candidate comes close, while the old source still takes writes
	StepFence    = "fence"     // the old source stops committing, and the cluster stops listening to it
	StepChoose   = "choose"    // an automatic failover has lost its candidate, and waits for another
	StepCatchUp  = "catch_up"  // the candidate applies all, and stops replicating
	StepSemiSync = "semi_sync" // it gets the old source's settings
	StepRepoint  = "repoint"   // it becomes the syncer's source
	StepOpen     = "open"      // it takes writes
)

// FailoverRequest is the body of POST /failover. It names the candidate by its
// address or as an instance. With neither, the candidate is the best instance.
type FailoverRequest struct {
	MySQLAddr     string `json:"mysql_addr,omitempty"`
	Instance      string `json:"instance,omitempty"`
	MySQLUser     string `json:"mysql_user,omitempty"` // "" keeps the syncer's login
	MySQLPassword string `json:"mysql_password,omitempty"`
	AdminUser     string `json:"admin_user,omitempty"` // for both servers; "" means the policy's, or else MySQLUser
	AdminPassword string `json:"admin_password,omitempty"`
	TLS           *TLS   `json:"tls,omitempty"` // nil keeps the syncer's
	DryRun        bool   `json:"dry_run,omitempty"`
	Force         bool   `json:"force,omitempty"`
}

// FailoverStatus describes the running or the latest failover.
type FailoverStatus struct {
	State      string    `json:"state"`
	Step       string    `json:"step"`
	OldSource  string    `json:"old_source"`
	Candidate  string    `json:"candidate"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	LastError  string    `json:"last_error"`
	Plan       []string  `json:"plan"`
	Warnings   []string  `json:"warnings"`
	Automatic  bool      `json:"automatic"`
	// Progress is set while the candidate applies what it lacks.
	Progress *CatchUpProgress `json:"progress,omitempty"`
}

// CatchUpProgress is how far a failover's candidate has got.
type CatchUpProgress struct {
	Applied     int64    `json:"applied_transactions"`
	Left        int64    `json:"left_transactions"`
	SecondsLeft *float64 `json:"seconds_left"` // nil when unknown
}
