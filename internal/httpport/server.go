// Package httpport serves a member's HTTP ports: TLS and plain text on one listener, with
// deadlines and a limit on connections, so that no client can use up the member's descriptors.
package httpport

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	maxHeaderBytes = 64 << 10
	shutdownGrace  = 2 * time.Second
	// minBodyRate, in bytes a second, gives a large body more time than Timeouts.Body.
	minBodyRate = 64 << 10
	// refusedBodyTimeout lets a client without the token finish sending, so that it sees the refusal and no reset.
	refusedBodyTimeout = time.Second
)

// Timeouts bound each wait for a client. None bounds a handler, so long polls and streams go on.
type Timeouts struct {
	Header time.Duration // with the TLS handshake
	Body   time.Duration
	Write  time.Duration // for each 64 KiB of a reply
	Idle   time.Duration // between requests
}

// Config describes one port.
type Config struct {
	// TLS is for clients that begin with a handshake, and nil on a port that has none.
	// Handlers tell the two kinds of client apart by Request.TLS.
	TLS     *tls.Config
	OnlyTLS bool
	// MaxConnections is the limit at which a new connection replaces one that is not being served.
	MaxConnections int
	// Trusted reports whether a request has the token. Its connection is never closed to make room.
	Trusted  func(*http.Request) bool
	Timeouts Timeouts // zero for the defaults
	Logger   logrus.FieldLogger
}

type connKey struct{}

func connOf(r *http.Request) *conn { return r.Context().Value(connKey{}).(*conn) }

// Drop closes the connection of a request that Serve gave to its handler, even one that the handler has taken over.
func Drop(r *http.Request) { _ = connOf(r).Close() }

// Serve serves the listener, and returns the function that stops that.
func Serve(listener net.Listener, handler http.Handler, config Config) (stop func()) {
	config.Timeouts = cmp.Or(config.Timeouts, Timeouts{Header: 10 * time.Second, Body: 30 * time.Second, Write: time.Minute, Idle: time.Minute})
	server := &http.Server{
		Handler: port{config, handler}, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0),
		// ReadTimeout also covers what net/http answers without a handler. It ends once the request has been read.
		ReadHeaderTimeout: config.Timeouts.Header, ReadTimeout: config.Timeouts.Body, IdleTimeout: config.Timeouts.Idle,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	go func() {
		_ = server.Serve(&limitListener{Listener: listener, config: config, conns: map[*conn]connState{}})
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}

// port prepares each request for the handler.
type port struct {
	config  Config
	handler http.Handler
}

func (p port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := connOf(r)
	r = r.WithContext(r.Context()) // a copy, as net/http goes on using its own
	r.TLS = c.tlsState()
	refused := r.TLS == nil && p.config.OnlyTLS
	trusted := !refused && p.config.Trusted(r)
	switch hasBody := r.ContentLength != 0; {
	case trusted && hasBody:
		_ = c.SetReadDeadline(time.Now().Add(p.config.Timeouts.Body + time.Duration(min(r.ContentLength/minBodyRate, 3600))*time.Second))
		// Where there is no token every request is trusted, so it counts as being served only once its body has arrived.
		r.Body = &watchedBody{ReadCloser: r.Body, ended: func() { c.setServing(true) }}
	case trusted:
		c.setServing(true)
	case hasBody:
		_ = c.SetReadDeadline(time.Now().Add(refusedBodyTimeout))
		w.Header().Set("Connection", "close")
	}
	if trusted {
		defer c.setServing(false)
	}
	if refused {
		http.Error(w, "this port takes only TLS: write https in the URL", http.StatusBadRequest)
		return
	}
	p.handler.ServeHTTP(w, r)
}

type watchedBody struct {
	io.ReadCloser
	ended func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.ended()
	}
	return n, err
}
