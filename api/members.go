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

func (h *handler) cluster(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Members.Cluster(c.Request.Context())
}

func (h *handler) members(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Members.Members(c.Request.Context())
}

func (h *handler) addMember(c *gin.Context, req types.JoinRequest) (any, error) {
	if err := checkJoin(&req); err != nil {
		return nil, err
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Members.AddMember(ctx, req) })
}

func (h *handler) join(c *gin.Context, req types.JoinRequest) (any, error) {
	if err := checkJoin(&req); err != nil {
		return nil, err
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Members.Join(ctx, req) })
}

func checkJoin(req *types.JoinRequest) error {
	return cmp.Or(
		checkField("name", req.Name, types.CheckMemberName),
		canonicalize("peer_url", &req.PeerURL, address.CanonicalURL),
		canonicalizeOptional("admin_url", &req.AdminURL, address.CanonicalURL),
	)
}

func (h *handler) updateMember(c *gin.Context, req types.UpdateMemberRequest) (any, error) {
	if err := canonicalize("new_peer_url", &req.NewPeerURL, address.CanonicalURL); err != nil {
		return nil, err
	}
	return h.changeMember(c, req, req.Name, req.PeerURL, func(ctx context.Context, name string) ([]types.Member, error) {
		return h.opts.Members.UpdateMember(ctx, name, req.NewPeerURL)
	})
}

func (h *handler) removeMember(c *gin.Context, req types.MemberRequest) (any, error) {
	return h.changeMember(c, req, req.Name, req.PeerURL, h.opts.Members.RemoveMember)
}

func (h *handler) replaceMember(c *gin.Context, req types.MemberRequest) (any, error) {
	return h.changeMember(c, req, req.Name, req.PeerURL, h.opts.Members.ReplaceMember)
}

func (h *handler) transferLeader(c *gin.Context, req types.MemberRequest) (any, error) {
	return h.changeMember(c, req, req.Name, req.PeerURL, func(ctx context.Context, name string) ([]types.Member, error) {
		if err := h.opts.Members.TransferLeader(ctx, name); err != nil {
			return nil, err
		}
		return h.opts.Members.Members(ctx)
	})
}

// changeMember runs a change of the named member on the leader. If the caller
// also gave a peer URL, the two must mean the same member.
func (h *handler) changeMember(c *gin.Context, body any, name, peerURL string,
	change func(context.Context, string) ([]types.Member, error)) (any, error) {
	if err := cmp.Or(
		checkField("name", name, types.CheckMemberName),
		canonicalizeOptional("peer_url", &peerURL, address.CanonicalURL),
	); err != nil {
		return nil, err
	}
	return h.change(c, body, func(ctx context.Context) (any, error) {
		if peerURL != "" {
			members, err := h.opts.Members.Members(ctx)
			if err != nil {
				return nil, err
			}
			for _, m := range members {
				if m.Name == name && !slices.Contains(m.PeerURLs, peerURL) {
					return nil, types.Conflict("member %s has the peer URL %s, not %s: correct peer_url or leave it out",
						name, strings.Join(m.PeerURLs, ","), peerURL)
				}
			}
		}
		return change(ctx, name)
	})
}
