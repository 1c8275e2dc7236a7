package client

import (
	"context"
	"net/http"
	"net/url"

	"binraft/api/types"
)

func subscriptionPath(name string) string { return "/subscriptions/" + url.PathEscape(name) }

// Subscriptions lists the subscriptions.
func (c *Client) Subscriptions(ctx context.Context) ([]types.Subscription, error) {
	return call[[]types.Subscription](ctx, c, http.MethodGet, "/subscriptions", nil)
}

// Subscription describes one subscription.
func (c *Client) Subscription(ctx context.Context, name string) (types.Subscription, error) {
	return call[types.Subscription](ctx, c, http.MethodGet, subscriptionPath(name), nil)
}

// SetSubscription creates or changes a subscription, and returns once its start is fixed.
func (c *Client) SetSubscription(ctx context.Context, name string, req types.SubscriptionRequest) (types.Subscription, error) {
	return call[types.Subscription](ctx, c, http.MethodPut, subscriptionPath(name), req)
}

// DeleteSubscription removes a subscription, its cursor and its hold.
func (c *Client) DeleteSubscription(ctx context.Context, name string) error {
	return change(ctx, c, http.MethodDelete, subscriptionPath(name), nil)
}

// Get returns the next batch of a subscription.
func (c *Client) Get(ctx context.Context, name string, req types.GetRequest) (types.Batch, error) {
	return call[types.Batch](ctx, c, http.MethodPost, subscriptionPath(name)+"/get", req)
}

// Ack acknowledges the oldest outstanding batch.
func (c *Client) Ack(ctx context.Context, name string, req types.AckRequest) error {
	return change(ctx, c, http.MethodPost, subscriptionPath(name)+"/ack", req)
}

// Rollback takes outstanding batches back, so that their messages come again.
func (c *Client) Rollback(ctx context.Context, name string, req types.RollbackRequest) error {
	return change(ctx, c, http.MethodPost, subscriptionPath(name)+"/rollback", req)
}
