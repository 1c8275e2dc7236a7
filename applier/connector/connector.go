// Package connector has the one table from URL scheme to package, and opens a job's readers, change sources,
// writers and checkpoint store through it. A new system is one folder below this one, and one row of the table.
package connector

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/files"
	"binraft/applier/connector/kafka"
	"binraft/applier/connector/lines"
	"binraft/applier/connector/mysql"
	"binraft/applier/connector/postgres"
	"binraft/applier/connector/redis"
	"binraft/applier/connector/webhook"
	"binraft/applier/endpoint"
	"binraft/internal/suggest"
)

// All is the table. Errors list schemes in its order.
func All() []endpoint.Connector {
	return slices.Concat(
		mysql.Connectors(),
		postgres.Connectors(),
		kafka.Connectors(),
		redis.Connectors(),
		webhook.Connectors(),
		lines.Connectors(),
		files.Connectors(),
	)
}

// Find returns the connector of a scheme as a user may spell it. For an unknown one that is the zero Connector, which can do nothing.
func Find(scheme string) endpoint.Connector {
	scheme = strings.ToLower(scheme)
	for _, c := range All() {
		if scheme != "" && (scheme == c.Scheme || scheme == c.Alias) {
			return c
		}
	}
	return endpoint.Connector{}
}

// Of returns the connector of a URL.
func Of(url endpoint.URL) endpoint.Connector { return Find(url.Scheme) }

// Schemes lists those whose capabilities fit.
func Schemes(fits func(endpoint.Capabilities) bool) (schemes []string) {
	for _, c := range All() {
		if fits(c.Can) {
			schemes = append(schemes, c.Scheme)
		}
	}
	return schemes
}

// ParseURL reads an address as a job file has it. Its errors repeat none of the text.
func ParseURL(text string, from endpoint.Origin) (endpoint.URL, error) {
	scheme, _, _ := strings.Cut(strings.TrimSpace(text), ":")
	if c := Find(scheme); c.Scheme != "" {
		return c.ParseURL(text, from)
	}
	all := Schemes(func(endpoint.Capabilities) bool { return true })
	return endpoint.URL{}, fmt.Errorf("want a URL such as mysql://user:password@host:3306, whose scheme is one of %s; the nearest is %s",
		strings.Join(all, ", "), suggest.Nearest(strings.ToLower(scheme), all))
}

// MemberURL returns the URL of a cluster's binlog port, with no host and no login yet.
func MemberURL() endpoint.URL { return mysql.Connectors()[0].URL() }

// StateFileURL returns the URL of a checkpoint in a local file.
func StateFileURL(path string) endpoint.URL {
	url := Find(lines.FileScheme).URL()
	url.Path = path
	return url
}

// Table has a caller's own connectors, which come before those of All. A nil Table is just All.
type Table []endpoint.Connector

// Of returns the connector of a URL.
func (t Table) Of(url endpoint.URL) endpoint.Connector {
	if i := slices.IndexFunc(t, func(c endpoint.Connector) bool { return c.Scheme == url.Scheme }); i >= 0 {
		return t[i]
	}
	return Of(url)
}

// OpenReader opens the source of a full copy.
func (t Table) OpenReader(ctx context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
	if open := t.Of(settings.URL).OpenReader; open != nil {
		return open(ctx, settings)
	}
	return endpoint.ReaderParts{}, fmt.Errorf("%s cannot be a source", settings.URL)
}

// OpenChanges opens a source's log. The parts are all nil for a URL that has none, such as the zero URL.
func (t Table) OpenChanges(settings endpoint.ChangeSettings) endpoint.ChangeParts {
	if open := t.Of(settings.URL).OpenChanges; open != nil {
		return open(settings)
	}
	return endpoint.ChangeParts{}
}

// OpenWriter opens a target, or one shard of it.
func (t Table) OpenWriter(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	if open := t.Of(settings.URL).OpenWriter; open != nil {
		return open(ctx, settings)
	}
	return endpoint.WriterParts{}, fmt.Errorf("%s cannot be a target", settings.URL)
}

// OpenStore opens the checkpoint of the job of that name.
func (t Table) OpenStore(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
	if open := t.Of(url).OpenStore; open != nil {
		return open(ctx, url, job)
	}
	return endpoint.StoreParts{}, fmt.Errorf("%s cannot hold a checkpoint", url)
}

// OpenReader is Table.OpenReader for All.
func OpenReader(ctx context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
	return Table{}.OpenReader(ctx, settings)
}

// OpenStore is Table.OpenStore for All.
func OpenStore(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
	return Table{}.OpenStore(ctx, url, job)
}
