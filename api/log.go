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
func logUnlessRoutine(c *gin.Context) {
	c.Set(alwaysLogKey, c.GetHeader(types.RoutineHeader) == "" || types.CallerOf(c.Request.Context()).Name != types.RootCaller)
}

func isRoutine(c *gin.Context) bool {
	return c.GetBool(frequentKey) && !c.GetBool(alwaysLogKey) && c.Writer.Status() == http.StatusOK
}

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
	if from := origin(c); from != c.Request.RemoteAddr {
		entry = entry.WithField("forwarded_for", clip(from))
	}
	if last := c.Errors.Last(); last != nil {
		entry = entry.WithError(last.Err)
	}
	// The audit trail has those that were refused for their token, in summary once they are many.
	if status := c.Writer.Status(); isRead(c.Request.Method) || status == http.StatusMisdirectedRequest || status == http.StatusUnauthorized || isRoutine(c) {
		entry.Debug("REST call")
	} else {
		entry.Info("REST change")
	}
}
