package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// noBody is the body of a route that takes no fields.
type noBody struct{}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// pathName returns the NAME in a route's path. gin leaves a slash in front of a *name.
func pathName(c *gin.Context) string { return strings.TrimPrefix(c.Param("name"), "/") }

// checkPathName refuses a request whose NAME cannot name that kind of thing.
func checkPathName(kind string, check func(string) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := check(pathName(c)); err != nil {
			fail(c, types.Invalid("the %s's name: %v", kind, err))
		}
	}
}

// streamed is a route that writes its own reply, unless it returns an error.
func streamed(serve func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := serve(c); err != nil {
			fail(c, err)
		}
	}
}

// route decodes a request's body for serve, and replies with what serve returns.
func route[Body, Data any](serve func(*gin.Context, Body) (Data, error)) gin.HandlerFunc {
	return streamed(func(c *gin.Context) error {
		var body Body
		if !isRead(c.Request.Method) {
			if err := readBody(c, &body); err != nil {
				return err
			}
		}
		data, err := serve(c, body)
		if err != nil {
			return err
		}
		return succeed(c, data)
	})
}

// local is a route without a body that this member answers itself.
func local[Data any](call func(context.Context) (Data, error)) gin.HandlerFunc {
	return route(func(c *gin.Context, _ noBody) (Data, error) { return call(c.Request.Context()) })
}

// onLeader is a route that runs call on the leader, with the NAME in its path and its body.
// The checks run first, on this member, and may put the body in canonical form.
func onLeader[Body, Data any](leader *forwarder, call func(context.Context, string, Body) (Data, error), checks ...func(*Body) error) gin.HandlerFunc {
	return route(func(c *gin.Context, body Body) (any, error) {
		for _, check := range checks {
			if err := check(&body); err != nil {
				return nil, err
			}
		}
		return leader.do(c, sameRoute(c, body, func(ctx context.Context) (any, error) { return call(ctx, pathName(c), body) }))
	})
}

// The next four fit a backend's method to onLeader.

func noArgs[Data any](call func(context.Context) (Data, error)) func(context.Context, string, noBody) (Data, error) {
	return func(ctx context.Context, _ string, _ noBody) (Data, error) { return call(ctx) }
}

func nameOnly[Data any](call func(context.Context, string) (Data, error)) func(context.Context, string, noBody) (Data, error) {
	return func(ctx context.Context, name string, _ noBody) (Data, error) { return call(ctx, name) }
}

func bodyOnly[Body, Data any](call func(context.Context, Body) (Data, error)) func(context.Context, string, Body) (Data, error) {
	return func(ctx context.Context, _ string, body Body) (Data, error) { return call(ctx, body) }
}

// noData gives a call that returns nothing the data "".
func noData[Body any](call func(context.Context, string, Body) error) func(context.Context, string, Body) (string, error) {
	return func(ctx context.Context, name string, body Body) (string, error) { return "", call(ctx, name, body) }
}
