package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"binraft/applier/endpoint"
)

// stragglerPatience is how long other sentinels may take once one has answered.
const stragglerPatience = 200 * time.Millisecond

// sentinels are the hosts of a URL with a master_name.
type sentinels struct {
	url     endpoint.URL
	options goredis.Options
}

// sentinelView is what one sentinel knows of the master.
type sentinelView struct {
	addr string
	// epoch grows with each failover.
	epoch int64
	// replicas counts those that a failover could promote.
	replicas int
	// promoting tells that this sentinel has begun a failover, and cannot name the new master yet.
	promoting bool
}

// master asks all sentinels and believes the one that knows of the latest failover, as one that was cut off still names the old master.
func (s sentinels) master(ctx context.Context) (latest sentinelView, err error) {
	type answer struct {
		view sentinelView
		err  error
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	answers := make(chan answer, len(s.url.Hosts))
	for _, addr := range s.url.Hosts {
		go func() {
			view, err := s.ask(ctx, addr)
			answers <- answer{view, err}
		}()
	}
	for range s.url.Hosts {
		switch a := <-answers; {
		case a.err != nil:
			// A sentinel that is only away outweighs one that is set up wrongly, as it may come back.
			if err == nil || endpoint.IsRetryable(classify(a.err)) {
				err = a.err
			}
		case latest.addr == "":
			latest = a.view
			time.AfterFunc(stragglerPatience, cancel)
		case a.view.epoch > latest.epoch || a.view.epoch == latest.epoch && a.view.promoting:
			latest = a.view
		}
	}
	if latest.addr == "" {
		return latest, err
	}
	return latest, nil
}

func (s sentinels) ask(ctx context.Context, addr string) (view sentinelView, err error) {
	n, err := s.logIn(ctx, addr)
	if err != nil {
		return view, err
	}
	defer n.close()
	defer context.AfterFunc(ctx, n.close)()
	if n.mode != sentinelMode {
		return view, misuse{fmt.Errorf("%s is no sentinel: name the sentinels, whose port is mostly %s, or leave out %s", addr, sentinelPort, masterNameOption)}
	}
	name := s.url.Query.Get(masterNameOption)
	master := goredis.NewMapStringStringCmd(ctx, "SENTINEL", "MASTER", name)
	current := goredis.NewStringSliceCmd(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
	replicas := goredis.NewMapStringStringSliceCmd(ctx, "SENTINEL", "REPLICAS", name)
	for _, command := range []goredis.Cmder{master, current, replicas} {
		if err := n.Process(ctx, command); goredis.HasErrorPrefix(err, "No such master") {
			return view, misuse{fmt.Errorf("the sentinel %s has no master named %q: set %s to one of %q", addr, name, masterNameOption, monitoredBy(ctx, n))}
		} else if err != nil {
			return view, fmt.Errorf("the sentinel %s: %w", addr, err)
		}
	}
	if len(current.Val()) != 2 {
		return view, fmt.Errorf("the sentinel %s has no address for %q", addr, name)
	}
	addrOf := func(server map[string]string) string { return net.JoinHostPort(server["ip"], server["port"]) }
	// Until a failover has ended, only GET-MASTER-ADDR-BY-NAME has the new master, which is still listed as a replica.
	view.addr = net.JoinHostPort(current.Val()[0], current.Val()[1])
	view.promoting = strings.Contains(master.Val()["flags"], "failover_in_progress") && addrOf(master.Val()) == view.addr
	for _, replica := range replicas.Val() {
		if flags := replica["flags"]; addrOf(replica) != view.addr && !strings.Contains(flags, "s_down") && !strings.Contains(flags, "disconnected") {
			view.replicas++
		}
	}
	view.epoch, err = strconv.ParseInt(master.Val()["config-epoch"], 10, 64)
	return view, err
}

// logIn uses sentinel_password. Without that it tries no login, and then the master's.
func (s sentinels) logIn(ctx context.Context, addr string) (*node, error) {
	own := s.options
	own.Username, own.Password = s.url.Query.Get(sentinelUserOption), s.url.Query.Get(sentinelPasswordOption)
	n, err := dial(ctx, addr, own, s.url.Hosts)
	if goredis.IsAuthError(err) && own.Password == "" && s.options.Password != "" {
		n, err = dial(ctx, addr, s.options, s.url.Hosts)
	}
	if goredis.IsAuthError(err) {
		return nil, fmt.Errorf("the sentinel %s refuses the login: give the URL its %s, and for an ACL user its %s: %w", addr, sentinelPasswordOption, sentinelUserOption, err)
	}
	return n, err
}

// monitoredBy lists a sentinel's masters for an error message, or none if it does not tell.
func monitoredBy(ctx context.Context, sentinel *node) (names []string) {
	masters := goredis.NewMapStringStringSliceCmd(ctx, "SENTINEL", "MASTERS")
	_ = sentinel.Process(ctx, masters)
	for _, master := range masters.Val() {
		names = append(names, master["name"])
	}
	slices.Sort(names)
	return names
}

var errPromoting = errors.New("the sentinels are replacing the master")
