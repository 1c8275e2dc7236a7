package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Inspect implements endpoint.Shadows.
func (w *Writer) Inspect(ctx context.Context, table model.Name) (exists, hasRows bool, err error) {
	described, err := w.conn.describe(ctx, table)
	if err != nil || described == nil {
		return false, false, err
	}
	hasRows, err = w.conn.finds(ctx, "SELECT FROM "+described.from())
	return true, hasRows, err
}

// CheckReplace implements endpoint.Shadows. A role that does not own the table passes, as it can replace the rows.
func (w *Writer) CheckReplace(ctx context.Context, was *model.Table) error {
	live, err := w.conn.describe(ctx, was.Name)
	if err != nil || live == nil {
		return err
	}
	found, err := w.conn.newReport(ctx)
	if err != nil {
		return err
	}
	found.needTable(live, "SELECT", "INSERT", "UPDATE", "DELETE")
	if creates, err := w.conn.finds(ctx, "SELECT WHERE has_schema_privilege($1::text, 'CREATE')", schemaName(was.Name.Schema)); err != nil {
		return err
	} else if !creates {
		found.need("SCHEMA "+quoteSchema(was.Name.Schema), "CREATE")
	}
	var own []string
	for i, f := range live.Fields {
		if !f.Generated && !live.isFor(&live.Fields[i], was) {
			own = append(own, f.Name)
		}
	}
	if len(own) > 0 && live.readable() {
		if hasRows, err := w.conn.finds(ctx, "SELECT FROM "+live.from()); err != nil {
			return err
		} else if hasRows {
			found.refuse("it has columns of its own (%s), whose values a new copy would lose: move them to another table, or drop them", strings.Join(own, ", "))
		}
	}
	if err := found.err(); err != nil {
		return fmt.Errorf("cannot replace %s: %w", was.Name, err)
	}
	return nil
}

// isFor tells whether a field of the relation stands for one of a definition's columns.
func (r *relation) isFor(f *field, table *model.Table) bool {
	return slices.ContainsFunc(table.Columns, func(c model.Column) bool { return r.field(c.Name) == f })
}

// DropShadow implements endpoint.Shadows.
func (w *Writer) DropShadow(ctx context.Context, name model.Name) error {
	w.layouts.forget()
	if err := w.conn.Exec(ctx, "DROP TABLE IF EXISTS "+QuoteName(name)); err != nil {
		return fmt.Errorf("drop %s: %w", name, err)
	}
	return nil
}

// SetAside implements endpoint.Shadows.
func (w *Writer) SetAside(ctx context.Context, table, as model.Name) error {
	w.layouts.forget()
	possible, err := w.conn.finds(ctx, "SELECT WHERE to_regclass($1) IS NOT NULL AND to_regclass($2) IS NULL", QuoteName(table), QuoteName(as))
	if err == nil && possible {
		err = w.conn.rename(ctx, table, as)
	}
	if err != nil {
		return fmt.Errorf("rename %s: %w", table, err)
	}
	return nil
}

// CreateShadow implements endpoint.Shadows.
func (w *Writer) CreateShadow(ctx context.Context, shadow endpoint.Shadow) error {
	w.layouts.forget()
	if err := w.conn.transact(ctx, func() error { return w.createShadow(ctx, shadow) }); err != nil {
		return fmt.Errorf("create the shadow of %s: %w", shadow.Table.Name, err)
	}
	return nil
}

func (w *Writer) createShadow(ctx context.Context, shadow endpoint.Shadow) error {
	c, table := w.conn, shadow.Table.Named(shadow.Name)
	if err := c.Exec(ctx, "DROP TABLE IF EXISTS "+QuoteName(shadow.Name)); err != nil {
		return err
	}
	live, err := c.describe(ctx, shadow.Table.Name)
	if err != nil {
		return err
	}
	was := cmp.Or(shadow.Was, shadow.Table)
	if live != nil && was.Unknown == "" && (shadow.Was != nil || !slices.ContainsFunc(table.Columns, func(c model.Column) bool { return live.field(c.Name) == nil })) {
		if refusal, err := c.try(ctx, func() error { return c.createLike(ctx, live, was.Named(shadow.Name), table) }); err != nil {
			return err
		} else if refusal != nil {
			w.log.Warnf("%s is made anew, without the changes that a DBA may have made to it, as they do not fit its definition: %v", live.Name, refusal)
		}
	}
	if err := c.createTable(ctx, table, func(key model.Key) bool { return key.Unique }); err != nil || live == nil {
		return err
	}
	// Default privileges would show the rows to roles that the table does not. The swap brings the table's grants.
	return c.execEach(ctx, revokeSQL, QuoteName(shadow.Name))
}

