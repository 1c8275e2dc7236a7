package api

import (
	"context"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func (h *handler) binlogFiles(c *gin.Context) { listFiles(c, h.opts.Binlog.BinlogFiles) }

func (h *handler) purge(c *gin.Context, req types.PurgeRequest) (any, error) {
	if (req.To == "") == req.Before.IsZero() {
		return nil, types.Invalid(`give exactly one of the fields "to" (a binlog file) and "before" (a time)`)
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Binlog.Purge(ctx, req) })
}

func (h *handler) retention(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Binlog.Retention)
}

func (h *handler) setRetention(c *gin.Context, req types.RetentionRequest) (any, error) {
	if req == (types.RetentionRequest{}) {
		return nil, types.Invalid(`give at least one of the fields "retain_size", "retain_age" and "hard_cap"`)
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Binlog.SetRetention(ctx, req) })
}
