package types

import (
	"errors"
	"fmt"
	"net/http"
)

// ErrNotLeader says that a call needs the leader and that nothing was done, so
// it is safe to send again. A change that was proposed before leadership was
// lost must be reported with another error.
var ErrNotLeader = errors.New("this member is not the leader")

// Error is a refusal or failure with the HTTP status that fits it. Backends
// return it, bare or wrapped, and so does the client for every reply but a success.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error with the given HTTP status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Invalid reports a request that is wrong in itself (400).
func Invalid(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// NotFound reports that what a request names does not exist (404).
func NotFound(format string, args ...any) error {
	return Errorf(http.StatusNotFound, format, args...)
}

// Conflict reports a request that the present state forbids (409).
func Conflict(format string, args ...any) error {
	return Errorf(http.StatusConflict, format, args...)
}

// BadGateway reports a failure of another server, such as the source (502).
func BadGateway(format string, args ...any) error {
	return Errorf(http.StatusBadGateway, format, args...)
}

// Unavailable reports that the cluster cannot answer now (503).
func Unavailable(format string, args ...any) error {
	return Errorf(http.StatusServiceUnavailable, format, args...)
}

// StatusOf returns the HTTP status that err carries, or 0 if it has none.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}
