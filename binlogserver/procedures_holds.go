package binlogserver

import (
	"context"

	"binraft/api/types"
	"binraft/binlogserver/query"
)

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

func callHold(ctx context.Context, jobs Jobs, procedure string, arguments []string) ([]query.Cell, error) {
	var given [4]string
	copy(given[:], arguments)
	switch procedure {
	case "show_hold":
		hold, err := jobs.FindHold(ctx, given[0])
		return []query.Cell{{Column: "name", Text: hold.Name}, {Column: "owner", Text: hold.Owner}, {Column: "checkpoint", Text: hold.Checkpoint}}, err
	case "release":
		return nil, jobs.ChangeHold(ctx, types.HoldChange{Name: given[0], Owner: given[1]})
	}
	return nil, jobs.ChangeHold(ctx, types.HoldChange{Name: given[0], GTIDSet: &given[1], Owner: given[2], Checkpoint: given[3], MustExist: procedure == "move_hold"})
}
