package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Cluster returns every member with its role and health.
func (c *Client) Cluster(ctx context.Context) ([]ClusterMember, error) {
	return call[[]ClusterMember](ctx, c, http.MethodGet, "/cluster", nil)
}

// Members returns the members.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodGet, "/members", nil)
}

// AddMember announces a member that is yet to start.
func (c *Client) AddMember(ctx context.Context, req JoinRequest) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodPost, "/members", req)
}

// UpdateMember changes a member's peer URL.
func (c *Client) UpdateMember(ctx context.Context, req UpdateMemberRequest) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodPut, "/members", req)
}

// RemoveMember removes a member for good.
func (c *Client) RemoveMember(ctx context.Context, name string) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodDelete, "/members", MemberRequest{Name: name})
}

// ReplaceMember gives a member that lost its disk a new identity.
func (c *Client) ReplaceMember(ctx context.Context, name string) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodPost, "/members/replace", MemberRequest{Name: name})
}

// Join admits a starting member, and returns what it needs to take part.
func (c *Client) Join(ctx context.Context, req JoinRequest) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, http.MethodPost, "/members/join", req)
}

// TransferLeader hands leadership to the named member.
func (c *Client) TransferLeader(ctx context.Context, name string) ([]Member, error) {
	return call[[]Member](ctx, c, http.MethodPost, "/leader", MemberRequest{Name: name})
}

// StartSyncer checks a source and starts, changes or repoints the syncer.
func (c *Client) StartSyncer(ctx context.Context, req SyncerRequest) (SyncerStatus, error) {
	return call[SyncerStatus](ctx, c, http.MethodPut, "/binlog/syncer/start", req)
}

// StopSyncer stops the syncer and keeps its settings.
func (c *Client) StopSyncer(ctx context.Context) (SyncerStatus, error) {
	return call[SyncerStatus](ctx, c, http.MethodPut, "/binlog/syncer/stop", nil)
}

// SyncerStatus returns the syncer's settings and progress.
func (c *Client) SyncerStatus(ctx context.Context) (SyncerStatus, error) {
	return call[SyncerStatus](ctx, c, http.MethodGet, "/binlog/syncer/status", nil)
}

// StartServer opens this member's MySQL listener, after storing the request's user.
func (c *Client) StartServer(ctx context.Context, req ServerRequest) (ServerStatus, error) {
	return call[ServerStatus](ctx, c, http.MethodPut, "/binlog/server/start", req)
}

// StopServer closes this member's MySQL listener.
func (c *Client) StopServer(ctx context.Context) (ServerStatus, error) {
	return call[ServerStatus](ctx, c, http.MethodPut, "/binlog/server/stop", nil)
}

// ServerStatus returns this member's progress and readers.
func (c *Client) ServerStatus(ctx context.Context) (ServerStatus, error) {
	return call[ServerStatus](ctx, c, http.MethodGet, "/binlog/server/status", nil)
}

// Users returns the accounts of the MySQL port.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	return call[[]User](ctx, c, http.MethodGet, "/users", nil)
}

// SetUser creates or changes an account.
func (c *Client) SetUser(ctx context.Context, name string, req UserRequest) (User, error) {
	return call[User](ctx, c, http.MethodPut, "/users/"+url.PathEscape(name), req)
}

// DeleteUser removes an account.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	_, err := call[json.RawMessage](ctx, c, http.MethodDelete, "/users/"+url.PathEscape(name), nil)
	return err
}

// Failover makes a candidate the source, and returns when it is writable.
func (c *Client) Failover(ctx context.Context, req FailoverRequest) (FailoverStatus, error) {
	return call[FailoverStatus](ctx, c, http.MethodPost, "/failover", req)
}

// FailoverStatus describes the running or the latest failover.
func (c *Client) FailoverStatus(ctx context.Context) (FailoverStatus, error) {
	return call[FailoverStatus](ctx, c, http.MethodGet, "/failover", nil)
}

// AbortFailover aborts the running failover.
func (c *Client) AbortFailover(ctx context.Context) (FailoverStatus, error) {
	return call[FailoverStatus](ctx, c, http.MethodDelete, "/failover", nil)
}

// BinlogFiles lists the binlog files that this member holds.
func (c *Client) BinlogFiles(ctx context.Context) ([]BinlogFile, error) {
	return call[[]BinlogFile](ctx, c, http.MethodGet, "/binlog/files", nil)
}

// ArchivedFiles lists the older files that only the archive has, by name and size.
func (c *Client) ArchivedFiles(ctx context.Context) ([]BinlogFile, error) {
	return call[[]BinlogFile](ctx, c, http.MethodGet, "/binlog/archive", nil)
}

// Purge removes the oldest binlog files from every member.
func (c *Client) Purge(ctx context.Context, req PurgeRequest) (PurgeResult, error) {
	return call[PurgeResult](ctx, c, http.MethodPost, "/binlog/purge", req)
}

// Retention returns the retention settings.
func (c *Client) Retention(ctx context.Context) (Retention, error) {
	return call[Retention](ctx, c, http.MethodGet, "/binlog/retention", nil)
}

// SetRetention changes the retention settings.
func (c *Client) SetRetention(ctx context.Context, req RetentionRequest) (Retention, error) {
	return call[Retention](ctx, c, http.MethodPut, "/binlog/retention", req)
}

// Healthy returns nil if the member's process answers.
func (c *Client) Healthy(ctx context.Context) error {
	_, err := c.send(ctx, http.MethodGet, "/healthz", nil)
	return err
}

// Ready returns nil if the member is ready, or else the stage that is not.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.send(ctx, http.MethodGet, "/readyz", nil)
	return err
}