// try undoes work that the server refuses, and returns that refusal apart from other errors. It runs in a transaction, which goes on.
func (c *Conn) try(ctx context.Context, work func() error) (refusal, err error) {
	if err := c.Exec(ctx, "SAVEPOINT trying"); err != nil {
		return nil, err
	}
	switch err := work(); {
	case err == nil:
		return nil, c.Exec(ctx, "RELEASE trying")
	case endpoint.IsRetryable(err) || ctx.Err() != nil:
		return nil, err
	default:
		return err, c.Exec(ctx, "ROLLBACK TO trying", "RELEASE trying")
	}
}

// statements returns those that a query writes.
func (c *Conn) statements(ctx context.Context, query string, args ...string) (all []string, err error) {
	rows, err := c.Query(ctx, query, args...)
	for _, row := range rows {
		all = append(all, row[0].Text)
	}
	return all, err
}

// execEach runs the statements that a query writes.
func (c *Conn) execEach(ctx context.Context, query string, args ...string) error {
	statements, err := c.statements(ctx, query, args...)
	if err != nil {
		return err
	}
	return c.Exec(ctx, statements...)
}

// createLike copies the live table's definition, and then repeats on it what the source has changed between was and table.
func (c *Conn) createLike(ctx context.Context, live *relation, was, table *model.Table) error {
	name := QuoteName(table.Name)
	if err := c.Exec(ctx, "CREATE TABLE "+name+" (LIKE "+QuoteName(live.Name)+" INCLUDING ALL EXCLUDING STATISTICS)",
		"COMMENT ON TABLE "+name+" IS "+Literal(live.Comment)); err != nil {
		return err
	}
	// Columns correspond by name. One that is missing, or whose type a DBA chose for what it no longer is, counts as dropped and added.
	was.Columns, table = slices.Clone(was.Columns), table.Named(table.Name)
	table.Columns = slices.Clone(table.Columns)
	for i := range was.Columns {
		was.Columns[i].ID = i + 1
	}
	for i := range table.Columns {
		now := &table.Columns[i]
		now.ID = -i - 1
		f, at := live.field(now.Name), was.Index(now.Name)
		if f != nil && at < 0 {
			// A DBA has added it ahead of the job.
			was.Columns = append(was.Columns, *now)
		} else if f != nil && (f.Declared == typeFor(&was.Columns[at]) || typeWithDigits(now) == typeWithDigits(&was.Columns[at])) {
			now.ID = was.Columns[at].ID
			was.Columns[at].Charset = now.Charset // which matters only to rows
		}
	}
	if err := (&alteration{conn: c, before: was, after: table}).run(ctx); err != nil {
		return err
	}
	// A copy needs a key to find the rows that it overwrites.
	made, err := c.mustDescribe(ctx, table.Name)
	if err != nil || made.Comment != ownTable && slices.ContainsFunc(made.Indexes, func(x index) bool { return x.Unique }) {
		return err
	}
	return c.createIndexes(ctx, table, func(key model.Key) bool { return key.Unique })
}

// markFilled ends the copy into a shadow. It gathers the statistics that readers will need, and rewrites the table's
// row in pg_class, whose xmin then tells the snapshots that are too old to see the copy.
func (c *Conn) markFilled(ctx context.Context, shadow model.Name) error {
	return c.Exec(ctx, "ANALYZE "+QuoteName(shadow), "GRANT SELECT ON "+QuoteName(shadow)+" TO CURRENT_USER")
}
