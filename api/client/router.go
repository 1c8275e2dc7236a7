package client

import (
	"context"
	"net/http"

	"binraft/api/types"
)

// Router describes this member's write port and read port.
func (c *Client) Router(ctx context.Context) (types.Router, error) {
	return call[types.Router](ctx, c, http.MethodGet, "/router", nil)
}

// SetRouter opens, moves or closes this member's write port and read port.
func (c *Client) SetRouter(ctx context.Context, req types.RouterRequest) (types.Router, error) {
	return call[types.Router](ctx, c, http.MethodPut, "/router", req)
}
