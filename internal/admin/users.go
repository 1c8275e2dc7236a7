package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Values of auth_plugin.
const (
	AuthCachingSHA2 = "caching_sha2_password"
	AuthNative      = "mysql_native_password"
)

// User is an account on the MySQL port of every member.
type User struct {
	Name        string `json:"name"`
	AuthPlugin  string `json:"auth_plugin"`
	Passthrough bool   `json:"passthrough"`
}

// UserRequest is the body of PUT /users/NAME. A nil field stays as it was.
type UserRequest struct {
	Password    *string `json:"password,omitempty"`
	AuthPlugin  *string `json:"auth_plugin,omitempty"`
	Passthrough *bool   `json:"passthrough,omitempty"`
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
