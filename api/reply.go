package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"
	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"binraft/api/types"
)

const (
	jsonContentType = "application/json; charset=utf-8"
	// successPrefix is a types.Reply up to its data, for the routes that stream that.
	successPrefix = `{"message":"` + types.Success + `","data":`
)

// succeed writes a nil slice as [], so that a script can loop over any list without a check for null.
func succeed(c *gin.Context, data any) error {
	if isReadOnly(c.Request.Context()) {
		data = withhold(data)
	}
	reply, err := jsonv2.Marshal(types.Reply[any]{Message: types.Success, Data: data}, jsonv1.DefaultOptionsV1(), jsonv2.FormatNilSliceAsNull(false))
	if err == nil {
		c.Data(http.StatusOK, jsonContentType, reply)
	}
	return err
}

func fail(c *gin.Context, err error) {
	status := types.StatusOf(err)
	switch {
	case status != 0:
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	case errors.Is(err, context.Canceled), errors.Is(err, types.ErrNotLeader):
		status = http.StatusServiceUnavailable
	default:
		status = http.StatusInternalServerError
	}
	c.Errors = append(c.Errors, &gin.Error{Err: err})
	c.AbortWithStatusJSON(status, types.Reply[any]{Message: err.Error()})
}

// quote shows a caller's text at a bounded length.
func quote(text string) string { return fmt.Sprintf("%.80q", text) }
