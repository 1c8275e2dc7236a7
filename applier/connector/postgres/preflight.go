package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// targetCheck is the preflight of one database.
type targetCheck struct {
	*report
	attempt *endpoint.Attempt
	tables  []*model.Table
	// fresh means that the job is known to have written nothing yet.
	fresh bool
	conn  *Conn
	// written has the job's tables, as PostgreSQL names them.
	written map[model.Name]bool
}

// checkTarget reports at once all that keeps a job from writing its tables and its own records. It changes nothing.
func checkTarget(ctx context.Context, given *endpoint.TargetCheck) error {
	conn, err := Connect(ctx, given.URL)
	if err != nil {
		return err
	}
	defer conn.Close()
	t := &targetCheck{attempt: given.Attempt, fresh: !given.Begun && !given.MayHaveBegun, conn: conn, written: map[model.Name]bool{}}
	if t.report, err = conn.newReport(ctx); err != nil {
		return err
	}
	for _, table := range given.Tables {
		if !given.Current {
			table = &model.Table{Name: table.Name, Unknown: "its columns are checked when it is written"}
		}
		t.tables = append(t.tables, table)
		t.written[OwnName(table.Name)] = true
	}
	for _, check := range []func(context.Context) error{t.checkWritable, t.checkTables, t.checkChildren} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return t.err()
}

// checkWritable lets a job that has run wait for a failover.
func (t *targetCheck) checkWritable(ctx context.Context) error {
	readOnly, err := t.conn.finds(ctx, "SELECT WHERE current_setting('transaction_read_only')::bool")
	if readOnly && t.fresh {
		t.refuse("it is read-only: point the job at the primary, or turn default_transaction_read_only off for its role")
	}
	return err
}

// needWritten notes what the role lacks to write a table, or to create it. It returns nil for one that is missing.
func (t *targetCheck) needWritten(ctx context.Context, name model.Name) (*relation, error) {
	described, err := t.conn.describe(ctx, name)
	if err != nil {
		return nil, err
	} else if described != nil {
		t.needTable(described, "SELECT", "INSERT", "UPDATE", "DELETE")
		return described, nil
	}
	rows, err := t.conn.Query(ctx, `SELECT current_database(), has_database_privilege(current_database(), 'CREATE'),
		(SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1)`, schemaName(name.Schema))
	if err != nil {
		return nil, err
	}
	if database, inDatabase, inSchema := rows[0][0].Text, rows[0][1], rows[0][2]; inSchema.Text == "f" {
		t.need("SCHEMA "+quoteSchema(name.Schema), "USAGE", "CREATE")
	} else if inSchema.Kind == model.Null && inDatabase.Text == "f" {
		t.need("DATABASE "+quote(database), "CREATE")
	}
	return nil, nil
}

// checkTables checks the tables in which the job keeps its state, and then those that it copies to.
func (t *targetCheck) checkTables(ctx context.Context) error {
	for _, table := range []string{"jobs", "documents", "fences", "applied"} {
		if _, err := t.needWritten(ctx, model.Name{Schema: model.OwnSchema, Table: table}); err != nil {
			return err
		}
	}
	for _, table := range t.tables {
		described, err := t.needWritten(ctx, table.Name)
		if err != nil {
			return err
		} else if described == nil {
			continue
		}
		// A copy that starts over empties its table, and the stream follows TRUNCATE.
		t.advised = append(t.advised, t.grant(QuoteName(table.Name), described.lacks("TRUNCATE")...)...)
		if t.attempt.Copies && described.Comment == ownTable && !described.Owned {
			t.needed = append(t.needed, fmt.Sprintf("ALTER TABLE %s OWNER TO %s;", QuoteName(table.Name), t.role))
		}
		t.checkTable(t.attempt.Policy, table, described)
		t.checkCascades(table, described)
		if !t.fresh || !t.attempt.Copies || t.attempt.Accepts(endpoint.AcceptExistingRows) || !described.readable() {
			continue
		}
		if hasRows, err := t.conn.finds(ctx, "SELECT FROM "+described.from()); err != nil {
			return err
		} else if hasRows {
			t.refuse("%s already has rows: empty it, or say `accept: [%s]` to write over them", table.Name, endpoint.AcceptExistingRows)
		}
	}
	return nil
}

// checkCascades refuses a foreign key by which a change of a parent would change rows that the source leaves alone.
func (t *targetCheck) checkCascades(table *model.Table, described *relation) {
	if !t.attempt.Streams || table.Unknown != "" || t.attempt.Accepts(endpoint.AcceptTriggers) {
		return
	}
	for _, key := range described.ForeignKeys {
		if key.OnDelete+key.OnUpdate != "" && t.written[key.Parent] && !slices.ContainsFunc(table.ForeignKeys, func(own model.ForeignKey) bool {
			return slices.EqualFunc(own.Columns, key.Columns, func(a, b string) bool { return strings.EqualFold(Identifier(a), b) })
		}) {
			t.refuse("foreign key %s of %s cascades, and the source has no such key: drop it or its action, or say `accept: [%s]`", key.Name, table.Name, endpoint.AcceptTriggers)
		}
	}
}

// checkChildren refuses a table that shows rows which the job would neither see nor change.
func (t *targetCheck) checkChildren(ctx context.Context) error {
	listed, err := t.conn.listTables(ctx)
	var children []string
	for _, table := range listed {
		at := slices.IndexFunc(table.Ancestors, func(name model.Name) bool { return t.written[name] })
		if at < 0 || table.Partition || t.written[table.Name] {
			continue
		}
		if holds, err := t.conn.mayHoldRows(ctx, table.Name); err != nil {
			return err
		} else if holds || t.attempt.Accepts(endpoint.AcceptTriggers) {
			children = append(children, fmt.Sprintf("%s (of %s)", table.Name, table.Ancestors[at]))
		}
	}
	if children != nil {
		t.refuse("the job would not reach rows in children that inherit from its tables: %s. Detach them with NO INHERIT, or use a partitioned table", grants.Some(children))
	}
	return err
}
