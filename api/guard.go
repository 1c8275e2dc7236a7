package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

// fullTokenKey marks a call that has the full token, as all calls from other members do.
const fullTokenKey = "full token"

// guard decides who may call. Its fields are those of Options.
type guard struct {
	token, readToken string
	requireTLS       bool
	upgrading        func() bool
}

func newGuard(opts Options) guard {
	return guard{opts.Token, opts.ReadToken, opts.RequireTLS, opts.Upgrading}
}

func (g guard) requireToken(c *gin.Context) {
	switch {
	case g.token == "" || Bears(c.Request, g.token):
		c.Set(fullTokenKey, true)
		if c.GetHeader(readOnlyHeader) != "" {
			limitToReading(c)
		}
	case g.readToken != "" && Bears(c.Request, g.readToken):
		limitToReading(c)
	default:
		c.Header("WWW-Authenticate", "Bearer")
		fail(c, types.Errorf(http.StatusUnauthorized,
			"the token is missing or wrong: send the header \"Authorization: Bearer TOKEN\", or pass --token"))
	}
}

// Bears tells whether a request has the secret as its bearer token.
func Bears(r *http.Request, secret string) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing hashes hides the token's length too.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// refuseOtherSites keeps web pages away from a member that has no token. A page
// can reach loopback by its own name (Host) or by a cross-site request (Origin).
func (g guard) refuseOtherSites(c *gin.Context) {
	if g.token != "" {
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
	case g.upgrading() && Bears(r, g.token) && (r.Header.Get(forwardedHeader) != "" || r.Header.Get(types.RoutineHeader) != ""):
		// A member that is not upgraded yet has no TLS, and forwards calls in plain text.
	default:
		fail(c, types.Errorf(http.StatusForbidden, "plain HTTP is served only on loopback: write https, and trust the certificate "+
			"that `binraft authority` prints; upgrade an older binraft; or start the member with --allow-plain-http"))
	}
}
