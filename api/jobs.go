package api

import (
	"context"
	"encoding/json"

	"github.com/gin-gonic/gin"

	"binraft/internal/admin"
)

// Jobs are those that the cluster runs. It checks names and job files itself.
type Jobs interface {
	// These two are also called on other members when no leader answers.
	Jobs(ctx context.Context) ([]admin.Job, error)
	Job(ctx context.Context, name string) (admin.Job, error)

	SubmitJob(ctx context.Context, name string, file json.RawMessage) (admin.Job, error) // leader
	PauseJob(ctx context.Context, name string) (admin.Job, error)                        // leader
	ResumeJob(ctx context.Context, name string) (admin.Job, error)                       // leader
	DeleteJob(ctx context.Context, name string) (warning string, err error)              // leader
}

func (h *handler) jobs(c *gin.Context, _ noBody) (any, error) { return read(h, c, h.opts.Jobs.Jobs) }

func (h *handler) job(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, func(ctx context.Context) (admin.Job, error) { return h.opts.Jobs.Job(ctx, c.Param("name")) })
}

func (h *handler) submitJob(c *gin.Context, file json.RawMessage) (any, error) {
	if file == nil {
		return nil, admin.Invalid("the body must be the job file, as JSON")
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
