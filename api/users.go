package api

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

const (
	// maxPasswordBytes is the limit of MySQL's caching_sha2_password.
	maxPasswordBytes = 256
	maxHosts         = 100
)

// addAllUsersRoutes adds the routes that name no channel. A call goes to the channel of its account.
func addAllUsersRoutes(r gin.IRoutes, leader *forwarder, users Users, channels *dispatcher) {
	// passOn takes the channel that the body names, or "".
	passOn := func(c *gin.Context, named string) bool {
		caller := types.CallerOf(c.Request.Context())
		channel := cmp.Or(named, caller.Channel, channels.opts.Channels.AccountsChannel(pathName(c)))
		// A member that forwards has chosen the default channel.
		if memberHeader(c, forwardedHeader) != "" {
			channel = types.DefaultChannel
		}
		if types.CheckChannelName(channel) == nil {
			c.Set(auditedChannelKey, channel)
		}
		if !caller.Reaches(channel) {
			fail(c, otherChannel(caller))
		} else if channel != types.DefaultChannel {
			body, _ := c.Value(bodyKey).([]byte)
			c.Request.Body = io.NopCloser(bytes.NewReader(body))
			channels.serveAs(c, channel, c.Request.URL.EscapedPath())
			c.Abort()
		}
		return c.IsAborted()
	}
	checkName := checkPathName("user", types.CheckUserName)
	r.GET("/users", local(channels.opts.Channels.AllUsers))
	r.PUT("/users/*name", checkName, streamed(func(c *gin.Context) error {
		var req types.UserRequest
		if err := readBody(c, &req); err != nil || passOn(c, *cmp.Or(req.Channel, new(string))) {
			return err
		}
		user, err := storeUser(c, leader, users, pathName(c), req)
		if err != nil {
			return err
		}
		return succeed(c, user)
	}))
	r.DELETE("/users/*name", checkName, streamed(func(c *gin.Context) error {
		if err := readBody(c, new(noBody)); err != nil || passOn(c, "") {
			return err
		}
		data, err := leader.do(c, sameRoute(c, noBody{}, func(ctx context.Context) (any, error) { return "", users.DeleteUser(ctx, pathName(c)) }))
		if err != nil {
			return err
		}
		return succeed(c, data)
	}))
}

// addUserRoutes adds those of one channel.
func addUserRoutes(r gin.IRoutes, leader *forwarder, users Users) {
	checkName := checkPathName("user", types.CheckUserName)
	remove := func(ctx context.Context, name string, _ noBody) error { return users.DeleteUser(ctx, name) }
	r.GET("/users", local(users.Users))
	r.PUT("/users/*name", checkName, route(func(c *gin.Context, req types.UserRequest) (any, error) {
		return storeUser(c, leader, users, pathName(c), req)
	}))
	r.DELETE("/users/*name", checkName, onLeader(leader, noData(remove)))
}

// storeUser runs PUT /users/NAME on the leader, whichever route c is.
func storeUser(c *gin.Context, leader *forwarder, users Users, name string, req types.UserRequest) (any, error) {
	if p := req.Password; p != nil && (*p == "" || len(*p) > maxPasswordBytes || strings.ContainsRune(*p, 0)) {
		return nil, types.Invalid(`field "password": want 1 to %d bytes, none of them NUL`, maxPasswordBytes)
	}
	if p := req.AuthPlugin; p != nil && *p != types.AuthCachingSHA2 && *p != types.AuthNative {
		return nil, types.Invalid(`field "auth_plugin": want %s or %s`, types.AuthCachingSHA2, types.AuthNative)
	}
	if req.Hosts != nil && len(*req.Hosts) > maxHosts {
		return nil, types.Invalid(`field "hosts" takes up to %d: use networks`, maxHosts)
	} else if named := *cmp.Or(req.Channel, new(string)); named != "" && named != leader.channel {
		return nil, types.Invalid(`field "channel" names another channel than the route`)
	}
	req.Channel = nil // a leader of an older version does not know the field
	return leader.do(c, leaderCall{
		run:    func(ctx context.Context) (any, error) { return users.SetUser(ctx, name, req) },
		method: http.MethodPut,
		path:   "/users/" + url.PathEscape(name),
		body:   req,
	})
}
