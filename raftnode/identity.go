package raftnode

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"binraft/storage"
)

const identityFile = "member"

// ErrRemoved stops a member that the cluster has removed.
var ErrRemoved = errors.New("this member was removed from the cluster; to add it again, empty its data directory and start it with --join")

// LostDataError refuses a member that no longer has what it once acknowledged.
type LostDataError struct{ Name string }

func (e *LostDataError) Error() string {
	return fmt.Sprintf("member %[1]s has lost the data that the cluster knows it to hold (an empty or older disk under its old identity); "+
		"run `binraft member replace %[1]s` against another member, then start it with an empty data directory", e.Name)
}

// Identity is who a data directory belongs to, and the newest membership that it knows.
type Identity struct {
	ID         uint64     `json:"id"`
	Name       string     `json:"name"`
	Disk       string     `json:"disk"`
	Membership Membership `json:"membership"`
}

// LoadIdentity returns an error that is fs.ErrNotExist for a directory that belongs to nobody yet.
func LoadIdentity(log *storage.Log) (identity Identity, err error) {
	err = storage.ReadJSON(log, identityFile, &identity)
	return identity, err
}

// Claim gives an empty data directory the identity of the named member.
func Claim(log *storage.Log, membership Membership, name string) (Identity, error) {
	member, found := membership.ByName(name)
	if !found {
		return Identity{}, fmt.Errorf("the cluster has no member named %q; start it with --join, or add it with `binraft member add`", name)
	}
	if member.Disk != "" {
		return Identity{}, &LostDataError{Name: name}
	}
	identity := Identity{ID: member.ID, Name: name, Disk: rand.Text(), Membership: membership}
	return identity, identity.Save(log)
}

// Save stores the identity durably.
func (i Identity) Save(log *storage.Log) error { return storage.WriteJSON(log, identityFile, i) }

// Alone returns the identity as the only voter of a new cluster, for when the
// quorum is lost for good. The new cluster ID shuts the old members out, and
// the version passes every change that the log may still hold. They count as
// removed, so that any who return stop, and form no second cluster at the same source.
func (i Identity) Alone(lastIndex uint64) Identity {
	self, _ := i.Membership.ByID(i.ID)
	self.ID, self.Name, self.Disk, self.Learner, self.Promote = i.ID, i.Name, i.Disk, false, false
	removed := slices.Clone(i.Membership.Removed)
	for _, other := range i.Membership.Members {
		removed = append(removed, other.ID)
	}
	removed = slices.DeleteFunc(removed, func(id uint64) bool { return id == i.ID })
	i.Membership = Membership{ClusterID: randomID(), Version: i.Membership.Version + lastIndex + 1, Members: []Member{self}, Removed: removed, ClusterVersion: i.Membership.ClusterVersion}
	return i
}
