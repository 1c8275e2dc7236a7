package storage

import (
	"errors"
	"fmt"
	"syscall"
)

// ErrClosed is returned by a Log, and by its cursors, after Close.
var ErrClosed = errors.New("the log is closed")

// ErrLocked is returned, wrapped, when another process holds the data directory.
var ErrLocked = errors.New("in use by another process: stop that one first, or check the data directory's path")

// DamageError reports data that had been synced and can no longer be read.
type DamageError struct {
	File   string
	Offset int64
	Reason string

	segment uint64 // the first entry of the segment, which a rename leaves alone; 0 for another file
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.File, e.Offset, e.Reason)
}

// fatalError is a failure after which the disk's state is unknown. A failed fsync is one
// whatever its cause: the kernel may have dropped the pages, and a second try would succeed.
type fatalError struct{ cause error }

func (e *fatalError) Error() string {
	return fmt.Sprintf("the log takes no more writes; check the disk and restart: %v", e.cause)
}

func (e *fatalError) Unwrap() error { return e.cause }

func fatal(err error) error {
	if err == nil || isFatal(err) {
		return err
	}
	return &fatalError{err}
}

func isFatal(err error) bool {
	_, ok := errors.AsType[*fatalError](err)
	return ok
}

// IsNoSpace reports whether err is a full disk or quota after which the very same call may be repeated.
func IsNoSpace(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !isFatal(err)
}

func versionError(path string, version uint32) error {
	return fmt.Errorf("%s has format version %d, and this build reads version %d: run the release that wrote it",
		path, version, formatVersion)
}
