package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

// addOverviewRoutes adds those on the members of one channel.
func addOverviewRoutes(r gin.IRoutes, leader *forwarder, members Members, console Console) {
	m := memberRoutes{leader, members}
	r.GET("/cluster", local(members.Cluster))
	r.GET("/overview", local(func(ctx context.Context) (types.Overview, error) {
		overview, err := console.Overview(ctx)
		overview.ReadOnly = isReadOnly(ctx)
		return overview, err
	}))
	r.POST("/leader", m.byName(m.transferLeader))
}

// addMemberRoutes adds those on the cluster's members.
func addMemberRoutes(r gin.IRoutes, leader *forwarder, members Members) {
	m := memberRoutes{leader, members}
	r.GET("/members", local(members.Members))
	r.POST("/members", onLeader(leader, bodyOnly(members.AddMember), checkJoin))
	r.POST("/members/join", onLeader(leader, bodyOnly(members.Join), checkJoin))
	r.PUT("/members", route(m.update))
	r.DELETE("/members", m.byName(members.RemoveMember))
	r.POST("/members/replace", m.byName(members.ReplaceMember))
}

func checkJoin(req *types.JoinRequest) error {
	return cmp.Or(
		checkField("name", req.Name, types.CheckMemberName),
		canonicalize("peer_url", &req.PeerURL, address.CanonicalURL),
		canonicalizeOptional("admin_url", &req.AdminURL, address.CanonicalURL),
	)
}

// memberRoutes are the routes whose body names a present member.
type memberRoutes struct {
	leader  *forwarder
	members Members
}

// memberChange changes the named member, and returns all members.
type memberChange func(ctx context.Context, name string) ([]types.Member, error)

func (m memberRoutes) byName(change memberChange) gin.HandlerFunc {
	return route(func(c *gin.Context, req types.MemberRequest) (any, error) {
		return m.change(c, req, req.Name, req.PeerURL, change)
	})
}

func (m memberRoutes) update(c *gin.Context, req types.UpdateMemberRequest) (any, error) {
	if err := canonicalize("new_peer_url", &req.NewPeerURL, address.CanonicalURL); err != nil {
		return nil, err
	}
	return m.change(c, req, req.Name, req.PeerURL, func(ctx context.Context, name string) ([]types.Member, error) {
		return m.members.UpdateMember(ctx, name, req.NewPeerURL)
	})
}

func (m memberRoutes) transferLeader(ctx context.Context, name string) ([]types.Member, error) {
	if err := m.members.TransferLeader(ctx, name); err != nil {
		return nil, err
	}
	return m.members.Members(ctx)
}

// change runs a change of the named member on the leader. If the caller
// also gave a peer URL, the two must mean the same member.
func (m memberRoutes) change(c *gin.Context, body any, name, peerURL string, change memberChange) (any, error) {
	if err := cmp.Or(
		checkField("name", name, types.CheckMemberName),
		canonicalizeOptional("peer_url", &peerURL, address.CanonicalURL),
	); err != nil {
		return nil, err
	}
	return m.leader.do(c, sameRoute(c, body, func(ctx context.Context) (any, error) {
		if peerURL != "" {
			members, err := m.members.Members(ctx)
			if err != nil {
				return nil, err
			}
			for _, member := range members {
				if member.Name == name && !slices.Contains(member.PeerURLs, peerURL) {
					return nil, types.Conflict("member %s has the peer URL %s, not %s: correct peer_url or leave it out",
						name, strings.Join(member.PeerURLs, ","), peerURL)
				}
			}
		}
		return change(ctx, name)
	}))
}
