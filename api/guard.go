package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/clock"
)

const (
	// fullTokenKey marks a call that has the root token, as all calls from other members do.
	fullTokenKey = "full token"
	// callerHeader names the token of the caller for whom a member makes a call.
	callerHeader = "Binraft-Caller"
)

// guard decides who may call the routes of one channel.
type guard struct {
	access     Access
	audit      Audit
	channel    string
	requireTLS bool
	upgrading  func() bool
	// prefixed tells the routes under /channels/NAME from those that name no channel.
	prefixed bool
}

func newGuard(opts Options, channel string) guard {
	return guard{access: opts.Access, audit: opts.Audit, channel: channel, requireTLS: opts.RequireTLS, upgrading: opts.Upgrading}
}

// newPrefixedGuard returns the guard of the routes under /channels/NAME.
func newPrefixedGuard(opts Options, channel string) guard {
	g := newGuard(opts, channel)
	g.prefixed = true
	return g
}

// before is what every call passes that is not a load balancer's.
func (g guard) before(logger logrus.FieldLogger) []gin.HandlerFunc {
	if g.channel != types.DefaultChannel && g.channel != "" {
		logger = logger.WithField("channel", g.channel)
	}
	return []gin.HandlerFunc{logRequests(logger), g.auditCall, recoverPanics(logger), g.refusePlain, g.refuseOtherSites}
}

// identify refuses a call without a valid token, and puts its caller into its context.
func (g guard) identify(c *gin.Context) {
	secret := Bearer(c.Request)
	caller, err := g.access.Identify(secret)
	if caller.Name == types.RootCaller {
		if c.Set(fullTokenKey, true); c.GetHeader(callerHeader) != "" {
			caller, err = g.access.Vouched(c.Request.Context(), c.GetHeader(callerHeader))
		} else if c.GetHeader(readOnlyHeader) != "" {
			caller = types.Caller{Name: types.ReadCaller, Role: types.RoleViewer}
		}
	}
	c.Request = c.Request.WithContext(types.WithCaller(c.Request.Context(), caller))
	if err == nil {
		return
	}
	// A browser first asks without a token, which is no guess.
	if secret != "" {
		_ = clock.Sleep(c.Request.Context(), g.refuse(c, err))
	}
	c.Header("WWW-Authenticate", "Bearer")
	fail(c, err)
}

// memberHeader returns a header that members send each other. Without the root token it means nothing.
func memberHeader(c *gin.Context, name string) string {
	if !c.GetBool(fullTokenKey) {
		return ""
	}
	return c.GetHeader(name)
}

// vouch makes a request to another member one of the caller of c.
func vouch(req *http.Request, c *gin.Context, access Access) {
	if token := access.RootToken(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	switch caller := types.CallerOf(c.Request.Context()); caller.Name {
	case types.RootCaller:
		// Otherwise each move of a job's hold would go into the leader's audit trail.
		if routine := c.GetHeader(types.RoutineHeader); routine != "" {
			req.Header.Set(types.RoutineHeader, routine)
		}
	case types.ReadCaller:
		req.Header.Set(readOnlyHeader, "true")
	default:
		req.Header.Set(callerHeader, caller.Voucher())
	}
}

// Bearer returns a request's token, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// refuseOtherSites keeps web pages away from a member that has no token. A page
// can reach loopback by its own name (Host) or by a cross-site request (Origin).
func (g guard) refuseOtherSites(c *gin.Context) {
	if g.access.RootToken() != "" {
		return
	}
	if !address.IsLoopback(c.Request.Host) {
		fail(c, types.Errorf(http.StatusForbidden,
			"the Host header is not localhost or a loopback address: start the member with --token to allow others"))
		return
	}
	if origin := c.GetHeader("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, c.Request.Host) {
			fail(c, types.Errorf(http.StatusForbidden,
				"the Origin header names another site: start the member with --token to allow others"))
		}
	}
}

// refusePlain turns away plain HTTP from the network, so that no client gets used to sending the token in clear.
func (g guard) refusePlain(c *gin.Context) {
	switch r := c.Request; {
	case !g.requireTLS || r.TLS != nil || address.IsLoopback(r.RemoteAddr):
	case r.URL.Path == "/healthz" || r.URL.Path == "/readyz": // they take no token
	case g.upgrading() && g.isRoot(r) && (r.Header.Get(forwardedHeader) != "" || r.Header.Get(types.RoutineHeader) != ""):
		// A member that is not upgraded yet has no TLS, and forwards calls in plain text.
	default:
		fail(c, types.Errorf(http.StatusForbidden, "plain HTTP is served only on loopback: write https, and trust the certificate "+
			"that `binraft authority` prints; upgrade an older binraft; or start the member with --allow-plain-http"))
	}
}

func (g guard) isRoot(r *http.Request) bool {
	caller, _ := g.access.Identify(Bearer(r))
	return caller.Name == types.RootCaller
}
