package applier

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
)

// Mirrors tells whether a target has a whole schema as the source has it, so that what refers to its tables means the same there.
func Mirrors(job *jobfile.Job, selection *rules.Rules, target *jobfile.Target, schema string) bool {
	return len(job.Sources) == 1 && len(job.Rules) == 0 && !target.Sharded && selection.OwnsSchema(schema) &&
		target.Shards[0].Place(model.Name{Schema: schema}).Schema == schema
}

func (r *runner) mirrors(o *outlet, schema string) bool {
	return Mirrors(r.job, r.inputs[0].rules, o.Target, schema)
}

// isGuard tells the triggers by which a cutover keeps writers from a table.
func isGuard(ddl *model.DDL) bool {
	return ddl.Object == "trigger" && strings.Contains(ddl.SQL, "`binraft_")
}

// defineObject gives a view or a routine to the outlets that can use it, and lists it as left out for other databases.
func (r *runner) defineObject(ctx context.Context, transaction *model.Transaction) error {
	ddl := transaction.DDL
	for _, o := range r.outlets {
		var why string
		switch {
		case o.applied[transaction.Source].Contains(transaction.GTID):
		case isGuard(ddl), !o.URL.Can.Tables:
		case !o.URL.Can.RunsSourceDDL:
			why = "only MySQL can run it"
		case ddl.Object == "trigger", ddl.Object == "event":
			why = "it would repeat rows that the log brings; `binraft job cutover` creates it"
		case !r.mirrors(o, ddl.Database):
			why = "the target's tables are not the source's"
		default:
			if err := o.writer.Alter(ctx, transaction); endpoint.IsRetryable(err) {
				return err
			} else if err != nil && transaction.GTID.IsZero() && needsEveryObject(r.job) {
				return fmt.Errorf("%s refuses %s %s: %w", o.URL, ddl.Object, ddl.Objects[0], err)
			} else if err != nil {
				why = err.Error()
			}
		}
		for i := 0; why != "" && i < len(ddl.Objects); i++ {
			r.omit(checkpoint.Omission{Kind: ddl.Object, Name: ddl.Objects[i], Change: ddl.Redefines}, transaction.GTID, why)
		}
	}
	return nil
}

// needsEveryObject tells a job that ends with its copy. No cutover need follow it, which would notice a missing view or routine.
func needsEveryObject(job *jobfile.Job) bool {
	return (!job.HasLog() || job.Mode == jobfile.ModeFull) && !job.Accepts(jobfile.AcceptMissingObjects)
}

// omit notes an object that the targets will not get: in words for the status, and as data for a cutover.
func (r *runner) omit(o checkpoint.Omission, id gtid.GTID, why string) {
	r.state.Omit(o)
	r.leaveOut(o.Note(id, why))
}

// copyObjects follows the copy of the tables.
func (r *runner) copyObjects(ctx context.Context) error {
	var problems []error
	for i, in := range r.inputs {
		if in.reader.Live == nil {
			continue
		}
		objects, err := in.reader.Live.Objects(ctx, in.rules.SelectsSchema)
		if err != nil {
			return fmt.Errorf("listing the views, routines and triggers of %s: %w", in.URL, err)
		}
		for _, object := range objects {
			if object.Kind == "trigger" && !in.rules.Selects(model.Name{Schema: object.Name.Schema, Table: object.Table}) {
				continue
			}
			wanted := object.Kind != "trigger" && object.Kind != "event" &&
				slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.URL.Can.RunsSourceDDL && r.mirrors(o, object.Name.Schema) })
			if object.Problem != "" && wanted && needsEveryObject(r.job) {
				problems = append(problems, fmt.Errorf("%s %s cannot be read: %s", object.Kind, object.Name, object.Problem))
				continue
			} else if object.Problem != "" {
				r.omit(checkpoint.Omission{Kind: object.Kind, Name: object.Name}, gtid.GTID{}, object.Problem)
				continue
			}
			ddl := &model.DDL{Kind: model.DefineObject, Object: object.Kind, Objects: []model.Name{object.Name}, Database: object.Name.Schema, SQL: object.SQL,
				Collation: object.SchemaCollation,
				Session:   model.Session{Schema: object.Name.Schema, SQLModeNames: object.SQLMode, ConnectionCollation: object.Collation}}
			if err := r.defineObject(ctx, &model.Transaction{Source: i, DDL: ddl}); endpoint.IsRetryable(err) {
				return err
			} else if err != nil {
				problems = append(problems, err)
			}
		}
	}
	if err := listProblems(problems); err != nil {
		return fmt.Errorf("%w; the rows are copied: mend that and run the job again, or say `accept: [%s]` to go without", err, jobfile.AcceptMissingObjects)
	}
	return nil
}
