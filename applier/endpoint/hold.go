package endpoint

import (
	"context"
	"errors"
	"fmt"

	"binraft/internal/mysql/gtid"
)

// Hold keeps the part of a change source's log that one job has yet to read from being purged.
type Hold interface {
	// Name is the hold's name for operators.
	Name() string
	// Owner returns nil if the hold does not exist, or the server cannot tell.
	Owner(ctx context.Context) (*HoldOwner, error)
	// Take creates the hold, or moves it, so that it keeps all after position. It fails with a *HoldOwnedError for another job's.
	Take(ctx context.Context, owner HoldOwner, position gtid.Set) error
	// Move is Take that creates nothing, and fails with ErrHoldGone instead.
	Move(ctx context.Context, owner HoldOwner, position gtid.Set) error
	// Release removes the hold, if it exists.
	Release(ctx context.Context, owner HoldOwner) error
}

// HoldOwner is the job that a hold belongs to. The zero value is nobody: such a hold
// is an operator's, or was made before cluster version 2, and the first job to move it gets it.
type HoldOwner struct {
	// ID is kept in the job's checkpoint.
	ID string
	// Checkpoint says where that is. It tells the job that has lost its checkpoint from another of the same name.
	Checkpoint string
}

// ErrHoldGone tells of a hold that was removed since its job took it.
var ErrHoldGone = errors.New("the job's hold was removed")

// HoldOwnedError tells of a hold that another job has.
type HoldOwnedError struct {
	Name  string
	Owner HoldOwner
}

func (e *HoldOwnedError) Error() string {
	if e.Owner.Checkpoint == "" {
		return fmt.Sprintf("the cluster already has a hold named %q", e.Name)
	}
	return fmt.Sprintf("the cluster already has a hold named %q, of a job with its checkpoint in %s", e.Name, e.Owner.Checkpoint)
}
