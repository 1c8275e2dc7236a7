package api

import (
	"errors"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
)

func recoverPanics(logger logrus.FieldLogger) gin.HandlerFunc {
	return func(c *gin.Context) {
		defer func() {
			if cause := recover(); cause != nil {
				logger.WithField("stack", string(debug.Stack())).Errorf("panic in %s: %v", c.FullPath(), cause)
				fail(c, errors.New("internal error: see this member's log"))
			}
		}()
		c.Next()
	}
}

const (
	frequentKey  = "frequent"
	alwaysLogKey = "always log"
)

// frequent marks a change that programs make all the time, such as an ack. Its success is logged only
// at debug level. A follower answers without Node.Sync, which costs a Raft entry: only the leader shows the effect.
func frequent(c *gin.Context) { c.Set(frequentKey, true) }

// logUnlessRoutine logs a frequent change like any other, unless a member sent it for a job.
func logUnlessRoutine(c *gin.Context) { c.Set(alwaysLogKey, c.GetHeader(types.RoutineHeader) == "") }

// logRequests records who changed what. It logs no body and no query.
func logRequests(logger logrus.FieldLogger) gin.HandlerFunc {
	return func(c *gin.Context) {
		start := time.Now()
		c.Next()
		logRequest(logger, c, start)
	}
}

func logRequest(logger logrus.FieldLogger, c *gin.Context, start time.Time) {
	const maxLoggedBytes = 200
	clip := func(text string) string { return text[:min(len(text), maxLoggedBytes)] }
	entry := logger.WithFields(logrus.Fields{
		"method": clip(c.Request.Method),
		"route":  clip(c.Request.URL.Path),
		"caller": c.Request.RemoteAddr,
		"status": c.Writer.Status(),
		"took":   time.Since(start).Round(time.Millisecond).String(),
	})
	// Only a caller with the full token can be a member that forwards, so the header of others is ignored.
	if origin := c.GetHeader(forwardedHeader); origin != "" && c.GetBool(fullTokenKey) {
		entry = entry.WithField("forwarded_for", clip(origin))
	}
	if last := c.Errors.Last(); last != nil {
		entry = entry.WithError(last.Err)
	}
	routine := c.GetBool(frequentKey) && !c.GetBool(alwaysLogKey) && c.Writer.Status() == http.StatusOK
	if isRead(c.Request.Method) || c.Writer.Status() == http.StatusMisdirectedRequest || routine {
		entry.Debug("REST call")
	} else {
		entry.Info("REST change")
	}
}
