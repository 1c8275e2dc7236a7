package endpoint

import (
	"errors"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// ErrTakenOver ends a runner whose job has another.
var ErrTakenOver = errors.New("another runner has taken this job over, or it was reset; if neither is so, start over with `binraft job reset`")

// Refusal is an error about one change, which is not on the target.
type Refusal struct {
	Source int
	GTID   gtid.GTID
	Index  int
	Cause  error
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// SchemaMismatch is an error about a change whose table, or one of whose columns, the target does not have as the source had it.
type SchemaMismatch struct {
	Table model.Name
	Cause error
}

func (m *SchemaMismatch) Error() string { return m.Cause.Error() }
func (m *SchemaMismatch) Unwrap() error { return m.Cause }

type retryable struct{ error }

func (p retryable) Unwrap() error { return p.error }

// Retryable marks an error that may go away by itself, such as a lost connection. The job then
// waits and resumes from its checkpoint. Any other error stops it. Retryable(nil) is nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryable{err}
}

// IsRetryable tells whether Retryable marked the error, or one that it wraps.
func IsRetryable(err error) bool {
	_, is := errors.AsType[retryable](err)
	return is
}
