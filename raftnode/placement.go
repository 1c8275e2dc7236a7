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

// next returns the membership after one step, or that the leader must first make way. A member goes only once all wanted ones have caught up.
func (p Placement) next(current Membership, leader uint64) (_ Membership, handOver bool) {
	if !slices.ContainsFunc(p.Founders(), func(m Member) bool { return !m.Learner }) {
		return current, false
	}
	for _, member := range current.Members {
		host, exists := p.Cluster.ByID(member.Host)
		if !exists || member.Host == p.Leaving {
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
func (n *Node) Place(ctx context.Context, p Placement) error {
	var handOver bool
	err := n.changeMembership(ctx, func(current Membership) (next Membership, _ error) {
		if next, handOver = p.next(current, n.id); handOver || current.sameContent(next) {
			return current, nil
		}
		return next, n.keepsQuorum(next, 0, "the next step of its move")
	})
	if err != nil || !handOver {
		return err
	}
	return n.TransferLeadership(ctx, "")
}
