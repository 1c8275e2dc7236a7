package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Mirrors tells whether a shard has a whole schema as the source has it, so that what refers to its tables means the same there.
func (r *Router) Mirrors(to *Shard, schema string) bool {
	return len(r.Job.Sources) == 1 && len(r.Job.Rules) == 0 && !to.Target.Sharded && r.Sources[0].Rules.OwnsSchema(schema) &&
		to.Target.Shards[0].Place(model.Name{Schema: schema}).Schema == schema
}

// IsGuard tells the triggers by which a cutover keeps writers from a table.
func IsGuard(ddl *model.DDL) bool {
	return ddl.Object == "trigger" && strings.Contains(ddl.SQL, "`binraft_")
}

// fillsGhost tells the triggers of pt-online-schema-change, which no target misses. A cutover looks for them on the source.
func fillsGhost(ddl *model.DDL) bool {
	return ddl.Object == "trigger" && len(ddl.Objects) == 1 && strings.HasPrefix(ddl.Objects[0].Table, "pt_osc_")
}

// DefineObject gives a view or a routine to the shards that can use it, and lists it as left out for other databases.
func (r *Router) DefineObject(ctx context.Context, transaction *model.Transaction) error {
	ddl := transaction.DDL
	for _, to := range r.Shards {
		var why string
		switch {
		case to.Applied[transaction.Source].Contains(transaction.GTID):
		case IsGuard(ddl), fillsGhost(ddl), !to.URL.Can.Tables:
		case !to.URL.Can.RunsSourceDDL:
			why = "only MySQL can run it"
		case ddl.Object == "trigger", ddl.Object == "event":
			why = "it would repeat rows that the log brings; `binraft job cutover` creates it"
		case !r.Mirrors(to, ddl.Database):
			why = "the target's tables are not the source's"
		default:
			if err := to.Writer.Alter(ctx, transaction); endpoint.IsRetryable(err) {
				return err
			} else if err != nil && transaction.GTID.IsZero() && NeedsEveryObject(r.Job) {
				return fmt.Errorf("%s refuses %s %s: %w", to.URL, ddl.Object, ddl.Objects[0], err)
			} else if err != nil {
				why = err.Error()
			}
		}
		for i := 0; why != "" && i < len(ddl.Objects); i++ {
			r.Omit(checkpoint.Omission{Kind: ddl.Object, Name: ddl.Objects[i], Change: ddl.Redefines}, transaction.GTID, why)
		}
	}
	return nil
}

// NeedsEveryObject tells a job that ends with its copy. No cutover need follow it, which would notice a missing view or routine.
func NeedsEveryObject(job *jobfile.Job) bool {
	return (!job.HasLog() || job.Mode == jobfile.ModeFull) && !job.Accepts(jobfile.AcceptMissingObjects)
}

// Omit notes an object that the targets will not get: in words for the status, and as data for a cutover.
func (r *Router) Omit(object checkpoint.Omission, id gtid.GTID, why string) {
	r.Checkpoint.Omit(object)
	r.LeaveOut(object.Note(id, why))
}

// LeaveOut notes something that the targets will not get.
func (r *Router) LeaveOut(what string) {
	if !slices.Contains(r.Checkpoint.LeftOut, what) {
		r.Log.Warnf("left out: %s", what)
		if len(r.Checkpoint.LeftOut) < checkpoint.MostLeftOut {
			r.Checkpoint.LeftOut = append(r.Checkpoint.LeftOut, what)
			r.Checkpoint.Recorded++
		}
	}
}
