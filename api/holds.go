package api

import (
	"context"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func (h *handler) holds(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Holds.Holds)
}

func (h *handler) setHold(c *gin.Context, req types.HoldRequest) (any, error) {
	c.Set(notableKey, c.GetHeader(types.RoutineHeader) == "")
	if req.GTIDSet == nil {
		return nil, types.Invalid(`give the field "gtid_set": the transactions that are no longer needed`)
	}
	return h.change(c, req, func(ctx context.Context) (any, error) {
		return "", h.opts.Holds.SetHold(ctx, holdName(c), *req.GTIDSet)
	})
}

func (h *handler) deleteHold(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return "", h.opts.Holds.DeleteHold(ctx, holdName(c)) })
}

func holdName(c *gin.Context) string { return strings.TrimPrefix(c.Param("name"), "/") }
