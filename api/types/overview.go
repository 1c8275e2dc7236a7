package types

import (
	"time"
)

// Overview is the whole cluster as one member sees it.
type Overview struct {
	// Member answered, and Time is its clock.
	Member  string           `json:"member"`
	Time    time.Time        `json:"time"`
	Members []OverviewMember `json:"members"`
}

// OverviewMember is a member's entry of GET /cluster, with what flows through it.
type OverviewMember struct {
	ClusterMember
	Reachable bool `json:"reachable"`
	// AppliedBytes counts the Raft entries that it has applied since its process began.
	AppliedBytes int64   `json:"applied_bytes"`
	Readers      []Slave `json:"readers"`
}
