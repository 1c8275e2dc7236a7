package binlogserver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/binlogserver/query"
)

// Jobs is what a job may ask of the cluster. Any member takes each call, and refuses with an *types.Error.
type Jobs interface {
	// InTouch fails on a member whose view of the cluster may be outdated.
	InTouch() error
	ChangeHold(ctx context.Context, change types.HoldChange) error
	// FindHold returns the zero value if there is no such hold that the account may see. A submitted job has the account "".
	FindHold(ctx context.Context, name, account string) (types.Hold, error)
	Locate(ctx context.Context, point types.Point) (types.Location, error)
}

// Call runs a procedure of the schema binraft.
func (b backend) Call(name string, arguments []string) (cells []query.Cell, err error) {
	switch count := len(arguments); {
	case isHoldCall(name, count):
		cells, err = b.callHold(name, arguments)
	case name == "locate" && count == 1:
		cells, err = b.locate(arguments[0])
	case name == "status" && count == 0:
		cells, err = b.status()
	default:
		return nil, mysql.NewError(mysql.ER_SP_DOES_NOT_EXIST, fmt.Sprintf("PROCEDURE binraft.%s with %d arguments does not exist. "+
			"There are hold('NAME', 'GTID SET'), release('NAME'), locate('TIME') and status()", name, count))
	}
	switch status := types.StatusOf(err); {
	case err == nil:
		return cells, nil
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		return nil, mysql.NewError(mysql.ER_WRONG_ARGUMENTS, err.Error())
	default:
		// Clients know this code as one to try again after.
		return nil, mysql.NewError(mysql.ER_LOCK_WAIT_TIMEOUT, err.Error())
	}
}

func (b backend) locate(text string) ([]query.Cell, error) {
	point, err := types.ParsePoint(text)
	if err != nil {
		return nil, types.Invalid("%v", err)
	}
	at, err := b.session.server.config.Jobs.Locate(b.session.ctx, point)
	return []query.Cell{
		{Column: "file", Text: at.File}, {Column: "position", Text: fmt.Sprint(at.Position)}, {Column: "gtid", Text: at.GTID}, {Column: "gtid_set", Text: at.GTIDSet},
	}, err
}

func (b backend) status() ([]query.Cell, error) {
	if err := b.session.server.config.Jobs.InTouch(); err != nil {
		return nil, err
	}
	purged, err := b.Purged()
	settings := b.state().Settings()
	var sourceUUID string
	if settings.Seen.UUID != uuid.Nil {
		sourceUUID = settings.Seen.UUID.String()
	}
	return []query.Cell{
		{Column: "uuid", Text: settings.Identity.UUID.String()},
		{Column: "source_uuid", Text: sourceUUID},
		{Column: "source_addr", Text: settings.Syncer.Source.Addr},
		{Column: "binlog_format", Text: cmp.Or(settings.Seen.Variables["binlog_format"], "ROW")},
		{Column: "executed", Text: b.state().Progress().Executed.String()},
		{Column: "purged", Text: purged.String()},
		{Column: "lost", Text: settings.Syncer.AcceptMissing.String()},
	}, err
}

// isHoldCall knows hold(NAME, SET) and release(NAME), and the forms in which a job says who it is:
// hold and move_hold(NAME, SET, OWNER, CHECKPOINT), release(NAME, OWNER) and show_hold(NAME).
func isHoldCall(procedure string, arguments int) bool {
	switch procedure {
	case "hold":
		return arguments == 2 || arguments == 4
	case "move_hold":
		return arguments == 4
	case "release":
		return arguments == 1 || arguments == 2
	}
	return procedure == "show_hold" && arguments == 1
}

func (b backend) callHold(procedure string, arguments []string) ([]query.Cell, error) {
	var given [4]string
	copy(given[:], arguments)
	ctx, jobs, private := b.session.ctx, b.session.server.config.Jobs, b.session.arrival.Private
	change := types.HoldChange{Name: given[0], Account: b.session.arrival.Account}
	if private != nil {
		change = types.HoldChange{Name: private.Hold, Submitted: true}
	}
	unheld := private != nil && private.Hold == ""
	switch procedure {
	case "show_hold":
		var hold types.Hold
		var err error
		if !unheld {
			hold, err = jobs.FindHold(ctx, change.Name, change.Account)
		}
		return []query.Cell{{Column: "name", Text: hold.Name}, {Column: "owner", Text: hold.Owner}, {Column: "checkpoint", Text: hold.Checkpoint}}, err
	case "release":
		change.Owner = given[1]
	default:
		change.GTIDSet, change.Owner, change.Checkpoint, change.MustExist = &given[1], given[2], given[3], procedure == "move_hold"
	}
	if unheld {
		return nil, nil
	}
	return nil, jobs.ChangeHold(ctx, change)
}
