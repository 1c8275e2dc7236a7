package api

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func addSubscriptionRoutes(r gin.IRouter, leader *forwarder, subscriptions Subscriptions) {
	remove := func(ctx context.Context, name string, _ noBody) error {
		return subscriptions.DeleteSubscription(ctx, name)
	}
	r.GET("/subscriptions", onLeader(leader, noArgs(subscriptions.Subscriptions)))
	named := r.Group("/subscriptions/:name", checkPathName("subscription", types.CheckMemberName))
	named.GET("", onLeader(leader, nameOnly(subscriptions.Subscription)))
	named.PUT("", onLeader(leader, subscriptions.SetSubscription))
	named.DELETE("", onLeader(leader, noData(remove)))
	named.POST("/get", frequent, streamed(func(c *gin.Context) error { return getBatch(c, leader, subscriptions) }))
	named.POST("/ack", frequent, onLeader(leader, noData(subscriptions.Ack)))
	named.POST("/rollback", frequent, onLeader(leader, noData(subscriptions.Rollback)))
}

// getBatch streams its reply, from the subscription's process or from the leader, as a batch can have tens of megabytes.
func getBatch(c *gin.Context, leader *forwarder, subscriptions Subscriptions) error {
	var req types.GetRequest
	if err := readBody(c, &req); err != nil {
		return err
	}
	began := false
	relay := func(size int64, reply io.Reader) error {
		began = true
		c.Header("Content-Type", jsonContentType)
		if size >= 0 {
			c.Header("Content-Length", strconv.FormatInt(size, 10))
		}
		_, err := io.Copy(c.Writer, reply)
		return err
	}
	call := sameRoute(c, req, func(ctx context.Context) (any, error) {
		return nil, subscriptions.Get(ctx, pathName(c), req, func(size int64, batch io.Reader) error {
			return relay(size+int64(len(successPrefix+"}")), io.MultiReader(strings.NewReader(successPrefix), batch, strings.NewReader("}")))
		})
	})
	call.relay = relay
	_, err := leader.do(c, call)
	if err != nil && began {
		// It is too late for an error reply. The consumer sees a body short of its Content-Length.
		c.Errors = append(c.Errors, &gin.Error{Err: err})
		return nil
	}
	return err
}
