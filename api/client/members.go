package client

import (
	"context"
	"encoding/json"
	"net/http"

	"binraft/api/types"
)

// Cluster returns every member with its role and health.
func (c *Client) Cluster(ctx context.Context) ([]types.ClusterMember, error) {
	return call[[]types.ClusterMember](ctx, c, http.MethodGet, "/cluster", nil)
}

// Members returns the members.
func (c *Client) Members(ctx context.Context) ([]types.Member, error) {
	return call[[]types.Member](ctx, c.cluster(), http.MethodGet, "/members", nil)
}

// AddMember announces a member that is yet to start.
func (c *Client) AddMember(ctx context.Context, req types.JoinRequest) ([]types.Member, error) {
	return call[[]types.Member](ctx, c.cluster(), http.MethodPost, "/members", req)
}

// UpdateMember changes a member's peer URL.
func (c *Client) UpdateMember(ctx context.Context, req types.UpdateMemberRequest) ([]types.Member, error) {
	return call[[]types.Member](ctx, c.cluster(), http.MethodPut, "/members", req)
}

// RemoveMember removes a member for good.
func (c *Client) RemoveMember(ctx context.Context, name string) ([]types.Member, error) {
	return call[[]types.Member](ctx, c.cluster(), http.MethodDelete, "/members", types.MemberRequest{Name: name})
}

// ReplaceMember gives a member that lost its disk a new identity.
func (c *Client) ReplaceMember(ctx context.Context, name string) ([]types.Member, error) {
	return call[[]types.Member](ctx, c.cluster(), http.MethodPost, "/members/replace", types.MemberRequest{Name: name})
}

// Join admits a starting member, and returns what it needs to take part.
func (c *Client) Join(ctx context.Context, req types.JoinRequest) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c.cluster(), http.MethodPost, "/members/join", req)
}

// TransferLeader hands leadership to the named member.
func (c *Client) TransferLeader(ctx context.Context, name string) ([]types.Member, error) {
	return call[[]types.Member](ctx, c, http.MethodPost, "/leader", types.MemberRequest{Name: name})
}

// Overview returns every member with its readers.
func (c *Client) Overview(ctx context.Context) (types.Overview, error) {
	return call[types.Overview](ctx, c, http.MethodGet, "/overview", nil)
}
