package api

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// relayedHeader holds the first caller's address, in a call that a member without the channel has passed on. It is never passed on again.
const relayedHeader = "Binraft-Relayed-For"

// dispatcher serves the routes under /channels/NAME: from that channel on this member, or through a member that has it.
type dispatcher struct {
	opts      Options
	transport *http.Transport
}

func newDispatcher(opts Options) *dispatcher { return &dispatcher{opts, newTransport(opts)} }

func (d *dispatcher) serve(c *gin.Context) {
	// The router has taken an escaped slash for the end of the name, and so "a%2Fb" for the channel a.
	_, rest, _ := strings.Cut(c.Request.URL.EscapedPath()[1:], "/")
	name, rest, _ := strings.Cut(rest, "/")
	name, _ = url.PathUnescape(name) // it came from a valid URL
	d.serveAs(c, name, "/"+rest)
}

// serveAs answers c as a call on a channel. path is escaped.
func (d *dispatcher) serveAs(c *gin.Context, name, path string) {
	request := c.Request.Clone(c.Request.Context())
	request.URL.Path, _ = url.PathUnescape(path) // it came from a valid URL
	request.URL.RawPath = path
	backends, elsewhere, err := d.opts.Channels.Find(name)
	if malformed := types.CheckChannelName(name); malformed != nil {
		name, backends, err = "", nil, types.Invalid("the channel's name: %v", malformed)
	}
	if c.Set(passedOnKey, true); backends != nil {
		backends.routing.Do(func() { backends.routes = newChannelEngine(d.opts, backends, name) })
		backends.serve(c.Writer, request)
		return
	}
	relay := streamed(func(c *gin.Context) error {
		if err != nil {
			return err
		}
		return d.relay(c, name, elsewhere)
	})
	engine, guard := newEngine(), newPrefixedGuard(d.opts, name)
	if isProbe(request) {
		engine.NoRoute(recoverPanics(d.opts.Logger), relay)
	} else {
		engine.NoRoute(append(guard.before(d.opts.Logger), guard.identify, guard.confine, relay)...)
	}
	engine.ServeHTTP(c.Writer, request)
}

// serve ends a call when the channel stops here, as in a move. One that waits for the channel's state to change would wait for ever.
func (b *Backends) serve(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-b.Stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	b.routes.ServeHTTP(w, r.WithContext(ctx))
}

// isProbe tells a load balancer's call, which has no token.
func isProbe(r *http.Request) bool {
	parts := strings.Split(r.URL.Path, "/")
	return (isRead(r.Method) || r.Method == http.MethodOptions) &&
		(r.URL.Path == "/readyz" || len(parts) == 4 && parts[1] == "instances" && (parts[3] == "writable" || parts[3] == "readable"))
}

// relay passes a call on at most once: it tries another member only after one that is known to have done nothing.
func (d *dispatcher) relay(c *gin.Context, name string, members []string) error {
	switch path := c.Request.URL.Path; {
	// A probe is relayed without a token, so only its header can end a loop.
	case memberHeader(c, relayedHeader) != "", memberHeader(c, forwardedHeader) != "", isProbe(c.Request) && c.GetHeader(relayedHeader) != "":
		return types.Errorf(http.StatusMisdirectedRequest, "this member does not serve the channel %s", name)
	case path == "/router" || path == "/binlog/server/start" || path == "/binlog/server/stop":
		return types.Conflict("this route concerns the ports of the member that is called, which does not have the channel %s: call one that does, as `binraft channel list` shows", name)
	}
	body, err := readBytes(c)
	if err != nil {
		return err
	}
	for _, member := range members {
		var connected atomic.Bool
		ctx := httptrace.WithClientTrace(c.Request.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
		request, err := http.NewRequestWithContext(ctx, c.Request.Method, member+"/channels/"+name+c.Request.URL.RequestURI(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		if request.Header.Set(relayedHeader, origin(c)); !isProbe(c.Request) {
			vouch(request, c, d.opts.Access)
		}
		reply, err := d.transport.RoundTrip(request)
		if err != nil && connected.Load() && !isRead(request.Method) {
			return types.BadGateway("the outcome is unknown: the member at %s did not answer (%v); check whether the change took effect before you send it again", member, err)
		} else if err == nil && reply.StatusCode != http.StatusMisdirectedRequest {
			return passReply(c, reply)
		} else if err == nil {
			_ = reply.Body.Close()
		}
	}
	return types.Unavailable("nothing was changed: no member that has the channel %s answers; `binraft channel list` shows them", name)
}

// passReply leaves a reply that breaks off short of its Content-Length, or unfinished.
func passReply(c *gin.Context, reply *http.Response) error {
	c.Set(passedOnKey, true)
	maps.Copy(c.Writer.Header(), reply.Header)
	c.Status(reply.StatusCode)
	c.Writer.WriteHeaderNow()
	if _, err := io.Copy(c.Writer, reply.Body); err != nil {
		c.Errors = append(c.Errors, &gin.Error{Err: err})
	}
	_ = reply.Body.Close()
	return nil
}
