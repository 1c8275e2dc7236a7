package types

import (
	"errors"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxHoldName = 200
	// MaxHoldOwnerBytes bounds Hold.Owner and Hold.Checkpoint.
	MaxHoldOwnerBytes = 400
)

// Hold keeps retention from purging what comes after a position.
type Hold struct {
	Name    string    `json:"name"`
	GTIDSet string    `json:"gtid_set"`
	MovedAt time.Time `json:"moved_at"`
	// File is the oldest that it needs, and Bytes the size of that and all later ones.
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	// Missing is what it needs and the cluster cannot serve. A hold that lacks anything keeps nothing.
	Missing string `json:"missing_gtid_set"`
	// Owner is the ID of the job that it belongs to, if any, and Checkpoint where that job keeps its checkpoint.
	Owner      string `json:"owner"`
	Checkpoint string `json:"checkpoint"`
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
}

// HoldRequest is the body of PUT /binlog/holds/NAME.
type HoldRequest struct {
	GTIDSet *string `json:"gtid_set"`
}

// CheckHoldName reports whether name can name a hold.
func CheckHoldName(name string) error {
	if name == "" || len(name) > maxHoldName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("want 1 to 200 bytes of UTF-8, with no control character")
	}
	return nil
}
