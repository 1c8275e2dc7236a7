package types

import "time"

// Roles of a ClusterMember.
const (
	RoleLeader   = "leader"
	RoleFollower = "follower"
	RoleLearner  = "learner"
)

// Member is an entry of GET /members.
type Member struct {
	ID        uint64   `json:"Id"` // below 2^53, so that every JSON reader keeps it exact
	Name      string   `json:"name"`
	PeerURLs  []string `json:"peerURLs"`
	AdminURLs []string `json:"adminURLs"`
	Learner   bool     `json:"learner"`
}

// ClusterMember is an entry of GET /cluster.
type ClusterMember struct {
	ID              string   `json:"Id"` // hexadecimal
	Name            string   `json:"name"`
	PeerURLs        []string `json:"peerURLs"`
	AdminURLs       []string `json:"adminURLs"`
	IsLeader        bool     `json:"isLeader"`
	Role            string   `json:"role"`
	Healthy         bool     `json:"healthy"`
	Problem         string   `json:"problem"` // why Healthy is false
	LagEntries      uint64   `json:"lag_entries"`
	AppliedIndex    uint64   `json:"applied_index"`
	MySQLAddr       string   `json:"mysql_addr"`
	ExecutedGTIDSet string   `json:"executed_gtid_set"`
	DiskUsedBytes   int64    `json:"disk_used_bytes"`
	DiskFreeBytes   int64    `json:"disk_free_bytes"`
	// Mended counts the damaged parts of its log that it has repaired since its process began, and LastMend describes the latest.
	Mended   int64  `json:"mended"`
	LastMend string `json:"last_mend"`
	// KnownVersion is the newest cluster version that the member's build knows, or 0 before it has said.
	KnownVersion   int `json:"known_version"`
	ClusterVersion int `json:"cluster_version"` // the one in use, the same in every entry
}

// JoinRequest is the body of POST /members and POST /members/join.
type JoinRequest struct {
	Name     string `json:"name"`
	PeerURL  string `json:"peer_url"`
	AdminURL string `json:"admin_url,omitempty"`
	Learner  bool   `json:"learner,omitempty"`
}

// UpdateMemberRequest is the body of PUT /members.
type UpdateMemberRequest struct {
	Name       string `json:"name"`
	PeerURL    string `json:"peer_url,omitempty"` // if given, must be the member's present URL
	NewPeerURL string `json:"new_peer_url"`
}

// MemberRequest names a member, for DELETE /members, POST /members/replace and
// POST /leader.
type MemberRequest struct {
	Name    string `json:"name"`
	PeerURL string `json:"peer_url,omitempty"` // if given, must be the member's present URL
}

// Overview is the whole cluster as one member sees it.
type Overview struct {
	// Member answered, and Time is its clock.
	Member  string           `json:"member"`
	Time    time.Time        `json:"time"`
	Members []OverviewMember `json:"members"`
	// ReadOnly tells that the caller's token allows no change.
	ReadOnly bool `json:"read_only"`
}

// OverviewMember is a member's entry of GET /cluster, with its throughput and readers.
type OverviewMember struct {
	ClusterMember
	Reachable bool `json:"reachable"`
	// AppliedBytes counts the Raft entries that it has applied since its process began.
	AppliedBytes int64   `json:"applied_bytes"`
	Readers      []Slave `json:"readers"`
}
