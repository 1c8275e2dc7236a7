package raftnode

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"go.etcd.io/raft/v3/raftpb"
)

// Member is one process of the cluster.
type Member struct {
	ID       uint64 `json:"id"`
	Name     string `json:"name"`
	PeerURL  string `json:"peer_url"`
	AdminURL string `json:"admin_url,omitempty"`
	Learner  bool   `json:"learner,omitempty"`
	// Promote marks a learner that becomes a voter once it has caught up.
	Promote bool `json:"promote,omitempty"`
	// Disk is the random ID of the member's data directory, empty until the
	// member first connects. Another one under the same member ID means that its
	// votes and acknowledged entries are gone.
	Disk string `json:"disk,omitempty"`
	// KnownVersion is the newest cluster version that the member last said it knows, or 0.
	KnownVersion int `json:"known_version,omitempty"`
	// Host is, in a group that is placed on a cluster, the member's ID in that cluster. See placement.go.
	Host uint64 `json:"host,omitempty"`
}

// Membership is an immutable version of the member list. A change carries the
// whole next version and applies only to the one before it, so a replayed
// change is harmless, and a member may hold a version newer than its log.
type Membership struct {
	ClusterID uint64   `json:"cluster_id"`
	Version   uint64   `json:"version"`
	Members   []Member `json:"members"`
	Removed   []uint64 `json:"removed,omitempty"`
	// ClusterVersion is 0 in a cluster that has never left version 1. Read it with InUse.
	ClusterVersion int `json:"cluster_version,omitempty"`
}

// Founding returns the first membership of a new cluster. Every founder
// derives the same IDs from the same names and peer URLs.
func Founding(founders []Member) Membership { return FoundingOf("", founders) }

// FoundingOf is Founding for one of several groups with the same founders.
func FoundingOf(group string, founders []Member) Membership {
	members := slices.Clone(founders)
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	var list strings.Builder
	list.WriteString(group)
	for _, m := range members {
		list.WriteString(m.Name + "=" + m.PeerURL + ",")
	}
	for i := range members {
		members[i].ID = hashID(list.String() + members[i].Name)
	}
	return Membership{ClusterID: hashID(list.String()), Version: 1, Members: members, ClusterVersion: LatestVersion}
}

// hashID keeps 53 bits, which every JSON reader holds exactly.
func hashID(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.LittleEndian.Uint64(sum[:])>>11 | 1
}

func randomID() uint64 { return hashID(rand.Text()) }

// ByID finds a member by its Raft ID.
func (m Membership) ByID(id uint64) (Member, bool) {
	return m.find(func(member Member) bool { return member.ID == id })
}

// ByName finds a member by its name.
func (m Membership) ByName(name string) (Member, bool) {
	return m.find(func(member Member) bool { return member.Name == name })
}

func (m Membership) find(match func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(m.Members, match); i >= 0 {
		return m.Members[i], true
	}
	return Member{}, false
}

// Voters returns the members that count towards the quorum.
func (m Membership) Voters() []Member {
	return slices.DeleteFunc(slices.Clone(m.Members), func(member Member) bool { return member.Learner })
}

// Quorum is the number of voters that a commit needs.
func (m Membership) Quorum() int { return len(m.Voters())/2 + 1 }

func (m Membership) with(member Member) Membership {
	m.Members = slices.Clone(m.Members)
	if i := slices.IndexFunc(m.Members, func(old Member) bool { return old.ID == member.ID }); i >= 0 {
		m.Members[i] = member
	} else {
		m.Members = append(m.Members, member)
	}
	return m
}

func (m Membership) without(id uint64) Membership {
	m.Members = slices.DeleteFunc(slices.Clone(m.Members), func(member Member) bool { return member.ID == id })
	m.Removed = append(slices.Clone(m.Removed), id)
	return m
}

func (m Membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, member := range m.Members {
		if member.Learner {
			state.Learners = append(state.Learners, member.ID)
		} else {
			state.Voters = append(state.Voters, member.ID)
		}
	}
	return state
}

// changesTo lists the steps that take raft's configuration from m to next.
// At most one of them adds or removes a voter.
func (m Membership) changesTo(next Membership) []*raftpb.ConfChange {
	var changes []*raftpb.ConfChange
	add := func(kind raftpb.ConfChangeType, id uint64) {
		changes = append(changes, &raftpb.ConfChange{Type: kind.Enum(), NodeId: &id})
	}
	for _, member := range next.Members {
		old, existed := m.ByID(member.ID)
		switch {
		case existed && old.Learner == member.Learner:
		case member.Learner:
			add(raftpb.ConfChangeAddLearnerNode, member.ID)
		default:
			add(raftpb.ConfChangeAddNode, member.ID)
		}
	}
	for _, member := range m.Members {
		if _, stays := next.ByID(member.ID); !stays {
			add(raftpb.ConfChangeRemoveNode, member.ID)
		}
	}
	return changes
}

func (m Membership) sameContent(other Membership) bool {
	return slices.Equal(m.Members, other.Members) && m.ClusterVersion == other.ClusterVersion
}
