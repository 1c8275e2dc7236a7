package api

import (
	"context"
	"encoding/json"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func (h *handler) jobs(c *gin.Context, _ noBody) (any, error) { return read(h, c, h.opts.Jobs.Jobs) }

func (h *handler) job(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, func(ctx context.Context) (types.Job, error) { return h.opts.Jobs.Job(ctx, c.Param("name")) })
}

func (h *handler) submitJob(c *gin.Context, file json.RawMessage) (any, error) {
	if file == nil {
		return nil, types.Invalid("the body must be the job file, as JSON")
	}
	return h.change(c, file, func(ctx context.Context) (any, error) { return h.opts.Jobs.SubmitJob(ctx, c.Param("name"), file) })
}

func (h *handler) pauseJob(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Jobs.PauseJob(ctx, c.Param("name")) })
}

func (h *handler) resumeJob(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Jobs.ResumeJob(ctx, c.Param("name")) })
}

func (h *handler) deleteJob(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Jobs.DeleteJob(ctx, c.Param("name")) })
}
