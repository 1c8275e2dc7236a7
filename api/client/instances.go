package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"binraft/api/types"
)

func instancePath(name string) string { return "/instances/" + url.PathEscape(name) }

// Instances lists the MySQL servers that the cluster looks after.
func (c *Client) Instances(ctx context.Context) ([]types.Instance, error) {
	return call[[]types.Instance](ctx, c, http.MethodGet, "/instances", nil)
}

// SetInstance adds or changes an instance.
func (c *Client) SetInstance(ctx context.Context, name string, req types.InstanceRequest) (types.Instance, error) {
	return call[types.Instance](ctx, c, http.MethodPut, instancePath(name), req)
}

// RemoveInstance makes the cluster forget an instance.
func (c *Client) RemoveInstance(ctx context.Context, name string) error {
	return change(ctx, c, http.MethodDelete, instancePath(name), nil)
}

// RejoinInstance makes an instance a replica of the cluster again.
func (c *Client) RejoinInstance(ctx context.Context, name string, req types.RejoinRequest) (types.Instance, error) {
	return call[types.Instance](ctx, c, http.MethodPost, instancePath(name)+"/rejoin", req)
}

// ErrantFiles lists the saved files of errant transactions, also those of instances that were removed.
func (c *Client) ErrantFiles(ctx context.Context) ([]types.ErrantFile, error) {
	return call[[]types.ErrantFile](ctx, c, http.MethodGet, "/errant", nil)
}

// ErrantFile writes a binlog file of an instance's errant transactions to w, and fails
// unless all of it arrives. An empty file means the latest.
func (c *Client) ErrantFile(ctx context.Context, name, file string, w io.Writer) error {
	path := instancePath(name) + "/errant"
	if file != "" {
		path += "?file=" + url.QueryEscape(file)
	}
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	// net/http reports a body that is short of its Content-Length.
	if written, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the download from %s broke off after %d bytes: %w", c.base, written, err)
	}
	return nil
}

// DeleteErrantFile removes a file of errant transactions from every member.
func (c *Client) DeleteErrantFile(ctx context.Context, name, file string) error {
	return change(ctx, c, http.MethodDelete, instancePath(name)+"/errant/"+url.PathEscape(file), nil)
}
