package redis

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"binraft/applier/endpoint"
)

// The options of a URL that lead to Sentinel. go-redis reads all others.
const (
	masterNameOption       = "master_name"
	sentinelUserOption     = "sentinel_username"
	sentinelPasswordOption = "sentinel_password"
)

const serverPort, sentinelPort = "6379", "26379"

// readQuery checks Sentinel's options, and gives a sentinel without a port its own default.
func readQuery(u *endpoint.URL, _ endpoint.Origin) error {
	if u.Query.Get(masterNameOption) == "" {
		if u.Query.Has(masterNameOption) || u.Query.Has(sentinelUserOption) || u.Query.Has(sentinelPasswordOption) {
			return errors.New("a URL of sentinels needs the name under which they monitor the master, as in ?master_name=mymaster")
		}
		return nil
	} else if u.Query.Has(sentinelUserOption) && !u.Query.Has(sentinelPasswordOption) {
		return errors.New("sentinel_username needs a sentinel_password")
	}
	written, _, _ := strings.Cut(strings.TrimPrefix(u.Raw, u.Scheme+"://"), "/")
	for i, host := range strings.Split(written[strings.LastIndex(written, "@")+1:], ",") {
		if _, _, err := net.SplitHostPort(host); err != nil {
			u.Hosts[i] = strings.TrimSuffix(u.Hosts[i], serverPort) + sentinelPort
		}
	}
	return nil
}

// optionsOf returns what go-redis makes of a URL with its first host alone.
func optionsOf(u endpoint.URL) (*goredis.Options, error) {
	query := maps.Clone(u.Query)
	for _, option := range []string{masterNameOption, sentinelUserOption, sentinelPasswordOption} {
		delete(query, option)
	}
	options, err := goredis.ParseURL((&url.URL{Scheme: u.Scheme, Host: u.Hosts[0], Path: u.Path, RawQuery: query.Encode()}).String())
	if wrapped, is := errors.AsType[*url.Error](err); is {
		return nil, wrapped.Err // the rest is the URL, whose query may have a password under a wrong name
	} else if err != nil {
		return nil, fmt.Errorf("%w: write the URL as %s://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE, and for Sentinel add ?%s=, and if need be %s= and %s=",
			err, u.Scheme, masterNameOption, sentinelUserOption, sentinelPasswordOption)
	}
	options.Username, options.Password = u.User, u.Password
	return options, nil
}
