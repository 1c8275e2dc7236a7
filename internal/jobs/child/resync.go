package child

import (
	"context"

	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/jobfile"
)

// ResyncReport is what the child of a Task with Resync reports: the request that it has stored, or why it has not.
type ResyncReport struct {
	Stored  types.Resync
	Refusal string `json:",omitempty"`
	Status  int    `json:",omitempty"`
}

// askResync fails only for what is no refusal.
func askResync(ctx context.Context, job *jobfile.Job, names []string, options applier.Options, member *Conn) error {
	stored, err := applier.Resync(ctx, job, names, options, nil)
	report := ResyncReport{Stored: stored, Status: types.StatusOf(err)}
	if report.Status != 0 {
		report.Refusal = err.Error()
	} else if err != nil {
		return err
	}
	member.Report(report)
	return nil
}
