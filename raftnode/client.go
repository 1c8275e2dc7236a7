package raftnode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"
)

const dialTimeout, maxReplyBytes = 3 * time.Second, 64 << 20

// GroupHeader names the group that a request is for. One without it is for the cluster's own.
const GroupHeader = "X-Binraft-Group"

// Client makes requests to other members' peer ports. The groups of a member share its connections.
type Client struct {
	token     func() string
	transport *http.Transport
	group     string
}

// NewClient returns a client that presents the token as it is at each request. It takes over the transport. Either may be nil.
func NewClient(token func() string, transport *http.Transport) *Client {
	transport = cmp.Or(transport, &http.Transport{})
	transport.IdleConnTimeout, transport.MaxIdleConnsPerHost = 30*time.Second, 32
	return &Client{token: token, transport: transport}
}

// For returns a client whose requests are for a group.
func (c *Client) For(group string) *Client { return &Client{c.token, c.transport, group} }

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Upgrade opens a connection that carries another protocol. It outlives ctx, and the caller closes it. self names the member that asks.
func (c *Client) Upgrade(ctx context.Context, self, url, protocol string, header http.Header) (io.ReadWriteCloser, http.Header, error) {
	maps.Copy(header, sentBy(self))
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", protocol)
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, url, header, nil, http.StatusSwitchingProtocols)
	if err != nil {
		return nil, nil, err
	}
	stream, ok := response.Body.(io.ReadWriteCloser)
	if !ok {
		return nil, nil, errors.Join(errors.New("the peer URL is not a member's"), response.Body.Close())
	}
	return stream, response.Header, nil
}

// AcceptUpgrade is the other end of Upgrade. The answer has the headers that the caller has set. The caller closes the connection.
func AcceptUpgrade(w http.ResponseWriter, protocol string) (net.Conn, error) {
	header := w.Header()
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", protocol)
	answer := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(answer) // a buffer takes everything
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(append(answer.Bytes(), "\r\n"...)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Ask fetches JSON from another member, or posts the request if that is not nil. self names the member that asks.
func (c *Client) Ask(ctx context.Context, self, url string, request, reply any) error {
	if request == nil {
		return c.call(ctx, http.MethodGet, url, sentBy(self), nil, reply)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, url, sentBy(self), bytes.NewReader(body), reply)
}

// Stream posts a request as JSON, for a reply of any length and type. The caller closes that. self names the member that asks.
func (c *Client) Stream(ctx context.Context, self, url string, request any) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	response, err := c.send(ctx, http.MethodPost, url, sentBy(self), bytes.NewReader(body), http.StatusOK)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Membership asks a member for the membership that it knows.
func (c *Client) Membership(ctx context.Context, peerURL string) (Membership, error) {
	var membership Membership
	err := c.call(ctx, http.MethodGet, peerURL+membershipPath, http.Header{}, nil, &membership)
	return membership, err
}

// Get fetches JSON from a route that the other member gave to Handler.
func (n *Node) Get(ctx context.Context, peerURL, path string, reply any) error {
	return n.Post(ctx, peerURL, path, nil, reply)
}

// Post is Get with a request, which goes as JSON.
func (n *Node) Post(ctx context.Context, peerURL, path string, request, reply any) error {
	return n.transport.client.Ask(ctx, n.config.Identity.Name, peerURL+path, request, reply)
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
	if c.token != nil && c.token() != "" {
		header.Set("Authorization", "Bearer "+c.token())
	}
	if c.group != "" {
		header.Set(GroupHeader, c.group)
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
