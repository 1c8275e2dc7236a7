package api

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

const (
	// readOnlyHeader limits a call with the full token to the rights of the read token. A member sends it
	// when it forwards for a read-only caller, so the leader needs no read token of its own.
	readOnlyHeader = "Binraft-Read-Only"
	withheldError  = "an error that may quote a row; the full token shows it"
)

// readOnlyKey marks the context of a call that has only the right to read.
type readOnlyKey struct{}

func isReadOnly(ctx context.Context) bool { return ctx.Value(readOnlyKey{}) != nil }

// limitToReading refuses a change, and marks a read.
func limitToReading(c *gin.Context) {
	c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), readOnlyKey{}, true))
	if !isRead(c.Request.Method) {
		refuseReadOnly(c)
	}
}

// refuseReadOnly guards a read that reveals rows or the member's memory.
func refuseReadOnly(c *gin.Context) {
	if isReadOnly(c.Request.Context()) {
		fail(c, types.Errorf(http.StatusForbidden, "the read-only token does not allow this: use the cluster's --token"))
	}
}

// withhold returns a reply's data without what may quote rows: a job's error, and a subscription's error and rules.
func withhold(data any) any {
	switch data := data.(type) {
	case types.Job:
		data.LastError = withholdError(data.LastError)
		return data
	case types.Subscription:
		data.Rules, data.LastError = nil, withholdError(data.LastError)
		return data
	case []types.Job:
		return withholdEach(data)
	case []types.Subscription:
		return withholdEach(data)
	}
	return data
}

func withholdEach[T any](list []T) []T {
	shown := make([]T, len(list))
	for i, item := range list {
		shown[i] = withhold(item).(T)
	}
	return shown
}

func withholdError(text string) string {
	if text == "" {
		return ""
	}
	return withheldError
}
