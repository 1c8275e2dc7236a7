package cluster

import (
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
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

// Owner is a job that takes, moves and releases holds.
type Owner endpoint.HoldOwner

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
			return endpoint.ErrHoldGone
		case owner != nil && owner.ID != "" && owner.ID != o.ID:
			return &endpoint.HoldOwnedError{Name: name, Owner: *owner}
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
func OwnerOf(ctx context.Context, members []client.Endpoint, name string) (owner *endpoint.HoldOwner, err error) {
	err = askMember(ctx, members, func(conn *client.Conn) (err error) {
		owner, err = ownerOf(conn, name)
		return err
	})
	return owner, err
}

func ownerOf(conn *client.Conn, name string) (*endpoint.HoldOwner, error) {
	row, err := call(conn, "show_hold", name)
	if knowsNoOwners(err) {
		return nil, nil
	} else if row["name"] == "" {
		return nil, err
	}
	return &endpoint.HoldOwner{ID: row["owner"], Checkpoint: row["checkpoint"]}, nil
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
