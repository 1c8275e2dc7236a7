package types

import "time"

// MaxHoldOwnerBytes bounds Hold.Owner and Hold.Checkpoint.
const MaxHoldOwnerBytes = 400

// Hold keeps retention from purging what comes after a position.
type Hold struct {
	Name    string    `json:"name"`
	GTIDSet string    `json:"gtid_set"`
	MovedAt time.Time `json:"moved_at"`
	// File is the oldest binlog file that the hold needs, and Bytes the size of that file and all later ones.
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	// Missing is what the hold needs but the cluster cannot serve. If it is not empty, the hold keeps no file.
	Missing string `json:"missing_gtid_set"`
	// Owner is the ID of the job that it belongs to, if any, and Checkpoint where that job keeps its checkpoint.
	Owner      string `json:"owner"`
	Checkpoint string `json:"checkpoint"`
	// Account is the only one of the MySQL port that may see and move it, or "".
	Account string `json:"account"`
}

// HoldChange is what a job asks of a hold over the MySQL port. It is refused if the hold has another owner.
type HoldChange struct {
	Name string `json:"name"`
	// GTIDSet is nil to release the hold.
	GTIDSet    *string `json:"gtid_set"`
	Owner      string  `json:"owner,omitempty"`
	Checkpoint string  `json:"checkpoint,omitempty"`
	// MustExist refuses to create the hold.
	MustExist bool `json:"must_exist,omitempty"`
	// Submitted tells that this cluster runs the job.
	Submitted bool `json:"submitted,omitempty"`
	// Account is that of the MySQL port which asks, or "" for a submitted job.
	Account string `json:"account,omitempty"`
}

// HoldRequest is the body of PUT /binlog/holds/NAME.
type HoldRequest struct {
	GTIDSet *string `json:"gtid_set"`
	// Account, if set, gets the hold.
	Account string `json:"account,omitempty"`
}
