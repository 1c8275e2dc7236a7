package router

import (
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/raftnode"
)

// RefuseOwnPort fails for the address of a member's write port or read port. Behind those is a real MySQL server, so no login
// can tell. But as a source or an instance, such a port would lead to itself, or to another server after each failover.
func (r *Router) RefuseOwnPort(ctx context.Context, addr string) error {
	status := r.config.Group.Status()
	if status.Membership.InUse() < raftnode.Version3 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Lease)
	defer cancel()
	members := status.Membership.Members
	owns := make([]bool, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		peer, _ := url.Parse(member.PeerURL)
		if member.ID == status.ID {
			owns[i] = r.listensAt(ctx, addr)
		} else if !address.IsLoopback(addr) || peer != nil && address.IsLoopback(peer.Host) {
			// A member that does not answer has no port that does.
			asking.Go(func() { _ = r.config.Group.Post(ctx, member.PeerURL, PeerPath, message{ListensAt: addr}, &owns[i]) })
		}
	}
	asking.Wait()
	if at := slices.Index(owns, true); at >= 0 {
		return types.Conflict("%s is the write port or read port of the member %s; give the address of the MySQL server itself", addr, members[at].Name)
	}
	return nil
}

// listensAt tells whether a connection to the address would reach one of this member's two ports.
func (r *Router) listensAt(ctx context.Context, addr string) bool {
	host, number, _ := net.SplitHostPort(addr)
	r.mu.Lock()
	ports := r.ports
	r.mu.Unlock()
	for _, p := range ports {
		if !p.open || strconv.Itoa(p.addr.Port) != number {
			continue
		}
		ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host) // the login that follows reports a name that does not resolve
		if slices.ContainsFunc(ips, func(ip net.IP) bool { return ip.Equal(p.addr.IP) || p.addr.IP.IsUnspecified() && isLocal(ip) }) {
			return true
		}
	}
	return false
}

func isLocal(ip net.IP) bool {
	addrs, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || slices.ContainsFunc(addrs, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}
