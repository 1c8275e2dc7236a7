package raftnode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const dialTimeout, maxReplyBytes = 3 * time.Second, 64 << 20

// Client makes requests to other members' peer ports.
type Client struct {
	token     string
	transport *http.Transport
}

// NewClient returns a client that presents the token. It takes over the transport, which may be nil.
func NewClient(token string, transport *http.Transport) *Client {
	transport = cmp.Or(transport, &http.Transport{})
	transport.IdleConnTimeout = 30 * time.Second
	return &Client{token: token, transport: transport}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Membership asks a member for the membership that it knows.
func (c *Client) Membership(ctx context.Context, peerURL string) (Membership, error) {
	var membership Membership
	err := c.call(ctx, http.MethodGet, peerURL+membershipPath, http.Header{}, nil, &membership)
	return membership, err
}

// Get fetches JSON from a route that the other member gave to Handler.
func (n *Node) Get(ctx context.Context, peerURL, path string, reply any) error {
	return n.transport.client.call(ctx, http.MethodGet, peerURL+path, sentBy(n.config.Identity.Name), nil, reply)
}

// Post is Get with a request, which goes as JSON.
func (n *Node) Post(ctx context.Context, peerURL, path string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return n.transport.client.call(ctx, http.MethodPost, peerURL+path, sentBy(n.config.Identity.Name), bytes.NewReader(body), reply)
}

// Download is Get for a reply of any length and type. The caller closes it.
func (n *Node) Download(ctx context.Context, peerURL, path string) (io.ReadCloser, error) {
	response, err := n.transport.client.send(ctx, http.MethodGet, peerURL+path, sentBy(n.config.Identity.Name), nil, http.StatusOK)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func sentBy(name string) http.Header { return http.Header{"X-Binraft-From": {name}} }

func (c *Client) call(ctx context.Context, method, url string, header http.Header, body io.Reader, reply any) error {
	response, err := c.send(ctx, method, url, header, body, http.StatusOK)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(reply)
}

// peerRefusal is another member's answer with an unexpected status.
type peerRefusal struct {
	status int
	reason string
}

func (e *peerRefusal) Error() string { return fmt.Sprintf("refused with %d: %s", e.status, e.reason) }

func (c *Client) send(ctx context.Context, method, url string, header http.Header, body io.Reader, want int) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != want {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
		return nil, &peerRefusal{status: response.StatusCode, reason: strings.TrimSpace(string(reason))}
	}
	return response, nil
}
