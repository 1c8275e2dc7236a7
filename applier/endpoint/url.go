package endpoint

import (
	"net/url"
	"strings"
	"sync/atomic"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// URL is an address in a job file. It prints without its secrets.
type URL struct {
	Scheme         string // in lower case; "postgresql" is "postgres"
	User, Password string
	// Hosts are host:port, with the scheme's default port filled in.
	Hosts []string
	// Path is decoded, and keeps its leading slash.
	Path  string
	Query url.Values
	// TLS is what the query of a mysql:// URL asks for, with its files read.
	TLS client.TLS
	// Raw is the URL as written, with its variables filled in, for libraries that read their own. It holds secrets.
	// Its paths are absolute, and a mysql:// URL has the text of its TLS files in place of their names.
	Raw string
	// Can is what the scheme's connector declares.
	Can Capabilities
	// Discovered is there if the scheme Discovers. It has the servers that Hosts have told of, and all copies of the URL share it,
	// so that a job can reconnect after its Hosts have failed.
	Discovered *atomic.Pointer[[]string]

	opaquePath bool
}

// IsZero tells a URL that the file left out.
func (u URL) IsZero() bool { return u.Scheme == "" }

// Database is the path without its leading slash.
func (u URL) Database() string { return strings.TrimPrefix(u.Path, "/") }

// Place returns where a table goes on this target: with PathIsSchema, the URL's database takes the place of every schema.
func (u URL) Place(name model.Name) model.Name {
	if u.Can.PathIsSchema && u.Database() != "" {
		name.Schema = u.Database()
	}
	return name
}

// String leaves out the password and the query, and the path of a webhook, which may be a token.
func (u URL) String() string {
	text := u.Scheme + "://"
	if u.User != "" {
		text += u.User + "@"
	}
	text += strings.Join(u.Hosts, ",")
	if u.opaquePath {
		return text
	}
	return text + u.Path
}

// Endpoints returns the login at each host of a mysql:// URL.
func (u URL) Endpoints() []client.Endpoint {
	endpoints := make([]client.Endpoint, len(u.Hosts))
	for i, host := range u.Hosts {
		endpoints[i] = client.Endpoint{Addr: host, User: u.User, Password: u.Password, TLS: u.TLS}
	}
	return endpoints
}
