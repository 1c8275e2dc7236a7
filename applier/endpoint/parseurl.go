package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
)

const escapingHint = "in a user or password write / ? # and % as %2F %3F %23 and %25, or take it from a ${VARIABLE}"

// Location is the kind of place that a scheme's URLs name.
type Location int

// The kinds of place.
const (
	Server      Location = iota // SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/PATH
	LocalFile                   // SCHEME:///absolute or SCHEME:relative
	LocalFolder                 // written as LocalFile is
	Stdout                      // SCHEME: alone
)

// Syntax is how a scheme's URLs are written.
type Syntax struct {
	Location           Location
	DefaultPort        string
	OneHost, NeedsUser bool
	// Discovers tells that the hosts may name further servers.
	Discovers bool
	// OpaquePath tells that the path is passed on as it is written. It may hold a token, so it is never printed.
	OpaquePath bool
	// FileOptions are the query's options that name local files. NotFiles are their exceptions, each as OPTION=VALUE.
	FileOptions, NotFiles []string
	// ReadQuery, if set, checks the query of a URL that has one, and may rewrite it.
	ReadQuery func(*URL, Origin) error
	// CheckForCluster, if set, refuses a URL by which a submitted job could reach more of a member than its LocalFiles.
	CheckForCluster func(URL) error
}

// Origin is where a URL was written.
type Origin struct {
	// Dir is where relative paths start, or "" for the working directory.
	Dir string
	// ForCluster tells a job that a cluster is to run. Confined tells that a member is reading it, so no file may be opened.
	ForCluster, Confined bool
}

// Resolve makes a path absolute.
func (o Origin) Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.Dir, path)
	}
	return filepath.Abs(path)
}

// URL returns an address of the connector's scheme, with nothing else filled in.
func (c Connector) URL() URL {
	u := URL{Scheme: c.Scheme, Can: c.Can, opaquePath: c.Syntax.OpaquePath}
	if c.Syntax.Discovers {
		u.Discovered = new(atomic.Pointer[[]string])
	}
	return u
}

// ParseURL reads an address that has the connector's scheme. Its errors repeat none of the text, which may hold secrets.
func (c Connector) ParseURL(text string, from Origin) (URL, error) {
	_, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	if strings.ContainsFunc(rest, unicode.IsControl) {
		return URL{}, errors.New("the URL holds a line break or another control character")
	}
	u := c.URL()
	rest, query, _ := strings.Cut(rest, "?")
	var err error
	switch c.Syntax.Location {
	case Stdout:
		if u.Raw = c.Scheme + ":"; strings.Trim(rest, "/") != "" {
			err = fmt.Errorf("write standard output as %q, or a file as file:///path", u.Raw)
		}
	case LocalFile, LocalFolder:
		err = u.readFilePath(rest, from)
	case Server:
		err = u.readServer(rest, query, c.Syntax)
	}
	if err == nil && query != "" {
		err = u.readQuery(query, c.Syntax, from)
	}
	if err == nil && from.ForCluster {
		err = c.checkForCluster(u, rest)
	}
	if err != nil {
		return URL{}, err
	}
	return u, nil
}

// readFilePath takes csv:///absolute, csv:relative and csv://relative.
func (u *URL) readFilePath(rest string, from Origin) error {
	path, err := url.PathUnescape(strings.TrimPrefix(rest, "//"))
	if err != nil {
		return errors.New("write a % in a path as %25")
	}
	if path == "" {
		return fmt.Errorf("the URL needs a path, as in %s:///data/out or %[1]s:out", u.Scheme)
	}
	if u.Path, err = from.Resolve(path); err != nil {
		return err
	}
	u.Raw = u.Scheme + "://" + (&url.URL{Path: u.Path}).EscapedPath()
	return nil
}

