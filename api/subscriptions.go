package api

import (
	"context"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func checkSubscriptionName(c *gin.Context) {
	if err := types.CheckMemberName(c.Param("name")); err != nil {
		fail(c, types.Invalid("the subscription's name: %v", err))
	}
}

func (h *handler) subscriptions(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Subscriptions.Subscriptions)
}

func (h *handler) subscription(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, func(ctx context.Context) (types.Subscription, error) {
		return h.opts.Subscriptions.Subscription(ctx, c.Param("name"))
	})
}

func (h *handler) setSubscription(c *gin.Context, req types.SubscriptionRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return h.opts.Subscriptions.SetSubscription(ctx, c.Param("name"), req)
	})
}

func (h *handler) deleteSubscription(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return "", h.opts.Subscriptions.DeleteSubscription(ctx, c.Param("name"))
	})
}

func (h *handler) ackBatch(c *gin.Context, req types.AckRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return "", h.opts.Subscriptions.Ack(ctx, c.Param("name"), req) })
}

func (h *handler) rollBack(c *gin.Context, req types.RollbackRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return "", h.opts.Subscriptions.Rollback(ctx, c.Param("name"), req)
	})
}
