package raftnode

import "context"

// MayLackTLS tells whether url is the peer or admin URL of a member that may still run a build
// of cluster version 1, which has no TLS on http URLs. It never holds from version 2 on.
//
// What a member said when it last opened a stream counts before the membership, which a leader
// of version 1 does not keep up. It had the token to say so: an impostor cannot lower it, and
// a member that is rolled back during the upgrade can.
func (n *Node) MayLackTLS(url string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.membership.InUse() >= Version2 {
		return false
	}
	for id, p := range n.transport.peers {
		member, _ := n.membership.ByID(id)
		if url != p.url && url != member.AdminURL && url != p.hello.AdminURL {
			continue
		}
		if p.hello.KnownVersion != 0 {
			return p.hello.KnownVersion < Version2
		}
		return member.KnownVersion < Version2
	}
	return false
}

// AwaitVersion waits until the cluster has reached the version.
func (n *Node) AwaitVersion(ctx context.Context, version int) error {
	return n.await(ctx, func(s Status) bool { return s.Membership.InUse() >= version })
}
