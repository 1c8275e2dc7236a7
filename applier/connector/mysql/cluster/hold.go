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

// Hold is the endpoint.Hold of that name on a cluster. A plain server holds nothing.
type Hold struct {
	members []client.Endpoint
	name    string
}

// NewHold connects to nothing. The name is as types.CheckHoldName wants it.
func NewHold(members []client.Endpoint, name string) Hold { return Hold{members, name} }

func (h Hold) Name() string { return h.name }

// Take is cheap for a position that the hold has already.
func (h Hold) Take(ctx context.Context, o endpoint.HoldOwner, position gtid.Set) error {
	return h.set(ctx, "hold", o, position)
}

// Move creates nothing, so a runner that has yet to learn of a reset cannot bring its hold back.
func (h Hold) Move(ctx context.Context, o endpoint.HoldOwner, position gtid.Set) error {
	return h.set(ctx, "move_hold", o, position)
}

func (h Hold) set(ctx context.Context, procedure string, o endpoint.HoldOwner, position gtid.Set) error {
	return askMember(ctx, h.members, func(conn *client.Conn) error {
		_, err := call(conn, procedure, h.name, position.String(), o.ID, o.Checkpoint)
		if knowsNoOwners(err) {
			_, err = call(conn, "hold", h.name, position.String())
			return err
		} else if client.ErrorCode(err) != mysql.ER_WRONG_ARGUMENTS {
			return err
		}
		switch owner, failure := ownerOf(conn, h.name); {
		case failure != nil:
			return failure
		case owner == nil && procedure == "move_hold":
			return endpoint.ErrHoldGone
		case owner != nil && owner.ID != "" && owner.ID != o.ID:
			return &endpoint.HoldOwnedError{Name: h.name, Owner: *owner}
		}
		return err
	})
}

// Release removes a hold, if there is one. It is refused for another job's.
func (h Hold) Release(ctx context.Context, o endpoint.HoldOwner) error {
	return askMember(ctx, h.members, func(conn *client.Conn) error {
		_, err := call(conn, "release", h.name, o.ID)
		if knowsNoOwners(err) {
			_, err = call(conn, "release", h.name)
		}
		return err
	})
}

// Owner returns nil if there is no such hold, or the server cannot tell.
func (h Hold) Owner(ctx context.Context) (owner *endpoint.HoldOwner, err error) {
	err = askMember(ctx, h.members, func(conn *client.Conn) (err error) {
		owner, err = ownerOf(conn, h.name)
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
