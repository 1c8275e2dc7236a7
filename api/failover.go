package api

import (
	"cmp"
	"context"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

func (h *handler) failover(c *gin.Context, req types.FailoverRequest) (any, error) {
	if err := cmp.Or(
		canonicalize("mysql_addr", &req.MySQLAddr, address.CanonicalAddr),
		checkLogin("mysql_user", &req.MySQLUser),
		checkLogin("admin_user", &req.AdminUser),
		checkTLS(req.TLS),
	); err != nil {
		return nil, err
	}
	if req.AdminUser == "" && req.AdminPassword != "" {
		return nil, types.Invalid(`field "admin_user" is required with "admin_password"`)
	}
	call := sameRoute(c, req, func(ctx context.Context) (any, error) { return h.opts.Failover.Failover(ctx, req) })
	call.unbounded = true
	return h.onLeader(c, call)
}

func (h *handler) failoverStatus(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Failover.FailoverStatus)
}

func (h *handler) abortFailover(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Failover.AbortFailover(ctx) })
}
