package api

import (
	"context"

	"github.com/gin-gonic/gin"

	"binraft/internal/admin"
)

func checkSubscriptionName(c *gin.Context) {
	if err := admin.CheckMemberName(c.Param("name")); err != nil {
		fail(c, admin.Invalid("the subscription's name: %v", err))
	}
}

func (h *handler) subscriptions(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Subscriptions.Subscriptions)
}

func (h *handler) subscription(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, func(ctx context.Context) (admin.Subscription, error) {
		return h.opts.Subscriptions.Subscription(ctx, c.Param("name"))
	})
}

func (h *handler) setSubscription(c *gin.Context, req admin.SubscriptionRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return h.opts.Subscriptions.SetSubscription(ctx, c.Param("name"), req)
	})
}

func (h *handler) deleteSubscription(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return "", h.opts.Subscriptions.DeleteSubscription(ctx, c.Param("name"))
	})
}

func (h *handler) ackBatch(c *gin.Context, req admin.AckRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return "", h.opts.Subscriptions.Ack(ctx, c.Param("name"), req) })
}

func (h *handler) rollBack(c *gin.Context, req admin.RollbackRequest) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return "", h.opts.Subscriptions.Rollback(ctx, c.Param("name"), req)
	})
}
