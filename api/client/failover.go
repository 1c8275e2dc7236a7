package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"binraft/api/types"
)

// Failover makes a candidate the source, and returns when it is writable.
func (c *Client) Failover(ctx context.Context, req types.FailoverRequest) (types.FailoverStatus, error) {
	return call[types.FailoverStatus](ctx, c, http.MethodPost, "/failover", req)
}

// FailoverStatus describes the running or the latest failover.
func (c *Client) FailoverStatus(ctx context.Context) (types.FailoverStatus, error) {
	return call[types.FailoverStatus](ctx, c, http.MethodGet, "/failover", nil)
}

// AbortFailover aborts the running failover.
func (c *Client) AbortFailover(ctx context.Context) (types.FailoverStatus, error) {
	return call[types.FailoverStatus](ctx, c, http.MethodDelete, "/failover", nil)
}

// Policy returns the failover policy, and whether the cluster is ready to fail over.
func (c *Client) Policy(ctx context.Context) (types.Policy, error) {
	return call[types.Policy](ctx, c, http.MethodGet, "/failover/policy", nil)
}

// SetPolicy changes the failover policy.
func (c *Client) SetPolicy(ctx context.Context, req types.PolicyRequest) (types.Policy, error) {
	return call[types.Policy](ctx, c, http.MethodPut, "/failover/policy", req)
}

// Events lists the events whose ID is above after, newest first. A limit of 0 means all of them.
func (c *Client) Events(ctx context.Context, after uint64, limit int) ([]types.Event, error) {
	query := url.Values{"after": {strconv.FormatUint(after, 10)}}
	if limit > 0 {
		query.Set("limit", strconv.Itoa(limit))
	}
	return call[[]types.Event](ctx, c, http.MethodGet, "/events?"+query.Encode(), nil)
}
