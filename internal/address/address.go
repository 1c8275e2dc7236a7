// Package address checks the URLs and host:port pairs that users give, and writes each in one
// form. Its errors never quote their input, which may be a misplaced password.
package address

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const maxHostName = 253

// CanonicalURL checks a member's admin or peer URL and returns it as
// scheme://host:port, so that equal URLs are equal strings.
func CanonicalURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("want http://HOST:PORT or https://HOST:PORT")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" || strings.Trim(u.Path, "/") != "" {
		return "", errors.New("want a scheme, a host and a port only, with no login, path or query")
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	addr, err := CanonicalAddr(net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return "", err
	}
	return u.Scheme + "://" + addr, nil
}

// CanonicalAddr checks a host:port that others are to dial.
func CanonicalAddr(text string) (string, error) {
	addr, err := CanonicalListenAddr(text)
	switch {
	case err != nil:
		return "", err
	case IsWildcard(addr):
		return "", errors.New("want a host that can be dialled, not a wildcard such as 0.0.0.0")
	case strings.HasSuffix(addr, ":0"):
		return "", errors.New("want a port from 1 to 65535")
	}
	return addr, nil
}

// CanonicalListenAddr checks a host:port to bind, which may have a wildcard
// host and port 0.
func CanonicalListenAddr(text string) (string, error) {
	host, portText, err := net.SplitHostPort(strings.TrimSpace(text))
	if err != nil {
		return "", errors.New("want HOST:PORT, with an IPv6 address in brackets")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", errors.New("want a port from 1 to 65535")
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		host = ip.String()
	} else if host != "" && (len(host) > maxHostName || !IsPlainWord(host)) {
		return "", errors.New("want a host name or an IP address before the port")
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(port, 10)), nil
}

// IsLoopback reports whether a host, with or without a port, is localhost or a
// loopback address. It resolves no name, as others may control the answer.
func IsLoopback(addr string) bool {
	host := (&url.URL{Host: addr}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// IsWildcard reports whether a host:port binds every interface.
func IsWildcard(addr string) bool {
	host := (&url.URL{Host: addr}).Hostname()
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// IsPlainWord reports whether text has only the characters of a host name, and starts with no '.' or '-'.
func IsPlainWord(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return text != "" && strings.Trim(text, allowed) == "" && text[0] != '.' && text[0] != '-'
}
