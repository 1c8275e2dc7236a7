package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
)

const replyTimeout = 30 * time.Second

// conn is one connection, which is never replaced. A Redis that restarts or
// fails over may have lost its last writes, so the job has to notice, and
// resume from the checkpoint that has survived.
type conn struct {
	url     endpoint.URL
	client  *goredis.Client
	session *goredis.Conn
	// busy is held during a call.
	busy *semaphore.Weighted
	// A writer has a fence, or else, if its account may not keep one, the claim to check.
	fence *fence
	claim endpoint.Claim
}

func connect(ctx context.Context, u endpoint.URL) (*conn, error) {
	options, err := goredis.ParseURL(u.Raw)
	if err != nil {
		if wrapped, is := errors.AsType[*url.Error](err); is {
			err = wrapped.Err // the rest is the URL with its password
		}
		return nil, fmt.Errorf("%s: %w", u, err)
	}
	options.MaxRetries, options.DialerRetries = -1, 1
	options.ReadTimeout, options.WriteTimeout = replyTimeout, replyTimeout
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	client := goredis.NewClient(options)
	c := &conn{url: u, client: client, session: client.Conn(), busy: semaphore.NewWeighted(1)}
	if err := c.do(ctx, func(session *goredis.Conn) error { return session.Ping(ctx).Err() }); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// do makes a call, and closes the connection if ctx ends meanwhile.
func (c *conn) do(ctx context.Context, call func(*goredis.Conn) error) error {
	if err := c.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.busy.Release(1)
	defer context.AfterFunc(ctx, c.close)()
	err := call(c.session)
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return classify(fmt.Errorf("%s: %w", c.url, err))
}

// atomically runs commands in one round trip, all or none, so that none overtakes one that was refused.
func (c *conn) atomically(ctx context.Context, commands [][]any) error {
	if len(commands) == 0 {
		return nil
	}
	if c.claim != nil {
		if err := c.claim.Check(ctx); err != nil {
			return err
		}
	}
	return c.do(ctx, func(session *goredis.Conn) error { return c.transact(ctx, session, commands) })
}

// transact is atomically for a caller that is inside do.
func (c *conn) transact(ctx context.Context, session *goredis.Conn, commands [][]any) error {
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

func (c *conn) close() { _ = c.client.Close() }

// classify takes any error for retryable, but for a certificate that is not trusted and a refusal that waiting will not fix.
func classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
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
	case "LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "NOREPLICAS", "MISCONF":
		return endpoint.Retryable(err)
	case "MOVED", "CROSSSLOT", "CLUSTERDOWN":
		return fmt.Errorf("%w: Redis Cluster is not supported, so name a single server", err)
	}
	if strings.HasPrefix(reason, "max number of clients") {
		return endpoint.Retryable(err)
	}
	return err
}
