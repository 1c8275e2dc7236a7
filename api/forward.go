package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
)

const (
	// forwardedHeader holds the first caller's address. A request that has it
	// is never forwarded again.
	forwardedHeader = "Binraft-Forwarded-For"

	leaderPoll    = 20 * time.Millisecond
	dialTimeout   = 3 * time.Second // with the TLS handshake
	syncTimeout   = 2 * time.Second
	changeTimeout = time.Minute
	maxReplyBytes = 64 << 20
)

var errNoLeader = errors.New("no leader is elected: check that a majority of the members run and reach each other")

// unreachedError says that the leader never received a call.
type unreachedError struct{ cause error }

func (e unreachedError) Error() string { return e.cause.Error() }

// unrecordedError is the failure of a call that the leader's audit trail may lack.
type unrecordedError struct{ error }

func (e unrecordedError) Unwrap() error { return e.error }

// forwarder runs calls on the leader, which may be this member.
type forwarder struct {
	node   Node
	access Access
	// prefix is what the paths of the channel begin with.
	channel, prefix string
	leaderWait      time.Duration
	transport       *http.Transport
	logger          logrus.FieldLogger
}

func newForwarder(opts Options, node Node, channel string) *forwarder {
	f := &forwarder{node: node, access: opts.Access, channel: channel, leaderWait: cmp.Or(opts.LeaderWait, 5*time.Second), transport: newTransport(opts), logger: opts.Logger}
	if channel != types.DefaultChannel {
		f.prefix = "/channels/" + channel
	}
	return f
}

func newTransport(opts Options) *http.Transport {
	transport := opts.Dialer.Transport(dialTimeout)
	// A member that is already dead must fail at the dial, where a retry
	// is safe, and not in the middle of a request on an old connection.
	transport.DisableKeepAlives = true
	return transport
}

const noTimeoutKey = "no timeout"

// noTimeout lifts changeTimeout from a route.
func noTimeout(c *gin.Context) { c.Set(noTimeoutKey, true) }

// leaderCall is work for the leader, in two forms: a function, should this
// member be the leader, and a REST request, should it be another.
type leaderCall struct {
	run      func(context.Context) (any, error)
	method   string
	path     string
	body     any
	frequent bool
	// relay, if set, is given the leader's whole reply if that is a success.
	relay func(size int64, reply io.Reader) error
}

// sameRoute returns a call that is forwarded with the method and path of c.
func sameRoute(c *gin.Context, body any, run func(context.Context) (any, error)) leaderCall {
	return leaderCall{run: run, method: c.Request.Method, path: c.Request.URL.EscapedPath(), body: body, frequent: c.GetBool(frequentKey)}
}

// do makes a call at most once: it tries again only after an attempt that is known to have done nothing.
// If no leader answers a read, this member's own state does, as a status is needed most when the cluster is in trouble.
func (f *forwarder) do(c *gin.Context, call leaderCall) (any, error) {
	ctx := c.Request.Context()
	if !c.GetBool(noTimeoutKey) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, changeTimeout)
		defer cancel()
	}
	forwarded := memberHeader(c, forwardedHeader) != ""
	deadline := time.Now().Add(f.leaderWait)
	for {
		var data any
		var err error
		leaderURL, local := f.node.Leader()
		switch {
		case local:
			data, err = call.run(ctx)
		case forwarded:
			err = types.ErrNotLeader
		case leaderURL == "":
			err = unreachedError{errNoLeader}
		default:
			data, err = f.forward(ctx, c, leaderURL, call)
		}
		_, unreached := errors.AsType[unreachedError](err)
		expired := time.Now().After(deadline)
		switch {
		case !unreached && !errors.Is(err, types.ErrNotLeader):
			_, unrecorded := errors.AsType[unrecordedError](err)
			// A call on another path is only a part of this one, which then needs its own record.
			path, _ := url.PathUnescape(call.path)
			c.Set(passedOnKey, !local && !unrecorded && path == c.Request.URL.Path)
			return data, err
		case forwarded:
			return nil, types.Errorf(http.StatusMisdirectedRequest, "%v", types.ErrNotLeader)
		case isRead(call.method) && (unreached || expired):
			return call.run(ctx)
		case expired && unreached:
			return nil, types.Unavailable("nothing was changed: %v", err)
		case expired:
			return nil, types.Unavailable("nothing was changed: leadership is changing hands; try again")
		}
		select {
		case <-time.After(leaderPoll):
		case <-ctx.Done():
			return nil, types.Unavailable("nothing was changed: the call ended while it waited for a leader")
		}
	}
}

