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

// trustedKey marks a call with the full token, as every call of another member is.
const trustedKey = "trusted"

func (h *handler) requireToken(c *gin.Context) {
	switch {
	case h.opts.Token == "" || Bears(c.Request, h.opts.Token):
		c.Set(trustedKey, true)
		if c.GetHeader(readOnlyHeader) != "" {
			limitToReading(c)
		}
	case h.opts.ReadToken != "" && Bears(c.Request, h.opts.ReadToken):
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

// refuseForeign keeps web pages away from a member that has no token. A page
// can reach loopback by its own name (Host) or by a cross-site request (Origin).
func (h *handler) refuseForeign(c *gin.Context) {
	if h.opts.Token != "" {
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
