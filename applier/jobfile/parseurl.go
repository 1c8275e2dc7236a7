package jobfile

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
	"unicode"

	"binraft/internal/suggest"
)

const escapingHint = "in a user or password write / ? # and % as %2F %3F %23 and %25, or take it from a ${VARIABLE}"

func allSchemes() []string {
	return []string{"mysql", "postgres", "kafka", "redis", "rediss", "http", "https", "stdout", "file", "csv", "jsonl", "parquet"}
}

// defaultPort is empty for a scheme that has no host.
func defaultPort(scheme string) string {
	return map[string]string{"mysql": "3306", "postgres": "5432", "kafka": "9092", "redis": "6379", "rediss": "6379", "http": "80", "https": "443"}[scheme]
}

func isWebhook(scheme string) bool { return scheme == "http" || scheme == "https" }
func isRedis(scheme string) bool   { return scheme == "redis" || scheme == "rediss" }
func isFolder(scheme string) bool  { return scheme == "csv" || scheme == "jsonl" || scheme == "parquet" }

// ParseURL reads an address as a job file has it, with paths relative to the working directory. Its errors repeat none of the text.
func ParseURL(text string) (URL, error) { return parseURL(text, "", false) }

// parseURL reads no file if it is confined.
func parseURL(text, dir string, confined bool) (URL, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	if scheme = strings.ToLower(scheme); scheme == "postgresql" {
		scheme = "postgres"
	}
	if !slices.Contains(allSchemes(), scheme) {
		return URL{}, fmt.Errorf("want a URL such as mysql://user:password@host:3306, whose scheme is one of %s; the nearest is %s",
			strings.Join(allSchemes(), ", "), suggest.Nearest(scheme, allSchemes()))
	}
	if strings.ContainsFunc(rest, unicode.IsControl) {
		return URL{}, errors.New("the URL holds a line break or another control character")
	}
	u := URL{Scheme: scheme}
	rest, query, _ := strings.Cut(rest, "?")
	var err error
	switch {
	case scheme == "stdout":
		if u.Raw = "stdout:"; strings.Trim(rest, "/") != "" {
			err = errors.New("write standard output as \"stdout:\", or a file as file:///path")
		}
	case defaultPort(scheme) == "":
		err = u.readFilePath(rest, dir)
	default:
		err = u.readServer(rest, query)
	}
	if err != nil {
		return URL{}, err
	}
	if query != "" {
		if err := u.readQuery(query, dir, confined); err != nil {
			return URL{}, err
		}
	}
	return u, nil
}

// readFilePath takes csv:///absolute, csv:relative and csv://relative.
func (u *URL) readFilePath(rest, dir string) error {
	path, err := url.PathUnescape(strings.TrimPrefix(rest, "//"))
	if err != nil {
		return errors.New("write a % in a path as %25")
	}
	if path == "" {
		return fmt.Errorf("the URL needs a path, as in %s:///data/out or %[1]s:out", u.Scheme)
	}
	if u.Path, err = resolve(path, dir); err != nil {
		return err
	}
	u.Raw = u.Scheme + "://" + (&url.URL{Path: u.Path}).EscapedPath()
	return nil
}

func resolve(path, dir string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return filepath.Abs(path)
}

func (u *URL) readServer(rest, query string) error {
	rest, hasSlashes := strings.CutPrefix(rest, "//")
	if !hasSlashes {
		return fmt.Errorf("the URL must start with %s://", u.Scheme)
	}
	authority, _, _ := strings.Cut(rest, "/")
	path := rest[len(authority):]
	// Such an @ most likely ends a password, whose start would pass for a port and its rest for a database.
	if strings.Contains(path+query, "@") && (!isWebhook(u.Scheme) || strings.Contains(authority, ":")) {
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
		host, err := hostAndPort(written[i], defaultPort(u.Scheme))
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
	case len(u.Hosts) > 1 && (isWebhook(u.Scheme) || isRedis(u.Scheme)):
		return fmt.Errorf("a %s URL takes one host", u.Scheme)
	case u.Scheme == "mysql" && u.User == "":
		return errors.New("the URL needs a user, as in mysql://user:password@host:3306")
	case u.Scheme == "mysql" && strings.Contains(strings.TrimPrefix(path, "/"), "/"):
		return errors.New("the path of a mysql URL is one database, with no further slash")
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

func (u *URL) readQuery(query, dir string, confined bool) (err error) {
	// A semicolon is a value here, as in a CSV's delimiter, and never a separator.
	if u.Query, err = url.ParseQuery(strings.ReplaceAll(query, ";", "%3B")); err != nil {
		return errors.New("the query is malformed: write a % as %25")
	}
	switch u.Scheme {
	case "mysql":
		if err := u.readTLS(dir, confined); err != nil {
			return err
		}
		query = u.Query.Encode()
	case "postgres", "kafka":
		for _, key := range []string{"sslrootcert", "sslcert", "sslkey", "passfile", "tls_ca", "tls_cert", "tls_key"} {
			if path := u.Query.Get(key); path != "" && path != "system" && !filepath.IsAbs(path) {
				if u.Query[key][0], err = resolve(path, dir); err != nil {
					return err
				}
				query = strings.ReplaceAll(u.Query.Encode(), "+", "%20")
			}
		}
	}
	if len(u.Query) == 0 {
		u.Query = nil
		return nil
	}
	u.Raw += "?" + query
	return nil
}

// escapeInURL encodes a variable's value for the part of a URL that it stands in,
// so that it stays in that part. One that holds the scheme or a host is taken as it is.
func escapeInURL(before, value, after string) string {
	scheme, rest, hasScheme := strings.Cut(before, ":")
	scheme = strings.ToLower(strings.TrimSpace(scheme))
	escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	inAuthority := !strings.Contains(strings.TrimPrefix(rest, "//"), "/") && !isFolder(scheme) && scheme != "file"
	restOfAuthority, _, _ := strings.Cut(after, "/")
	switch {
	case !hasScheme:
		return value
	case strings.Contains(rest, "?"):
		return escaped
	case inAuthority && strings.Contains(restOfAuthority, "@"):
		// The first colon ends the user, also in a variable that has both user and password.
		return strings.ReplaceAll(escaped, "%3A", ":")
	case inAuthority || isWebhook(scheme):
		return value
	}
	return strings.ReplaceAll(escaped, "%2F", "/")
}
