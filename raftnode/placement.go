package raftnode

import (
	"context"
	"slices"
)

// Placement is where a group belongs, among the members of the cluster that it is placed on.
// The group has IDs of its own: a member that loses the group and gets it again comes back as another.
type Placement struct {
	// Cluster has all members, and Wanted the IDs of those that are to hold the group.
	Cluster Membership
	Wanted  []uint64
	// Leaving is a member that the cluster is about to remove, or 0. It need not wait for a successor.
	Leaving uint64
}

// Founders returns the first members of a group.
func (p Placement) Founders() (founders []Member) {
	for _, id := range p.Wanted {
		host, _ := p.Cluster.ByID(id)
		founders = append(founders, Member{Name: host.Name, PeerURL: host.PeerURL, Host: id, Learner: host.StaysLearner()})
	}
	return founders
}

// StaysLearner tells a member that never votes.
func (m Member) StaysLearner() bool { return m.Learner && !m.Promote }

// ByHost finds the member of a placed group that runs on a member of the cluster.
func (m Membership) ByHost(host uint64) (Member, bool) {
	return m.find(func(member Member) bool { return member.Host == host })
}

// Due tells whether Place has a step to take.
func (p Placement) Due(current Membership, leader uint64) bool {
	next, handOver := p.next(current, leader)
	return handOver || !current.sameContent(next)
}

// GivesUp tells whether the next step gives up the copy of a member that the cluster still has, and who then stays.
func (p Placement) GivesUp(current Membership, leader uint64) (staying Membership, givesUp bool) {
	staying, handOver := p.next(current, leader)
	return staying, !handOver && slices.ContainsFunc(current.Members, func(m Member) bool {
		_, stays := staying.ByID(m.ID)
		_, exists := p.Cluster.ByID(m.Host)
		return exists && !stays
	})
}

// next returns the membership after one step, or that the leader must first make way. A member goes only once all wanted ones have caught up.
func (p Placement) next(current Membership, leader uint64) (_ Membership, handOver bool) {
	if !slices.ContainsFunc(p.Founders(), func(m Member) bool { return !m.Learner }) {
		return current, false
	}
	for _, member := range current.Members {
		host, exists := p.Cluster.ByID(member.Host)
		if namesake, found := p.Cluster.ByName(member.Name); !exists && found && member.ID == leader {
			// It has joined a recovered cluster anew, and brought its copy along.
			member.Host = namesake.ID
			return current.with(member), false
		} else if !exists || member.Host == p.Leaving {
			return current.without(member.ID), member.ID == leader
		} else if host.PeerURL != member.PeerURL {
			member.PeerURL = host.PeerURL
			return current.with(member), false
		}
	}
	complete := true
	for _, wanted := range p.Founders() {
		member, exists := current.ByHost(wanted.Host)
		if !exists {
			wanted.ID, wanted.Learner, wanted.Promote = randomID(), true, !wanted.Learner
			return current.with(wanted), false
		}
		complete = complete && !member.Promote
	}
	for _, member := range current.Members {
		if complete && !slices.Contains(p.Wanted, member.Host) {
			if handOver = member.ID == leader; !handOver {
				return current.without(member.ID), false
			}
		}
	}
	return current, handOver
}

// Place takes the leader's group one step towards a placement, unless that would cost the quorum.
// It does nothing if the membership is no longer of the version that the caller has looked at.
func (n *Node) Place(ctx context.Context, p Placement, version uint64) error {
	var handOver bool
	err := n.changeMembership(ctx, func(current Membership) (next Membership, _ error) {
		if current.Version != version {
			return current, nil
		} else if next, handOver = p.next(current, n.id); handOver || current.sameContent(next) {
			return current, nil
		}
		return next, n.keepsQuorum(next, 0, "the next step of its move")
	})
	if err != nil || !handOver {
		return err
	}
	return n.TransferLeadership(ctx, "")
}
