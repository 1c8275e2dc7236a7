package types

import (
	"time"
)

// Values of FailoverStatus.State.
const (
	FailoverNone     = "none"
	FailoverRunning  = "running"
	FailoverAborting = "aborting"
	FailoverDone     = "done"
	FailoverAborted  = "aborted"
	FailoverDryRun   = "dry_run"
)

// FailoverRequest is the body of POST /failover. It names the candidate.
type FailoverRequest struct {
	MySQLAddr     string `json:"mysql_addr"`
	MySQLUser     string `json:"mysql_user,omitempty"` // "" keeps the syncer's login
	MySQLPassword string `json:"mysql_password,omitempty"`
	AdminUser     string `json:"admin_user,omitempty"` // for both servers; "" means MySQLUser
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
}
