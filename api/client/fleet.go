package client

import (
	"context"
	"net/http"
	"net/url"

	"binraft/api/types"
)

// Fleet has the calls that concern all channels.
type Fleet struct{ c *Client }

// Fleet returns those of the client's member.
func (c *Client) Fleet() Fleet { return Fleet{c.cluster()} }

// Channels lists the channels, the worst first.
func (f Fleet) Channels(ctx context.Context) ([]types.Channel, error) {
	return call[[]types.Channel](ctx, f.c, http.MethodGet, "/channels", nil)
}

// Channel describes one.
func (f Fleet) Channel(ctx context.Context, name string) (types.Channel, error) {
	return call[types.Channel](ctx, f.c, http.MethodGet, "/channels/"+url.PathEscape(name), nil)
}

// SetChannel adds a channel, or begins to move one.
func (f Fleet) SetChannel(ctx context.Context, name string, req types.ChannelRequest) (types.Channel, error) {
	return call[types.Channel](ctx, f.c, http.MethodPut, "/channels/"+url.PathEscape(name), req)
}

// RemoveChannel returns the channel as it was.
func (f Fleet) RemoveChannel(ctx context.Context, name string, req types.RemoveChannelRequest) (types.Channel, error) {
	return call[types.Channel](ctx, f.c, http.MethodDelete, "/channels/"+url.PathEscape(name), req)
}

// Tokens lists the named tokens.
func (f Fleet) Tokens(ctx context.Context) ([]types.Token, error) {
	return call[[]types.Token](ctx, f.c, http.MethodGet, "/tokens", nil)
}

// CreateToken returns the only copy of the secret.
func (f Fleet) CreateToken(ctx context.Context, req types.TokenRequest) (types.Token, error) {
	return call[types.Token](ctx, f.c, http.MethodPost, "/tokens", req)
}

// RevokeToken removes a named token.
func (f Fleet) RevokeToken(ctx context.Context, name string) error {
	return change(ctx, f.c, http.MethodDelete, "/tokens/"+url.PathEscape(name), nil)
}

// RootTokens tells where each member stands in a rotation of the root token.
func (f Fleet) RootTokens(ctx context.Context) ([]types.RootToken, error) {
	return call[[]types.RootToken](ctx, f.c, http.MethodGet, "/root-token", nil)
}

// Authority returns the certificate that the members' own come from.
func (f Fleet) Authority(ctx context.Context) (types.Authority, error) {
	return call[types.Authority](ctx, f.c, http.MethodGet, "/authority", nil)
}

// Audit reads the members' audit trails.
func (f Fleet) Audit(ctx context.Context, query url.Values) (types.Audit, error) {
	return call[types.Audit](ctx, f.c, http.MethodGet, "/audit?"+query.Encode(), nil)
}
