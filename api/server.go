package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

// maxPasswordBytes is the limit of MySQL's caching_sha2_password.
const maxPasswordBytes = 256

// addServerRoutes adds the routes of this member's MySQL port. Starting it can also store a user, as in kingbus.
func addServerRoutes(r gin.IRoutes, leader *forwarder, server Server, users Users, hasToken bool) {
	r.PUT("/binlog/server/start", route(func(c *gin.Context, req types.ServerRequest) (any, error) {
		if err := canonicalizeOptional("addr", &req.Addr, address.CanonicalListenAddr); err != nil {
			return nil, err
		}
		if req.Addr != "" && !hasToken && !address.IsLoopback(req.Addr) {
			return nil, types.Invalid(`field "addr": a member without --token listens on loopback only`)
		}
		if req.User != "" || req.Password != "" {
			if err := checkField("user", req.User, types.CheckUserName); err != nil {
				return nil, err
			}
			var user types.UserRequest
			if req.Password != "" {
				user.Password = &req.Password
			}
			if _, err := storeUser(c, leader, users, req.User, user); err != nil {
				return nil, err
			}
		}
		return server.StartServer(c.Request.Context(), req.Addr)
	}))
	r.PUT("/binlog/server/stop", local(server.StopServer))
	r.GET("/binlog/server/status", local(server.ServerStatus))
}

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
	return leader.do(c, leaderCall{
		run:    func(ctx context.Context) (any, error) { return users.SetUser(ctx, name, req) },
		method: http.MethodPut,
		path:   "/users/" + url.PathEscape(name),
		body:   req,
	})
}
