package api

import (
	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

func (h *handler) startServer(c *gin.Context, req types.ServerRequest) (any, error) {
	if err := canonicalizeOptional("addr", &req.Addr, address.CanonicalListenAddr); err != nil {
		return nil, err
	}
	if req.Addr != "" && h.opts.Token == "" && !address.IsLoopback(req.Addr) {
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
		if _, err := h.storeUser(c, req.User, user); err != nil {
			return nil, err
		}
	}
	return h.opts.Server.StartServer(c.Request.Context(), req.Addr)
}

func (h *handler) stopServer(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Server.StopServer(c.Request.Context())
}

func (h *handler) serverStatus(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Server.ServerStatus(c.Request.Context())
}
