package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"binraft/api/types"
)

func jobPath(name string) string { return "/jobs/" + url.PathEscape(name) }

// Jobs lists the jobs that the cluster runs.
func (c *Client) Jobs(ctx context.Context) ([]types.Job, error) {
	return call[[]types.Job](ctx, c, http.MethodGet, "/jobs", nil)
}

// Job describes one job.
func (c *Client) Job(ctx context.Context, name string) (types.Job, error) {
	return call[types.Job](ctx, c, http.MethodGet, jobPath(name), nil)
}

// SubmitJob creates a job or replaces its definition, from a job file as JSON.
func (c *Client) SubmitJob(ctx context.Context, name string, file json.RawMessage) (types.Job, error) {
	return call[types.Job](ctx, c, http.MethodPut, jobPath(name), file)
}

// PauseJob stops a job at its checkpoint.
func (c *Client) PauseJob(ctx context.Context, name string) (types.Job, error) {
	return call[types.Job](ctx, c, http.MethodPost, jobPath(name)+"/pause", nil)
}

// ResumeJob starts a job again that is paused, has failed or is done.
func (c *Client) ResumeJob(ctx context.Context, name string) (types.Job, error) {
	return call[types.Job](ctx, c, http.MethodPost, jobPath(name)+"/resume", nil)
}

// ResyncJob asks a job to copy tables again. The job's status has the answer to a request that is still queued, under its ID.
func (c *Client) ResyncJob(ctx context.Context, name string, request types.ResyncRequest) (types.Resync, error) {
	return call[types.Resync](ctx, c, http.MethodPost, jobPath(name)+"/resync", request)
}

// DeleteJob removes a job, its checkpoint and its hold. The warning, if any, says what may remain.
func (c *Client) DeleteJob(ctx context.Context, name string) (warning string, err error) {
	return call[string](ctx, c, http.MethodDelete, jobPath(name), nil)
}
