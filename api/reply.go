package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

type envelope struct {
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func succeed(c *gin.Context, data any) {
	if isReadOnly(c.Request.Context()) {
		data = withhold(data)
	}
	c.JSON(http.StatusOK, envelope{Message: types.Success, Data: withoutNilLists(reflect.ValueOf(data)).Interface()})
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
	c.AbortWithStatusJSON(status, envelope{Message: err.Error()})
}

// withoutNilLists copies v with its nil slices made empty, so that a script can
// loop over any list in a reply without a check for null.
func withoutNilLists(v reflect.Value) reflect.Value {
	switch {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		list := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			list.Index(i).Set(withoutNilLists(v.Index(i)))
		}
		return list
	case v.Kind() == reflect.Struct:
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		for i := range v.NumField() {
			if field := copied.Field(i); field.CanSet() {
				field.Set(withoutNilLists(field))
			}
		}
		return copied
	}
	return v
}

// quote shows a caller's text at a bounded length.
func quote(text string) string { return fmt.Sprintf("%.80q", text) }
