package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
)

// conn reaches a single server, the master that sentinels name, or the masters of a cluster. It stays with
// the masters that it has found at first: after a failover its calls fail, and the job opens another.
type conn struct {
	url     endpoint.URL
	options goredis.Options
	// log is nil for a store.
	log logrus.FieldLogger
	// life ends when the conn is closed, and closes its nodes.
	life  context.Context
	close context.CancelFunc

	// masters are addresses. There is one unless slots is set.
	masters   []string
	slots     *slotMap
	sentinels *sentinels

	// busy is held during a call, and guards slots and nodes.
	busy *semaphore.Weighted
	// nodes has the servers that have been needed so far, by address.
	nodes map[string]*node
	// A writer has a fence, or else, if its account may not keep one, the claim to check.
	fence *fence
	claim endpoint.Claim
}

func connect(ctx context.Context, u endpoint.URL) (*conn, error) {
	options, err := optionsOf(u)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u, err)
	}
	c := &conn{url: u, options: *options, busy: semaphore.NewWeighted(1), nodes: map[string]*node{}}
	c.life, c.close = context.WithCancel(context.WithoutCancel(ctx))
	find := c.findByHosts
	if u.Query.Has(masterNameOption) {
		find = c.findBySentinels
	}
	if err := c.do(ctx, func() error { return find(ctx) }); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) findBySentinels(ctx context.Context) error {
	c.sentinels = &sentinels{url: c.url, options: c.options}
	view, err := c.sentinels.master(ctx)
	if err != nil {
		return err
	} else if view.promoting {
		return errPromoting
	}
	n, err := c.node(ctx, view.addr)
	if err != nil {
		return fmt.Errorf("the master %s: %w", view.addr, err)
	} else if n.isReplica {
		return fmt.Errorf("the sentinels name %s as the master, which is a replica", n.addr)
	}
	n.replicas.set(view.replicas)
	return c.useOnly(ctx, n)
}

// findByHosts asks the URL's hosts in turn, and then the nodes that they have told of before.
func (c *conn) findByHosts(ctx context.Context) (err error) {
	seeds := slices.Clone(c.url.Hosts)
	if known := c.url.Discovered.Load(); known != nil {
		seeds = append(seeds, slices.DeleteFunc(slices.Clone(*known), func(addr string) bool { return slices.Contains(c.url.Hosts, addr) })...)
	}
	for _, addr := range seeds {
		if err = c.findBySeed(ctx, addr); err == nil || !endpoint.IsRetryable(classify(err)) {
			break
		}
	}
	return err
}

func (c *conn) findBySeed(ctx context.Context, addr string) error {
	n, err := c.node(ctx, addr)
	switch {
	case goredis.IsAuthError(err) && (len(c.url.Hosts) > 1 || strings.HasSuffix(addr, ":"+sentinelPort)):
		return fmt.Errorf("%w (if %s is a sentinel, add ?%s=NAME&%s=PASSWORD to the URL)", err, addr, masterNameOption, sentinelPasswordOption)
	case err != nil:
		return err
	case n.mode == sentinelMode:
		return misuse{fmt.Errorf("%s is a sentinel: add ?%s=NAME to the URL, with one of %q", addr, masterNameOption, monitoredBy(ctx, n))}
	case n.mode != clusterMode && len(c.url.Hosts) > 1:
		return misuse{fmt.Errorf("%s is no node of a cluster: name one server, or the sentinels with ?%s=NAME", addr, masterNameOption)}
	case n.mode != clusterMode && slices.Contains(c.url.Hosts, addr):
		return c.useOnly(ctx, n)
	case n.mode != clusterMode:
		return fmt.Errorf("%s has left the cluster", addr)
	case c.options.DB != 0:
		return misuse{errors.New("a cluster has only database 0: take the database out of the URL")}
	}
	slots, addrs, err := readSlots(ctx, n)
	if err != nil {
		return err
	}
	c.url.Discovered.Store(&addrs)
	c.slots, c.masters = slots, slots.masters()
	return nil
}

