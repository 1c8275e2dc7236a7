package raftnode

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

const maxMembers = 64

// UnknownMemberError reports a name that no member has.
type UnknownMemberError struct{ Name string }

func (e *UnknownMemberError) Error() string {
	return fmt.Sprintf("the cluster has no member named %q; `binraft member list` shows the names", e.Name)
}

// RefusedError reports a change that the cluster's present state does not allow.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

func refusef(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}

// AddMember adds a learner, which becomes a voter when it has caught up
// unless it is to stay a learner. Adding again a member that has never
// started changes nothing.
func (n *Node) AddMember(ctx context.Context, name, peerURL, adminURL string, staysLearner bool) error {
	return n.changeMembership(ctx, func(current Membership) (Membership, error) {
		if old, exists := current.ByName(name); exists {
			if old.Disk != "" {
				return current, refusef("%[1]s is a member already; if it has lost its disk, run `binraft member replace %[1]s` and start it again", name)
			}
			if old.PeerURL != peerURL {
				return current, refusef("%s was added with the peer URL %s; use that, or change it with `binraft member update`", name, old.PeerURL)
			}
			old.Promote = old.Promote && !staysLearner
			return current.with(old), nil
		}
		if len(current.Members) >= maxMembers {
			return current, refusef("a cluster has at most %d members", maxMembers)
		}
		added := Member{ID: randomID(), Name: name, PeerURL: peerURL, AdminURL: adminURL, Learner: true, Promote: !staysLearner}
		return current.with(added), peerURLFree(current, added)
	})
}

// RemoveMember removes a member for good. The leader first hands over, and
// returns ErrNotLeader so that the caller asks its successor.
func (n *Node) RemoveMember(ctx context.Context, name string) error {
	if name != n.config.Identity.Name {
		return n.changeMember(ctx, name, func(current Membership, member Member) (Membership, error) {
			next := current.without(member.ID)
			return next, n.keepsQuorum(next, 0, "removing "+name)
		})
	}
	if err := n.CheckRemoval(ctx, name); err != nil {
		return err
	}
	if err := n.TransferLeadership(ctx, ""); err != nil {
		return err
	}
	return ErrNotLeader
}

// CheckRemoval returns the refusal that RemoveMember would meet now, or nil.
func (n *Node) CheckRemoval(ctx context.Context, name string) error {
	return n.changeMember(ctx, name, func(current Membership, member Member) (Membership, error) {
		return current, n.keepsQuorum(current.without(member.ID), 0, "removing "+name)
	})
}

// UpdateMember changes the peer URL at which the others dial a member.
func (n *Node) UpdateMember(ctx context.Context, name, peerURL string) error {
	return n.changeMember(ctx, name, func(current Membership, member Member) (Membership, error) {
		if member.PeerURL != peerURL && len(current.Voters()) > 1 {
			// The member is out of reach until it listens at the new URL.
			if err := n.keepsQuorum(current, member.ID, "moving "+name); err != nil {
				return current, err
			}
		}
		member.PeerURL = peerURL
		return current.with(member), peerURLFree(current, member)
	})
}

// ReplaceMember gives a member that lost its disk a new identity, as a learner
// that takes up its old role when it has caught up.
func (n *Node) ReplaceMember(ctx context.Context, name string) error {
	return n.changeMember(ctx, name, func(current Membership, old Member) (Membership, error) {
		if old.ID == n.id {
			return current, refusef("%s is the leader and has its data; stop it before you replace it", name)
		}
		fresh := old
		fresh.ID, fresh.Disk, fresh.Learner, fresh.Promote = randomID(), "", true, old.Promote || !old.Learner
		fresh.KnownVersion = 0
		next := current.without(old.ID).with(fresh)
		return next, n.keepsQuorum(next, 0, "replacing "+name)
	})
}

func peerURLFree(current Membership, member Member) error {
	if other, taken := current.find(func(m Member) bool { return m.PeerURL == member.PeerURL && m.ID != member.ID }); taken {
		return refusef("the peer URL %s belongs to %s; give each member its own", member.PeerURL, other.Name)
	}
	return nil
}

