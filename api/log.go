package api

import (
	"errors"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"
)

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
