package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"binraft/api/types"
)

// BinlogFiles lists the binlog files that this member holds.
func (c *Client) BinlogFiles(ctx context.Context) ([]types.BinlogFile, error) {
	return c.ListFiles(ctx, false, nil)
}

// Purge removes the oldest binlog files from every member.
func (c *Client) Purge(ctx context.Context, req types.PurgeRequest) (types.PurgeResult, error) {
	return call[types.PurgeResult](ctx, c, http.MethodPost, "/binlog/purge", req)
}

// Retention returns the retention settings.
func (c *Client) Retention(ctx context.Context) (types.Retention, error) {
	return call[types.Retention](ctx, c, http.MethodGet, "/binlog/retention", nil)
}

// SetRetention changes the retention settings.
func (c *Client) SetRetention(ctx context.Context, req types.RetentionRequest) (types.Retention, error) {
	return call[types.Retention](ctx, c, http.MethodPut, "/binlog/retention", req)
}

// ListFiles returns the page that the parameters after, before, limit and last name,
// of the files on the member's disk or of those that only the archive has.
func (c *Client) ListFiles(ctx context.Context, archived bool, query url.Values) ([]types.BinlogFile, error) {
	path := "/binlog/files"
	if archived {
		path = "/binlog/archive"
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return call[[]types.BinlogFile](ctx, c, http.MethodGet, path, nil)
}

// Locate finds the point that one of the parameters gtid, time, after and position names.
func (c *Client) Locate(ctx context.Context, query url.Values) (types.Location, error) {
	return call[types.Location](ctx, c, http.MethodGet, "/binlog/locate?"+query.Encode(), nil)
}

// PlanExport lists the files of the range that the parameters from or after, and before, name.
func (c *Client) PlanExport(ctx context.Context, query url.Values) (types.Export, error) {
	return call[types.Export](ctx, c, http.MethodGet, "/binlog/export?"+query.Encode(), nil)
}

// Download writes one file of an export to w, and fails unless all of it arrives.
func (c *Client) Download(ctx context.Context, file types.ExportFile, w io.Writer) error {
	body, err := c.open(ctx, http.MethodGet, fmt.Sprintf("/binlog/files/%s?from=%d&to=%d", url.PathEscape(file.Name), file.From, file.To), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if written, err := io.Copy(w, body); err != nil || written != file.Size {
		return errors.Join(fmt.Errorf("%s broke off after %d of %d bytes; the log of the member at %s may say why", file.Name, written, file.Size, c.base), err)
	}
	return nil
}

// Holds lists the holds on retention.
func (c *Client) Holds(ctx context.Context) ([]types.Hold, error) {
	return call[[]types.Hold](ctx, c, http.MethodGet, "/binlog/holds", nil)
}

// SetHold creates or moves a hold.
func (c *Client) SetHold(ctx context.Context, name, gtidSet string) error {
	return c.GiveHold(ctx, name, gtidSet, "")
}

// GiveHold is SetHold that also gives the hold to an account of the MySQL port, unless that is "".
func (c *Client) GiveHold(ctx context.Context, name, gtidSet, account string) error {
	return change(ctx, c, http.MethodPut, "/binlog/holds/"+url.PathEscape(name), types.HoldRequest{GTIDSet: &gtidSet, Account: account})
}

// DeleteHold removes a hold.
func (c *Client) DeleteHold(ctx context.Context, name string) error {
	return change(ctx, c, http.MethodDelete, "/binlog/holds/"+url.PathEscape(name), nil)
}

// ArchivedFiles lists the older files that only the archive has, by name and size.
func (c *Client) ArchivedFiles(ctx context.Context) ([]types.BinlogFile, error) {
	return c.ListFiles(ctx, true, nil)
}
