package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/internal/admin"
)

// trustedKey marks a call with the full token, as every call of another member is.
const trustedKey = "trusted"

func (h *handler) requireToken(c *gin.Context) {
	switch {
	case h.opts.Token == "" || bears(c, h.opts.Token):
		c.Set(trustedKey, true)
		if c.GetHeader(readOnlyHeader) != "" {
			limitToReading(c)
		}
	case h.opts.ReadToken != "" && bears(c, h.opts.ReadToken):
		limitToReading(c)
	default:
		c.Header("WWW-Authenticate", "Bearer")
		fail(c, admin.Errorf(http.StatusUnauthorized,
			"the token is missing or wrong: send the header \"Authorization: Bearer TOKEN\", or pass --token"))
	}
}

func bears(c *gin.Context, secret string) bool {
	scheme, token, _ := strings.Cut(c.GetHeader("Authorization"), " ")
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
	if !admin.IsLoopback(c.Request.Host) {
		fail(c, admin.Errorf(http.StatusForbidden,
			"the Host header is not localhost or a loopback address: start the member with --token to allow others"))
		return
	}
	if origin := c.GetHeader("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, c.Request.Host) {
			fail(c, admin.Errorf(http.StatusForbidden,
				"the Origin header names another site: start the member with --token to allow others"))
		}
	}
}

func (h *handler) recoverPanic(c *gin.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			h.opts.Logger.WithField("stack", string(debug.Stack())).Errorf("panic in %s: %v", c.FullPath(), cause)
			fail(c, errors.New("internal error: see this member's log"))
		}
	}()
	c.Next()
}

const (
	frequentKey = "frequent"
	// notableKey has a call of a frequent route logged all the same.
	notableKey = "notable"
)

// frequent marks a change that programs make all the time, and whose effect only the leader shows.
// Its success is worth neither a line in the log nor the Raft entry with which a follower catches up.
func frequent(c *gin.Context) { c.Set(frequentKey, true) }

// logRequest records who changed what. It logs no body and no query.
func (h *handler) logRequest(c *gin.Context) {
	start := time.Now()
	c.Next()
	const maxLoggedBytes = 200
	clip := func(text string) string { return text[:min(len(text), maxLoggedBytes)] }
	entry := h.opts.Logger.WithFields(logrus.Fields{
		"method": clip(c.Request.Method),
		"route":  clip(c.Request.URL.Path),
		"caller": c.Request.RemoteAddr,
		"status": c.Writer.Status(),
		"took":   time.Since(start).Round(time.Millisecond).String(),
	})
	// Only a caller who could be a member may name another.
	if origin := c.GetHeader(forwardedHeader); origin != "" && c.GetBool(trustedKey) {
		entry = entry.WithField("forwarded_for", clip(origin))
	}
	if last := c.Errors.Last(); last != nil {
		entry = entry.WithError(last.Err)
	}
	routine := c.GetBool(frequentKey) && !c.GetBool(notableKey) && c.Writer.Status() == http.StatusOK
	if isRead(c.Request.Method) || c.Writer.Status() == http.StatusMisdirectedRequest || routine {
		entry.Debug("REST call")
	} else {
		entry.Info("REST change")
	}
}