// keepsQuorum refuses a membership whose reachable voters, less the absent one, are no quorum.
func (n *Node) keepsQuorum(next Membership, absent uint64, change string) error {
	voters := next.Voters()
	if len(voters) == 0 {
		return refusef("%s would leave no voter; add another first", change)
	}
	reachable := 0
	for _, voter := range voters {
		if voter.ID != absent && n.transport.reachable(voter.ID) {
			reachable++
		}
	}
	if reachable < next.Quorum() {
		return refusef("%s would lose the quorum: %d of %d voters would be reachable, and %d are needed; bring back or remove the members that are down first",
			change, reachable, len(voters), next.Quorum())
	}
	return nil
}

func (n *Node) changeMember(ctx context.Context, name string, edit func(Membership, Member) (Membership, error)) error {
	return n.changeMembership(ctx, func(current Membership) (Membership, error) {
		member, found := current.ByName(name)
		if !found {
			return current, &UnknownMemberError{Name: name}
		}
		return edit(current, member)
	})
}

// changeMembership commits what edit, which runs under the mutex, makes of the current membership.
func (n *Node) changeMembership(ctx context.Context, edit func(Membership) (Membership, error)) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	// Raft silently drops a change while an earlier one may be unapplied.
	term := n.Status().Leading
	if err := n.awaitOwnEntries(ctx, term); err != nil {
		return err
	}
	var current, next Membership
	err := n.step(func() (err error) {
		current = n.membership
		next, err = edit(current)
		return err
	})
	if err != nil || current.sameContent(next) {
		return err
	}
	next.Version++
	payload, err := json.Marshal(next)
	if err != nil {
		return err
	}
	data, err := proto.Marshal(&raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: payload})
	if err != nil {
		return err
	}
	_, err = n.commitEntry(ctx, term, &raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: data})
	return err
}

// checkUpkeep wakes runUpkeep if that has work. A settled group that is one of many looks only now and then.
func (n *Node) checkUpkeep() {
	const settledTicks = 10
	if n.config.Links != nil && n.ticks%settledTicks != 0 && !slices.ContainsFunc(n.membership.Members, func(m Member) bool { return m.Promote || m.Disk == "" }) {
		return
	}
	if !n.membership.sameContent(n.withUpkeep(n.membership, n.caughtUpAt)) {
		wake(n.upkeepDue)
	} else {
		n.caughtUpAt = n.commit
	}
}

// runUpkeep has the leader record what members say of themselves, raise the cluster version, and promote learners that have caught up.
func (n *Node) runUpkeep() {
	for {
		select {
		case <-n.upkeepDue:
		case <-n.ctx.Done():
			return
		}
		if err := n.changeMembership(n.ctx, func(current Membership) (Membership, error) {
			defer func() { n.caughtUpAt = n.commit }()
			return n.withUpkeep(current, n.caughtUpAt), nil
		}); err != nil {
			n.config.Logger.WithError(err).Debug("membership upkeep will be repeated")
		}
	}
}

// withUpkeep returns the membership with what runUpkeep would change now. It promotes one learner at a time.
func (n *Node) withUpkeep(current Membership, caughtUpAt uint64) Membership {
	caughtUp := map[uint64]bool{}
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		caughtUp[id] = progress.State == tracker.StateReplicate && progress.Match >= caughtUpAt && n.transport.reachable(id)
	})
	next, promoted := current, false
	for _, member := range current.Members {
		if member.Promote && member.Disk != "" && caughtUp[member.ID] && !promoted {
			member.Learner, member.Promote, promoted = false, false, true
		}
		said := n.ownHello()
		if member.ID != n.id {
			said = n.transport.peers[member.ID].hello
		}
		if said.Disk != "" {
			member.Disk, member.AdminURL, member.KnownVersion = said.Disk, said.AdminURL, said.KnownVersion
		}
		next = next.with(member)
	}
	return next.withCommonVersion()
}
