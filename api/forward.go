package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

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

// errNoLeader means that no leader is known at present.
var errNoLeader = errors.New("no leader is elected: check that a majority of the members run and reach each other")

// unreachedError says that the leader never received a call.
type unreachedError struct{ cause error }

func (e unreachedError) Error() string { return e.cause.Error() }

// leaderCall is work for the leader, in two forms: a function, should this
// member be the leader, and a REST request, should it be another.
type leaderCall struct {
	run       func(context.Context) (any, error)
	method    string
	path      string
	body      any
	unbounded bool // no timeout
	frequent  bool
	// relay, if set, is given the leader's whole reply if that is a success.
	relay func(size int64, reply io.Reader) error
}

// sameRoute makes a leaderCall of the request in hand.
func sameRoute(c *gin.Context, body any, run func(context.Context) (any, error)) leaderCall {
	return leaderCall{run: run, method: c.Request.Method, path: c.Request.URL.EscapedPath(), body: body, frequent: c.GetBool(frequentKey)}
}

// change runs the request in hand on the leader.
func (h *handler) change(c *gin.Context, body any, run func(context.Context) (any, error)) (any, error) {
	return h.onLeader(c, sameRoute(c, body, run))
}

// read asks the leader, or this member's own state when no leader answers: a
// status is needed most when the cluster is in trouble.
func read[T any](h *handler, c *gin.Context, get func(context.Context) (T, error)) (any, error) {
	return h.onLeader(c, sameRoute(c, noBody{}, func(ctx context.Context) (any, error) { return get(ctx) }))
}

// onLeader makes a call at most once. It tries again only after an attempt
// that is known to have done nothing.
func (h *handler) onLeader(c *gin.Context, call leaderCall) (any, error) {
	ctx := c.Request.Context()
	if !call.unbounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, changeTimeout)
		defer cancel()
	}
	forwarded := c.GetHeader(forwardedHeader) != ""
	deadline := time.Now().Add(h.opts.LeaderWait)
	for {
		var data any
		var err error
		switch leaderURL, local := h.opts.Node.Leader(); {
		case local:
			data, err = call.run(ctx)
		case forwarded:
			err = types.ErrNotLeader
		case leaderURL == "":
			err = unreachedError{errNoLeader}
		default:
			data, err = h.forward(ctx, leaderURL, c.Request.RemoteAddr, call)
		}
		_, unreached := errors.AsType[unreachedError](err)
		expired := time.Now().After(deadline)
		switch {
		case !unreached && !errors.Is(err, types.ErrNotLeader):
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
func (h *handler) forward(ctx context.Context, leaderURL, caller string, call leaderCall) (any, error) {
	attempt, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go h.giveUpOnLeader(attempt, cancel, leaderURL, isRead(call.method))

	var connected atomic.Bool
	attempt = httptrace.WithClientTrace(attempt, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	status, reply, err := h.roundTrip(attempt, leaderURL, caller, call)
	switch {
	case err != nil && (!connected.Load() || isRead(call.method)):
		return nil, unreachedError{fmt.Errorf("cannot reach the leader at %s: %w", leaderURL, err)}
	case err != nil:
		return nil, types.BadGateway("the outcome is unknown: the leader at %s did not answer (%v); "+
			"check whether the change took effect before you send it again", leaderURL, err)
	case status == http.StatusMisdirectedRequest:
		return nil, types.ErrNotLeader
	case status == http.StatusUnauthorized:
		return nil, types.BadGateway("the leader at %s refused this member's token: give every member the same --token", leaderURL)
	case status != http.StatusOK:
		return nil, &types.Error{Status: status, Message: reply.Message}
	}
	if !isRead(call.method) && !call.frequent {
		// The change is committed whether or not this member has seen it yet.
		syncCtx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		if err := h.opts.Node.Sync(syncCtx); err != nil {
			h.opts.Logger.WithError(err).Debug("answering before this member has applied the change")
		}
	}
	return reply.Data, nil
}

// giveUpOnLeader ends an attempt whose leader has been replaced, as a paused or
// cut-off leader never answers. A change gets time to finish first: a leader
// that hands over or removes itself answers after it has stepped down.
func (h *handler) giveUpOnLeader(ctx context.Context, cancel context.CancelCauseFunc, leaderURL string, isRead bool) {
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
		current, _ := h.opts.Node.Leader()
		if current == leaderURL {
			lastLed = time.Now()
		}
		if isRead && (current != leaderURL || time.Since(started) > h.opts.LeaderWait) ||
			current != leaderURL && time.Since(lastLed) > h.opts.LeaderWait {
			cancel(errors.New("it is no longer the leader"))
			return
		}
	}
}

type leaderReply struct {
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

func (h *handler) roundTrip(ctx context.Context, leaderURL, caller string, call leaderCall) (int, leaderReply, error) {
	var reply leaderReply
	var body bytes.Buffer
	if !isRead(call.method) {
		enc := json.NewEncoder(&body)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(call.body); err != nil {
			return 0, reply, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, call.method, leaderURL+call.path, &body)
	if err != nil {
		return 0, reply, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(forwardedHeader, caller)
	if isReadOnly(ctx) {
		req.Header.Set(readOnlyHeader, "true")
	}
	if h.opts.Token != "" {
		req.Header.Set("Authorization", "Bearer "+h.opts.Token)
	}
	resp, err := h.transport.RoundTrip(req)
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
