// Package router is a member's write port and read port: TCP relays to the source and its replicas.
package router

import (
	"context"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/group"
)

const (
	// PeerPath is the route on the peer port that ServePeer answers.
	PeerPath = "/router"
)

// Config is what a Router needs.
type Config struct {
	Group *group.Group
	// Route is asked only on the leader. Its channel closes when the route may have changed. It is cheap, and reads the latest applied settings.
	Route func() (Route, <-chan struct{})
	// Wait is how long a new connection waits for a server.
	Wait   time.Duration
	Logger *logrus.Entry
}

// Router is one member's relays and lease. While the member leads, it also grants the leases.
type Router struct{ config Config }

// New returns a router without ports.
func New(config Config) *Router { return &Router{config} }

// Run renews this member's lease until ctx ends.
func (r *Router) Run(ctx context.Context) {}

// Lead grants leases, and tells the members at once of a fence, a hold or a new source, until the term ends with ctx.
func (r *Router) Lead(ctx context.Context, term uint64) {}

// AwaitClosed returns once no member passes on a reply of a connection from before the latest fence: each has
// confirmed that, or its lease has run out. It needs the leader, whose settings must be Fenced. It is quick when repeated.
func (r *Router) AwaitClosed(ctx context.Context, term uint64) error { return nil }

// ServePeer answers another member.
func (r *Router) ServePeer(w http.ResponseWriter, request *http.Request) {}
