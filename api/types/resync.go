package types

import "time"

// ResyncRequest asks a job to copy tables again.
type ResyncRequest struct {
	// Tables are names or patterns as the source has them: SCHEMA.TABLE, or TABLE if only one schema of the job has it.
	Tables []string `json:"tables,omitempty"`
	// Table is short for Tables with one name.
	Table string `json:"table,omitempty"`
}

// States of a request for a resync.
const (
	// ResyncQueued is a request that is stored, and that no runner has answered yet.
	ResyncQueued   = "queued"
	ResyncAccepted = "accepted"
	ResyncRefused  = "refused"
	ResyncDone     = "done"
)

// Resync is a request for a resync that has been stored.
type Resync struct {
	Job   string `json:"job"`
	ID    string `json:"id"`
	State string `json:"state"`
	// Tables are those of the source that the request's names have matched.
	Tables []string `json:"tables"`
	// Note says why the request is still queued.
	Note string `json:"note,omitempty"`
}

// ResyncAnswer is what a job's runner has made of the request with that ID.
type ResyncAnswer struct {
	ID      string `json:"id"`
	State   string `json:"state"`
	Refusal string `json:"refusal,omitempty"`
}

// JobResync is how far the resync of one target table has come.
type JobResync struct {
	Name  string `json:"name"`
	Cause string `json:"cause"`
	// State is "waiting", "copying" or "catching up".
	State    string `json:"state"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimate"`
	// Since is the moment of the source that the target's table stands at.
	Since time.Time `json:"since,omitzero"`
}
