package types

import (
	"encoding/json"

	"binraft/internal/units"
)

// NoBatch is the id of a batch without messages.
const NoBatch = -1

// SubscriptionRequest is the body of PUT /subscriptions/NAME. Its fields are those of a job file.
type SubscriptionRequest struct {
	Source    SubscriptionSource `json:"source"`
	Tables    []string           `json:"tables,omitempty"`
	Exclude   []string           `json:"exclude,omitempty"`
	Rules     json.RawMessage    `json:"rules,omitempty"`
	Mode      string             `json:"mode,omitempty"`
	StartFrom string             `json:"start_from,omitempty"`
	Skip      string             `json:"skip,omitempty"`
	Accept    []string           `json:"accept,omitempty"`
	Format    string             `json:"format,omitempty"`
	// Options is an object with the keys of a job file's target that shape messages, such as time_zone.
	Options json.RawMessage `json:"options,omitempty"`
}

// SubscriptionSource is the server from which a subscription reads table definitions and copies rows.
type SubscriptionSource struct {
	URL string `json:"url"`
}

// States of a subscription, beside the phases of a running job.
const (
	SubscriptionIdle   = "idle"
	SubscriptionFailed = "failed"
	// SubscriptionWaiting has a consumer, but cannot start until --subscription-memory has room for it.
	SubscriptionWaiting = "waiting"
)

// Subscription is a subscription's settings, with no password in its URL, and its progress.
type Subscription struct {
	Name string `json:"name"`
	SubscriptionRequest
	State    string `json:"state"`
	Consumer string `json:"consumer"`
	// CanalFilter is the latest filter that a client of Canal's protocol has subscribed with.
	CanalFilter string `json:"canal_filter,omitempty"`
	// ExecutedGTIDSet is the replicated cursor: the changes that will not come again.
	ExecutedGTIDSet    string `json:"executed_gtid_set"`
	UnackedMessages    int64  `json:"unacked_messages"`
	OutstandingBatches int    `json:"outstanding_batches"`
	LastError          string `json:"last_error"`
	// LagSeconds is the age of the oldest transaction after the cursor, or nil when unknown.
	LagSeconds *float64 `json:"lag_seconds"`
	// MemoryBytes is its process's part of --subscription-memory.
	MemoryBytes int64 `json:"memory_bytes"`
}

// GetRequest is the body of POST /subscriptions/NAME/get.
type GetRequest struct {
	Consumer  string          `json:"consumer"`
	BatchSize uint32          `json:"batch_size,omitempty"`
	Wait      *units.Duration `json:"wait,omitempty"`
	Lease     units.Duration  `json:"lease,omitempty"`
}

// Batch is a list of messages that the consumer acknowledges as a whole.
type Batch struct {
	BatchID  int64             `json:"batch_id"`
	Messages []json.RawMessage `json:"messages"`
	// Done tells that a subscription of mode full has nothing more.
	Done bool `json:"done"`
}

// AckRequest is the body of POST /subscriptions/NAME/ack.
type AckRequest struct {
	Consumer string `json:"consumer"`
	BatchID  int64  `json:"batch_id"`
}

// RollbackRequest is the body of POST /subscriptions/NAME/rollback.
type RollbackRequest struct {
	Consumer string `json:"consumer"`
	// BatchID is the first batch to take back; by default the oldest.
	BatchID int64 `json:"batch_id,omitempty"`
	// Release also ends the lease.
	Release bool `json:"release,omitempty"`
}