// forward sends a call to the leader and returns the data of its reply.
func (f *forwarder) forward(ctx context.Context, c *gin.Context, leaderURL string, call leaderCall) (any, error) {
	attempt, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go f.giveUpOnLeader(attempt, cancel, leaderURL, isRead(call.method))

	var connected atomic.Bool
	attempt = httptrace.WithClientTrace(attempt, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	status, reply, err := f.roundTrip(attempt, c, leaderURL, call)
	switch {
	case err != nil && (!connected.Load() || isRead(call.method)):
		return nil, unreachedError{fmt.Errorf("cannot reach the leader at %s: %w", leaderURL, err)}
	case err != nil:
		return nil, unrecordedError{types.BadGateway("the outcome is unknown: the leader at %s did not answer (%v); "+
			"check whether the change took effect before you send it again", leaderURL, err)}
	case status == http.StatusMisdirectedRequest:
		return nil, types.ErrNotLeader
	case status == http.StatusUnauthorized:
		return nil, unrecordedError{types.BadGateway("the leader at %s refused this member's token: give every member the same --token", leaderURL)}
	case status != http.StatusOK:
		return nil, &types.Error{Status: status, Message: reply.Message}
	}
	if !isRead(call.method) && !call.frequent {
		// The change is committed whether or not this member has seen it yet.
		syncCtx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		if err := f.node.Sync(syncCtx); err != nil {
			f.logger.WithError(err).Debug("answering before this member has applied the change")
		}
	}
	return reply.Data, nil
}

// giveUpOnLeader ends an attempt whose leader has been replaced, as a paused or
// cut-off leader never answers. A change gets time to finish first: a leader
// that hands over or removes itself answers after it has stepped down.
func (f *forwarder) giveUpOnLeader(ctx context.Context, cancel context.CancelCauseFunc, leaderURL string, isRead bool) {
	ticker := time.NewTicker(leaderPoll)
	defer ticker.Stop()
	started := time.Now()
	lastLed := started
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		current, _ := f.node.Leader()
		if current == leaderURL {
			lastLed = time.Now()
		}
		if isRead && (current != leaderURL || time.Since(started) > f.leaderWait) ||
			current != leaderURL && time.Since(lastLed) > f.leaderWait {
			cancel(errors.New("it is no longer the leader"))
			return
		}
	}
}

func (f *forwarder) roundTrip(ctx context.Context, c *gin.Context, leaderURL string, call leaderCall) (status int, reply types.Reply[json.RawMessage], err error) {
	var body bytes.Buffer
	if !isRead(call.method) {
		enc := json.NewEncoder(&body)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(call.body); err != nil {
			return 0, reply, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, call.method, leaderURL+f.prefix+call.path, &body)
	if err != nil {
		return 0, reply, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(forwardedHeader, origin(c))
	vouch(req, c, f.access)
	resp, err := f.transport.RoundTrip(req)
	if err != nil {
		return 0, reply, err
	}
	defer resp.Body.Close()
	if call.relay != nil && resp.StatusCode == http.StatusOK {
		return resp.StatusCode, reply, call.relay(resp.ContentLength, resp.Body)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxReplyBytes)).Decode(&reply); err != nil || reply.Message == "" {
		return 0, reply, fmt.Errorf("its reply (%s) is cut short or not binraft's", resp.Status)
	}
	return resp.StatusCode, reply, nil
}