func (c *conn) useOnly(ctx context.Context, n *node) error {
	if c.masters = []string{n.addr}; c.options.DB == 0 {
		return nil
	}
	return n.Select(ctx, c.options.DB).Err()
}

// node returns the connection to a server, which it makes on first use. The caller is inside do.
func (c *conn) node(ctx context.Context, addr string) (*node, error) {
	if n := c.nodes[addr]; n != nil {
		return n, nil
	}
	n, err := dial(ctx, addr, c.options, c.url.Hosts)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.life, n.close)
	c.nodes[addr] = n
	return n, nil
}

// eachMaster makes a call for all masters, side by side. The caller is inside do.
func (c *conn) eachMaster(ctx context.Context, call func(i int, n *node) error) error {
	for _, addr := range c.masters {
		if _, err := c.node(ctx, addr); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for i, addr := range c.masters {
		group.Go(func() error { return call(i, c.nodes[addr]) })
	}
	return group.Wait()
}

// do makes a call, and closes the connection if ctx ends meanwhile.
func (c *conn) do(ctx context.Context, call func() error) error {
	if err := c.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.busy.Release(1)
	defer context.AfterFunc(ctx, c.close)()
	err := goredis.ErrClosed
	if c.life.Err() == nil {
		err = call()
	}
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return classify(fmt.Errorf("%s: %w", c.url, err))
}

// write runs commands that each have one key, as their first argument. None overtakes one of its key that was refused.
func (c *conn) write(ctx context.Context, commands [][]any) error {
	if len(commands) == 0 {
		return nil
	}
	if c.claim != nil {
		if err := c.claim.Check(ctx); err != nil {
			return err
		}
	}
	return c.do(ctx, func() error {
		if c.slots != nil {
			return c.spread(ctx, commands)
		}
		return c.transact(ctx, c.nodes[c.masters[0]], commands)
	})
}

// transact runs commands on a server that has all keys, all or none. The caller is inside do.
func (c *conn) transact(ctx context.Context, session *node, commands [][]any) error {
	if c.fence != nil {
		if err := c.fence.watch(ctx, session); err != nil {
			return err
		}
	}
	results, err := session.TxPipelined(ctx, func(pipe goredis.Pipeliner) error {
		for _, command := range commands {
			pipe.Do(ctx, command...)
		}
		return nil
	})
	if errors.Is(err, goredis.TxFailedErr) {
		return errFenced
	}
	// EXECABORT only says that some command was refused. That one says why.
	for _, result := range results {
		if cause := result.Err(); cause != nil && !goredis.IsExecAbortError(cause) {
			return fmt.Errorf("%s %.200q: %w", result.Name(), result.Args()[1], cause)
		}
	}
	return err
}

// misuse is a URL that does not fit the servers that it names.
type misuse struct{ error }

// classify takes any error for retryable, but for misuse, a certificate that is not trusted and a refusal that waiting will not fix.
func classify(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if _, misused := errors.AsType[misuse](err); misused || untrusted {
		return err
	}
	refusal, is := errors.AsType[goredis.Error](err)
	if !is {
		return endpoint.Retryable(err)
	}
	code, reason, _ := strings.Cut(refusal.Error(), " ")
	if code == "EXECABORT" {
		_, reason, _ = strings.Cut(reason, "because of: ")
		code, _, _ = strings.Cut(reason, " ")
	}
	switch code {
	case "LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "NOREPLICAS", "MISCONF", "UNBLOCKED", "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN":
		return endpoint.Retryable(err)
	}
	// These have no code of their own. The last two are a script's.
	for _, passing := range []string{"max number of clients", "WAIT cannot be used with replica", "while the cluster is down", "hash slot not served"} {
		if strings.Contains(reason, passing) {
			return endpoint.Retryable(err)
		}
	}
	return err
}
