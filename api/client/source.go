package client

import (
	"context"
	"net/http"

	"binraft/api/types"
)

// StartSyncer checks a source and starts, changes or repoints the syncer.
func (c *Client) StartSyncer(ctx context.Context, req types.SyncerRequest) (types.SyncerStatus, error) {
	return call[types.SyncerStatus](ctx, c, http.MethodPut, "/binlog/syncer/start", req)
}

// StopSyncer stops the syncer and keeps its settings.
func (c *Client) StopSyncer(ctx context.Context) (types.SyncerStatus, error) {
	return call[types.SyncerStatus](ctx, c, http.MethodPut, "/binlog/syncer/stop", nil)
}

// SyncerStatus returns the syncer's settings and progress.
func (c *Client) SyncerStatus(ctx context.Context) (types.SyncerStatus, error) {
	return call[types.SyncerStatus](ctx, c, http.MethodGet, "/binlog/syncer/status", nil)
}
