package raftnode

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const dialTimeout = 3 * time.Second

// Client makes requests to other members' peer ports.
type Client struct {
	token     string
	transport *http.Transport
}

// NewClient returns a client that presents the token. It takes over the transport, which may be nil.
func NewClient(token string, transport *http.Transport) *Client {
	if transport == nil {
		transport = &http.Transport{}
	}
	transport.IdleConnTimeout = 30 * time.Second
	return &Client{token: token, transport: transport}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Membership asks a member for the membership that it knows.
func (c *Client) Membership(ctx context.Context, peerURL string) (Membership, error) {
	var membership Membership
	err := c.get(ctx, peerURL, membershipPath, http.Header{}, &membership)
	return membership, err
}

// Get fetches JSON from a route that the other member gave to Handler.
func (n *Node) Get(ctx context.Context, peerURL, path string, reply any) error {
	header := http.Header{"X-Binraft-From": {n.config.Identity.Name}}
	return n.client.get(ctx, peerURL, path, header, reply)
}

// Post is Get with a request, which goes as JSON.
func (n *Node) Post(ctx context.Context, peerURL, path string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	header := http.Header{"X-Binraft-From": {n.config.Identity.Name}}
	response, err := n.client.send(ctx, http.MethodPost, peerURL+path, header, bytes.NewReader(body), http.StatusOK)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(io.LimitReader(response.Body, maxPostReplyBytes)).Decode(reply)
}

const maxPostReplyBytes = 64 << 20

func (c *Client) get(ctx context.Context, peerURL, path string, header http.Header, reply any) error {
	response, err := c.do(ctx, peerURL+path, header, http.StatusOK)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(io.LimitReader(response.Body, maxFrameBytes)).Decode(reply)
}

// peerRefusal is another member's answer with an unexpected status.
type peerRefusal struct {
	status int
	reason string
}

func (e *peerRefusal) Error() string { return fmt.Sprintf("refused with %d: %s", e.status, e.reason) }

func (c *Client) do(ctx context.Context, url string, header http.Header, want int) (*http.Response, error) {
	return c.send(ctx, http.MethodGet, url, header, nil, want)
}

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
