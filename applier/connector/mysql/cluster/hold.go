package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// HoldName names the hold of a job on its source of that place. No job's name has a #.
func HoldName(job string, source int) string {
	if source == 0 {
		return job
	}
	return fmt.Sprintf("%s#%d", job, source)
}

// Owner is the job that a hold belongs to. The zero value is nobody: such a hold
// is an operator's, or was made before cluster version 2, and the first job to move it gets it.
type Owner struct {
	// ID is kept in the job's checkpoint.
	ID string
	// Checkpoint says where that is. It tells the job that has lost its checkpoint from another of the same name.
	Checkpoint string
}

// ErrHoldGone tells of a hold that was removed since its job took it.
var ErrHoldGone = errors.New("the job's hold was removed")

// OwnedError tells of a hold that another job has.
type OwnedError struct {
	Name  string
	Owner Owner
}

func (e *OwnedError) Error() string {
	if e.Owner.Checkpoint == "" {
		return fmt.Sprintf("the cluster already has a hold named %q", e.Name)
	}
	return fmt.Sprintf("the cluster already has a hold named %q, of a job with its checkpoint in %s", e.Name, e.Owner.Checkpoint)
}

// Hold has the cluster keep all that comes after position, until Release. The name is as
// admin.CheckHoldName wants it. Repeating a position is cheap. A plain server holds nothing.
func (o Owner) Hold(ctx context.Context, members []client.Endpoint, name string, position gtid.Set) error {
	return o.set(ctx, members, "hold", name, position)
}

// Move is Hold that creates nothing, so a runner that has yet to learn of a reset cannot bring its hold back.
func (o Owner) Move(ctx context.Context, members []client.Endpoint, name string, position gtid.Set) error {
	return o.set(ctx, members, "move_hold", name, position)
}

func (o Owner) set(ctx context.Context, members []client.Endpoint, procedure, name string, position gtid.Set) error {
	return askMember(ctx, members, func(conn *client.Conn) error {
		_, err := call(conn, procedure, name, position.String(), o.ID, o.Checkpoint)
		if knowsNoOwners(err) {
			_, err = call(conn, "hold", name, position.String())
			return err
		} else if client.ErrorCode(err) != mysql.ER_WRONG_ARGUMENTS {
			return err
		}
		switch owner, failure := ownerOf(conn, name); {
		case failure != nil:
			return failure
		case owner == nil && procedure == "move_hold":
			return ErrHoldGone
		case owner != nil && owner.ID != "" && owner.ID != o.ID:
			return &OwnedError{name, *owner}
		}
		return err
	})
}

// Release removes a hold, if there is one. It is refused for another job's.
func (o Owner) Release(ctx context.Context, members []client.Endpoint, name string) error {
	return askMember(ctx, members, func(conn *client.Conn) error {
		_, err := call(conn, "release", name, o.ID)
		if knowsNoOwners(err) {
			_, err = call(conn, "release", name)
		}
		return err
	})
}

// OwnerOf returns nil if there is no such hold, or the server cannot tell.
func OwnerOf(ctx context.Context, members []client.Endpoint, name string) (owner *Owner, err error) {
	err = askMember(ctx, members, func(conn *client.Conn) (err error) {
		owner, err = ownerOf(conn, name)
		return err
	})
	return owner, err
}

func ownerOf(conn *client.Conn, name string) (*Owner, error) {
	row, err := call(conn, "show_hold", name)
	if knowsNoOwners(err) {
		return nil, nil
	} else if row["name"] == "" {
		return nil, err
	}
	return &Owner{ID: row["owner"], Checkpoint: row["checkpoint"]}, nil
}

// knowsNoOwners tells a member that has yet to be upgraded. While a cluster has one, none of its holds has an owner.
func knowsNoOwners(err error) bool { return client.ErrorCode(err) == mysql.ER_SP_DOES_NOT_EXIST }

// askMember is ask, with no question for a plain server.
func askMember(ctx context.Context, members []client.Endpoint, question func(*client.Conn) error) error {
	return ask(ctx, members, func(conn *client.Conn) error {
		if !isMember(conn) {
			return nil
		}
		return question(conn)
	})
}