func (u *URL) readServer(rest, query string, syntax Syntax) error {
	rest, hasSlashes := strings.CutPrefix(rest, "//")
	if !hasSlashes {
		return fmt.Errorf("the URL must start with %s://", u.Scheme)
	}
	authority, _, _ := strings.Cut(rest, "/")
	path := rest[len(authority):]
	// Such an @ most likely ends a password, whose start would pass for a port and its rest for a database.
	if strings.Contains(path+query, "@") && (!syntax.OpaquePath || strings.Contains(authority, ":")) {
		return errors.New("the URL has an @ after its host: write that as %40; " + escapingHint)
	}
	hosts, login := authority, ""
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		user, password, hasPassword := strings.Cut(authority[:at], ":")
		var badUser, badPassword error
		u.User, badUser = url.PathUnescape(user)
		u.Password, badPassword = url.PathUnescape(password)
		if badUser != nil || badPassword != nil {
			return errors.New("the login is malformed: " + escapingHint)
		}
		if hosts, login = authority[at+1:], url.User(u.User).String()+"@"; hasPassword {
			login = url.UserPassword(u.User, u.Password).String() + "@"
		}
	}
	written := strings.Split(hosts, ",")
	for i := range written {
		written[i] = strings.TrimSpace(written[i])
		host, err := hostAndPort(written[i], syntax.DefaultPort)
		if err != nil {
			return err
		}
		u.Hosts = append(u.Hosts, host)
	}
	var err error
	if u.Path, err = url.PathUnescape(path); err != nil || strings.Contains(path, "#") {
		return errors.New("write % and # in a path as %25 and %23")
	}
	switch {
	case len(u.Hosts) > 1 && syntax.OneHost:
		return fmt.Errorf("a %s URL takes one host", u.Scheme)
	case syntax.NeedsUser && u.User == "":
		return fmt.Errorf("the URL needs a user, as in %s://user:password@host:%s", u.Scheme, syntax.DefaultPort)
	case u.Can.PathIsSchema && strings.Contains(strings.TrimPrefix(path, "/"), "/"):
		return fmt.Errorf("the path of a %s URL is one database, with no further slash", u.Scheme)
	}
	u.Raw = u.Scheme + "://" + login + strings.Join(written, ",") + path
	return nil
}

var hostParts = regexp.MustCompile(`^(?:([\pL\pN_.-]+)|\[([^\]]+)\])(?::([0-9]{1,5}))?$`)

func hostAndPort(text, defaultPort string) (string, error) {
	malformed := errors.New("want HOST or HOST:PORT after the login's @, with a port from 1 to 65535 and an IPv6 address in [ ]")
	parts := hostParts.FindStringSubmatch(text)
	if parts == nil {
		return "", malformed
	}
	host := parts[1]
	if host == "" {
		address, err := netip.ParseAddr(strings.Replace(parts[2], "%25", "%", 1))
		if err != nil {
			return "", malformed
		}
		host = address.String()
	}
	port, err := strconv.ParseUint(cmp.Or(parts[3], defaultPort), 10, 16)
	if err != nil || port == 0 {
		return "", malformed
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

func (u *URL) readQuery(query string, syntax Syntax, from Origin) (err error) {
	// A semicolon is a value here, as in a CSV's delimiter, and never a separator.
	if u.Query, err = url.ParseQuery(strings.ReplaceAll(query, ";", "%3B")); err != nil {
		return errors.New("the query is malformed: write a % as %25")
	}
	if syntax.ReadQuery != nil {
		if err := syntax.ReadQuery(u, from); err != nil {
			return err
		}
		query = u.Query.Encode()
	}
	for _, key := range syntax.FileOptions {
		// libpq reads the word system as the machine's own certificates.
		if path := u.Query.Get(key); path != "" && path != "system" && !filepath.IsAbs(path) {
			if u.Query[key][0], err = from.Resolve(path); err != nil {
				return err
			}
			query = strings.ReplaceAll(u.Query.Encode(), "+", "%20")
		}
	}
	if len(u.Query) == 0 {
		u.Query = nil
		return nil
	}
	u.Raw += "?" + query
	return nil
}

// LocalFiles lists the files and folders that the connector may open for one of its URLs.
func (c Connector) LocalFiles(u URL) (paths []string) {
	if c.Syntax.Location == LocalFile || c.Syntax.Location == LocalFolder {
		return []string{u.Path}
	}
	for _, option := range c.Syntax.FileOptions {
		for _, value := range u.Query[option] {
			if value != "" && !slices.Contains(c.Syntax.NotFiles, option+"="+value) {
				paths = append(paths, value)
			}
		}
	}
	return paths
}

// CheckClusterPaths refuses paths that could lead out of the folder to which a member confines a job.
func CheckClusterPaths(paths ...string) error {
	if slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }) {
		return errors.New("a job that the cluster runs may have no .. in a path")
	}
	return nil
}

// checkForCluster also takes the path as it was written, since resolving it has removed any "..".
func (c Connector) checkForCluster(u URL, written string) error {
	if c.Syntax.Location == Stdout {
		return errors.New("a job that the cluster runs has no standard output: give it another target, or use `binraft job run`")
	}
	paths := c.LocalFiles(u)
	if c.Syntax.Location != Server {
		path, _ := url.PathUnescape(written) // readFilePath has checked it
		paths = append(paths, path)
	}
	if err := CheckClusterPaths(paths...); err != nil || c.Syntax.CheckForCluster == nil {
		return err
	}
	return c.Syntax.CheckForCluster(u)
}
