package api

import (
	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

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
