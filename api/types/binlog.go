package types

import (
	"sort"
	"time"

	"binraft/internal/units"
)

// BinlogFile is an entry of GET /binlog/files.
type BinlogFile struct {
	Name            string    `json:"name"`
	Size            int64     `json:"size"`
	CreatedAt       time.Time `json:"created_at,omitzero"`
	LastEventAt     time.Time `json:"last_event_at,omitzero"`
	PreviousGTIDSet string    `json:"previous_gtid_set"`
	GTIDSet         string    `json:"gtid_set"` // the transactions in this file
	SourceUUID      string    `json:"source_uuid"`
	SourceFile      string    `json:"source_file"`
	Archived        bool      `json:"archived"`
}

// RetentionRequest is the body of PUT /binlog/retention. A nil field stays as
// it was. Zero means no limit, except that a HardCap of zero is twice RetainSize.
type RetentionRequest struct {
	RetainSize *units.Size     `json:"retain_size,omitempty"`
	RetainAge  *units.Duration `json:"retain_age,omitempty"`
	HardCap    *units.Size     `json:"hard_cap,omitempty"`
}

// Retention is the cluster's retention settings and what it holds.
type Retention struct {
	RetainSize units.Size     `json:"retain_size"`
	RetainAge  units.Duration `json:"retain_age"`
	HardCap    units.Size     `json:"hard_cap"`
	HeldBytes  int64          `json:"held_bytes"`
	Files      int            `json:"files"`
	// OldestCommitAt is when the first transaction on disk committed, and zero without one.
	OldestCommitAt time.Time `json:"oldest_commit_at,omitzero"`
	Archive        *Archive  `json:"archive,omitempty"`
	Warnings       []string  `json:"warnings"`
}

// PurgeRequest is the body of POST /binlog/purge. It has either To or Before.
type PurgeRequest struct {
	To     string    `json:"to,omitempty"`    // purge the files before this one
	Before time.Time `json:"before,omitzero"` // purge the files whose last event is older
	DryRun bool      `json:"dry_run,omitempty"`
	Force  bool      `json:"force,omitempty"` // purge also what readers still need
}

// PurgeResult says what a purge removed, or would remove.
type PurgeResult struct {
	Files         []string `json:"files"`
	Bytes         int64    `json:"bytes"`
	PurgedGTIDSet string   `json:"purged_gtid_set"`
	KeptBecause   string   `json:"kept_because"` // why it stopped short, if it did
}

// Archive describes the uploads of closed files.
type Archive struct {
	URL          string `json:"url"`
	LastFile     string `json:"last_file"` // the newest that is archived
	PendingFiles int    `json:"pending_files"`
	LastError    string `json:"last_error"`
}

// FilePage selects a range of a list of files, oldest first. The zero value selects all.
type FilePage struct {
	// After and Before are exclusive bounds, as file numbers, or 0 for none.
	After, Before uint64
	// Limit keeps that many of the oldest, and Last that many of the newest. At most one is set.
	Limit, Last int
}

// Range returns the page as list[from:to], for a list of count files in the order of their numbers.
func (p FilePage) Range(count int, number func(i int) uint64) (from, to int) {
	from = sort.Search(count, func(i int) bool { return number(i) > p.After })
	to = max(from, sort.Search(count, func(i int) bool { return p.Before != 0 && number(i) >= p.Before }))
	if p.Limit > 0 && p.Limit < to-from {
		to = from + p.Limit
	}
	if p.Last > 0 && p.Last < to-from {
		from = to - p.Last
	}
	return from, to
}
