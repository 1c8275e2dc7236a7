package client

import (
	"context"
	"net/http"
	"net/url"

	"binraft/api/types"
)

// StartServer opens this member's MySQL listener, after storing the request's user.
func (c *Client) StartServer(ctx context.Context, req types.ServerRequest) (types.ServerStatus, error) {
	return call[types.ServerStatus](ctx, c, http.MethodPut, "/binlog/server/start", req)
}

// StopServer closes this member's MySQL listener.
func (c *Client) StopServer(ctx context.Context) (types.ServerStatus, error) {
	return call[types.ServerStatus](ctx, c.cluster(), http.MethodPut, "/binlog/server/stop", nil)
}

// ServerStatus returns this member's progress and readers.
func (c *Client) ServerStatus(ctx context.Context) (types.ServerStatus, error) {
	return call[types.ServerStatus](ctx, c, http.MethodGet, "/binlog/server/status", nil)
}

// Users returns the accounts of the MySQL port.
func (c *Client) Users(ctx context.Context) ([]types.User, error) {
	return call[[]types.User](ctx, c, http.MethodGet, "/users", nil)
}

// SetUser creates or changes an account.
func (c *Client) SetUser(ctx context.Context, name string, req types.UserRequest) (types.User, error) {
	return call[types.User](ctx, c, http.MethodPut, "/users/"+url.PathEscape(name), req)
}

// DeleteUser removes an account.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	return change(ctx, c, http.MethodDelete, "/users/"+url.PathEscape(name), nil)
}

// Sessions lists the connections to the channel's log.
func (c *Client) Sessions(ctx context.Context) ([]types.Session, error) {
	return call[[]types.Session](ctx, c, http.MethodGet, "/sessions", nil)
}

// EndSession closes one.
func (c *Client) EndSession(ctx context.Context, id string) (types.Session, error) {
	return call[types.Session](ctx, c, http.MethodDelete, "/sessions/"+url.PathEscape(id), nil)
}
