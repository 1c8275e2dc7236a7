package applier

import (
	"context"
	"fmt"
	"strings"

	"binraft/applier/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/source"
)

// mirrors tells whether an outlet has a whole schema as the source has it, so that what refers to its tables means the same there.
func (r *runner) mirrors(o *outlet, schema string) bool {
	return len(r.inputs) == 1 && len(r.job.Rules) == 0 && !o.Target.Sharded && r.inputs[0].rules.OwnsSchema(schema) &&
		o.URL.Place(model.Name{Schema: schema}).Schema == schema
}

// defineObject gives a view or a routine to the outlets that can use it, and lists it as left out for other databases.
func (r *runner) defineObject(ctx context.Context, transaction *model.Transaction, what string, messages bool) error {
	ddl := transaction.DDL
	for _, o := range r.outlets {
		var why string
		switch {
		case o.applied[transaction.Source].Contains(transaction.GTID):
		case ddl.Object == "trigger" && strings.Contains(ddl.SQL, "`binraft_"): // a cutover's guard
		case !o.URL.IsDatabase() && messages:
			if err := o.writer.Alter(ctx, transaction); err != nil {
				return err
			}
		case !o.URL.IsDatabase():
		case !isMySQL(o):
			why = "only MySQL can run it"
		case ddl.Object == "trigger":
			why = "it would repeat rows that the log brings; `binraft job cutover` creates it"
		case ddl.Object == "event":
			why = "it would repeat rows that the log brings; create it after the cutover"
		case !r.mirrors(o, ddl.Database):
			why = "the target's tables are not the source's"
		default:
			if err := o.writer.Alter(ctx, transaction); endpoint.IsPassing(err) {
				return err
			} else if err != nil {
				why = err.Error()
			}
		}
		if why != "" {
			r.leaveOut(what + ": " + why)
		}
	}
	return nil
}

// copyObjects follows the copy of the tables.
func (r *runner) copyObjects(ctx context.Context) error {
	for i, in := range r.inputs {
		if in.mysql == nil {
			continue
		}
		var objects []catalog.Object
		if err := in.mysql.Do(ctx, func(conn *source.Bulk) (err error) {
			objects, err = catalog.Objects(conn, in.rules.SelectsSchema)
			return err
		}); err != nil {
			return fmt.Errorf("listing the views, routines and triggers of %s: %w", in.URL, err)
		}
		for _, object := range objects {
			what := object.Kind + " " + object.Name.String()
			if object.Kind == "trigger" && !in.rules.Selects(model.Name{Schema: object.Name.Schema, Table: object.Table}) {
				continue
			} else if object.Problem != "" {
				r.leaveOut(what + ": " + object.Problem)
				continue
			}
			ddl := &model.DDL{Kind: model.DefineObject, Object: object.Kind, Database: object.Name.Schema, SQL: object.SQL,
				Session: model.Session{Schema: object.Name.Schema, SQLModeNames: object.SQLMode, ConnectionCollation: object.Collation}}
			if err := r.defineObject(ctx, &model.Transaction{Source: i, DDL: ddl}, what, false); err != nil {
				return err
			}
		}
	}
	return nil
}
