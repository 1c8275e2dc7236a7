// Package client calls the REST API of a member, with one method for each route. The command
// line, jobs and the members themselves use it.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/internal/trust"
)

// maxReplyBytes leaves room for the file list of a very long history.
const maxReplyBytes = 256 << 20

const connectTimeout = 10 * time.Second // with the TLS handshake

// Client calls one member's REST API. It is safe for concurrent use. Calls are
// limited only by their context, as a failover may take minutes.
type Client struct {
	base    string
	token   string
	http    *http.Client
	routine bool
	// prefix goes before the paths that concern one source.
	prefix string
}

// New returns a client of the member at baseURL. The token may be empty. A nil dialer
// trusts only certificates derived from that token. The client never goes through a proxy and follows no redirect.
func New(baseURL, token string, dialer *trust.Dialer) *Client {
	if dialer == nil {
		dialer = &trust.Dialer{Authority: trust.NewAuthority(token)}
	}
	transport := dialer.Transport(connectTimeout)
	// On a reused connection, a member that had already stopped
	// would look like one that stopped while making the change.
	transport.DisableKeepAlives = true
	return &Client{
		base:  strings.TrimRight(baseURL, "/"),
		token: token,
		http: &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport:     transport,
		},
	}
}

// Unanswered explains why a call to the member at url failed. A handshake that
// will fail again becomes a *types.Error, as a member's own refusal would.
func Unanswered(url string, err error) error {
	switch {
	case errors.Is(err, trust.ErrOtherToken):
		return types.Errorf(http.StatusUnauthorized, "the token is wrong for %s: %v", url, err)
	case errors.Is(err, trust.ErrNoTLS):
		return types.Errorf(http.StatusUpgradeRequired, "nothing was sent to %s: %v; pass --plain-http-fallback to send it the token in clear", url, err)
	}
	return fmt.Errorf("no answer from %s: %w", url, err)
}

// Routine returns a client whose calls have types.RoutineHeader.
func (c *Client) Routine() *Client {
	marked := *c
	marked.routine = true
	return &marked
}

// In returns a client whose calls on a source concern that channel. "" names none, which means the default one.
func (c *Client) In(channel string) *Client {
	scoped := *c
	if scoped.prefix = ""; channel != "" {
		scoped.prefix = "/channels/" + url.PathEscape(channel)
	}
	return &scoped
}

// cluster returns a client for the routes that concern all channels.
func (c *Client) cluster() *Client { return c.In("") }

// URL returns the base URL of the member.
func (c *Client) URL() string { return c.base }

// call sends body as JSON, unless it is nil, and returns the reply's data.
func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var data T
	raw, err := c.send(ctx, method, path, body)
	if err != nil {
		return data, err
	}
	reply := types.Reply[*T]{Data: &data}
	if err := json.Unmarshal(raw, &reply); err != nil || reply.Message != types.Success {
		return data, fmt.Errorf("the reply of %s to %s %s is not binraft's: is that a member's admin URL?", c.base, method, path)
	}
	return data, nil
}

// change is call for a route whose reply has no data.
func change(ctx context.Context, c *Client, method, path string, body any) error {
	_, err := call[json.RawMessage](ctx, c, method, path, body)
	return err
}

func (c *Client) send(ctx context.Context, method, path string, body any) ([]byte, error) {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	return c.readAll(reply)
}

func (c *Client) readAll(reply io.ReadCloser) ([]byte, error) {
	defer reply.Close()
	raw, err := io.ReadAll(io.LimitReader(reply, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("reading the answer from %s: %w", c.base, err)
	}
	return raw, nil
}

// open returns the body of a 200 reply, and any other reply as a *types.Error.
func (c *Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+c.prefix+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.routine {
		req.Header.Set(types.RoutineHeader, "true")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		return nil, Unanswered(c.base, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	raw, err := c.readAll(resp.Body)
	if err != nil {
		return nil, err
	}
	var reply types.Reply[json.RawMessage]
	if json.Unmarshal(raw, &reply) != nil || reply.Message == "" {
		return nil, types.Errorf(resp.StatusCode, "%s answered %s: is that a member's admin URL, with the right scheme?", c.base, resp.Status)
	}
	return nil, &types.Error{Status: resp.StatusCode, Message: reply.Message}
}

// Healthy returns nil if the member's process answers.
func (c *Client) Healthy(ctx context.Context) error {
	_, err := c.cluster().send(ctx, http.MethodGet, "/healthz", nil)
	return err
}

// Ready returns nil if the member is ready, or else the stage that is not.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.send(ctx, http.MethodGet, "/readyz", nil)
	return err
}
