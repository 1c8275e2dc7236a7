package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Alter implements endpoint.Writer. It goes by the definitions before and after, and never by the statement's text.
func (w *Writer) Alter(ctx context.Context, transaction *model.Transaction) error {
	if w.applied[transaction.Source].Contains(transaction.GTID) {
		return nil
	}
	w.layouts.forget()
	ddl := transaction.DDL
	if ddl.Kind == model.DefineObject {
		w.log.Warnf("the %s of transaction %s is left out: it is in MySQL's SQL", ddl.Object, transaction.GTID)
	}
	err := w.conn.Exec(ctx, "BEGIN")
	for _, change := range ddl.Tables {
		if err == nil {
			err = w.conn.follow(ctx, ddl, change)
		}
	}
	if isUnrepeatable(err) {
		if err := w.conn.Exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
		return unrepeatable("%s of transaction %s: %w", ddl.Kind, transaction.GTID, err)
	} else if err == nil {
		// A CREATE TABLE ... SELECT is done only with its rows. Until then it may come again, and finds its table there.
		done := make([]gtid.Set, transaction.Source+1)
		transaction.AddTo(&done[transaction.Source])
		err = w.commit(ctx, done)
	}
	if err == nil || endpoint.IsRetryable(err) || ctx.Err() != nil {
		return err
	}
	w.conn.Close() // lets the locks go at once
	return fmt.Errorf("transaction %s, %.200q: %w; make the change in PostgreSQL by hand, then add the GTID to `skip`", transaction.GTID, ddl.SQL, err)
}

// follow makes the change that a DDL statement made to one table.
func (c *Conn) follow(ctx context.Context, ddl *model.DDL, change model.TableChange) (err error) {
	before, after := change.Before, change.After
	name := after
	switch {
	case after == nil:
		name, err = before, c.Exec(ctx, "DROP TABLE IF EXISTS "+QuoteName(before.Name))
	case ddl.Kind == model.TruncateTable:
		if _, err = c.describeAltered(ctx, after.Name); err == nil {
			err = c.empty(ctx, after.Name)
		}
	case ddl.Kind == model.RenameTable && before != nil:
		err = c.rename(ctx, before.Name, after.Name)
	case after.Unknown != "":
		err = unrepeatable("its new definition is unknown: %s", after.Unknown)
	case before == nil:
		err = c.createTable(ctx, after, everyKey)
	case before.Unknown != "":
		err = unrepeatable("its definition is unknown: %s", before.Unknown)
	case ddl.MovesRows:
		err = unrepeatable("the statement moves rows that the log does not have")
	default:
		if err = c.rename(ctx, before.Name, after.Name); err == nil {
			err = (&alteration{conn: c, session: &ddl.Session, before: before, after: after}).run(ctx)
		}
	}
	if err == nil && after != nil {
		err = c.followCounter(ctx, ddl.AutoIncrement, after)
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", name.Name, err)
	}
	return nil
}

func (c *Conn) rename(ctx context.Context, from, to model.Name) error {
	if from == to {
		return nil
	}
	if err := c.makeWay(ctx, to); err != nil {
		return err
	}
	var statements []string
	if from.Schema != to.Schema {
		described, err := c.describeAltered(ctx, from)
		if err == nil {
			err = c.createSchema(ctx, to.Schema)
		}
		if err != nil {
			return err
		}
		// The table and its indexes move under names that cannot be taken in the other schema.
		for _, x := range described.Indexes {
			if name := Identifier(to.Table + "_" + x.OID); name != x.Name {
				statements = append(statements, fmt.Sprintf("ALTER INDEX %s.%s RENAME TO %s", quoteSchema(from.Schema), quote(x.Name), quote(name)))
			}
		}
		const moving = "binraft moving"
		statements = append(statements, "ALTER TABLE "+QuoteName(from)+" RENAME TO "+quote(moving),
			"ALTER TABLE "+quoteSchema(from.Schema)+"."+quote(moving)+" SET SCHEMA "+quoteSchema(to.Schema))
		from = model.Name{Schema: to.Schema, Table: moving}
	}
	return c.Exec(ctx, append(statements, "ALTER TABLE "+QuoteName(from)+" RENAME TO "+quote(to.Table))...)
}

// describeAltered is describe for a table that DDL is to change.
func (c *Conn) describeAltered(ctx context.Context, name model.Name) (*relation, error) {
	described, err := c.describe(ctx, name)
	if err == nil && described == nil {
		return nil, unrepeatable("PostgreSQL has no table %s", QuoteName(name))
	}
	return described, err
}

// alteration is an ALTER TABLE of a table that already has its new name.
type alteration struct {
	conn          *Conn
	session       *model.Session
	before, after *model.Table
	// found is the table as PostgreSQL had it at the start of the present stage.
	found *relation
}

func (a *alteration) run(ctx context.Context) (err error) {
	for _, stage := range []func(context.Context) error{a.dropKeys, a.dropAndRenameColumns, a.addAndChangeColumns} {
		if a.found, err = a.conn.describeAltered(ctx, a.after.Name); err != nil {
			return err
		}
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return a.conn.createIndexes(ctx, a.after, func(key model.Key) bool { return !hasKey(a.before, a.after, key) })
}

func (a *alteration) sql(form string, args ...any) string {
	return "ALTER TABLE " + QuoteName(a.after.Name) + " " + fmt.Sprintf(form, args...)
}

// hasKey tells whether a table needs the same index as a key of another version of it, its owner.
func hasKey(table, owner *model.Table, key model.Key) bool {
	return slices.ContainsFunc(indexedKeys(table), func(other model.Key) bool {
		return other.Primary == key.Primary && other.Unique == key.Unique &&
			slices.EqualFunc(table.Positions(other), owner.Positions(key), func(i, j int) bool { return table.Columns[i].ID == owner.Columns[j].ID })
	})
}

func (a *alteration) dropKeys(ctx context.Context) error {
	var drops []string
	for _, key := range indexedKeys(a.before) {
		x, _ := a.found.indexFor(key)
		if x == nil || hasKey(a.after, a.before, key) {
			continue
		}
		if x.Constraint != "" {
			drops = append(drops, a.sql("DROP CONSTRAINT IF EXISTS %s", quote(x.Constraint)))
		} else {
			drops = append(drops, "DROP INDEX IF EXISTS "+quoteSchema(a.after.Name.Schema)+"."+quote(x.Name))
		}
	}
	return a.conn.Exec(ctx, drops...)
}

// dropAndRenameColumns renames through temporary names, as one statement can swap two names.
func (a *alteration) dropAndRenameColumns(ctx context.Context) error {
	var first, then []string
	for _, old := range a.before.Columns {
		f, now := a.found.field(old.Name), a.after.ColumnByID(old.ID)
		switch {
		case f == nil:
		case now == nil:
			first = append(first, a.sql("DROP COLUMN %s", quote(f.Name)))
		case now.Name != old.Name:
			temporary := quote(fmt.Sprint("binraft renaming ", old.ID))
			first = append(first, a.sql("RENAME COLUMN %s TO %s", quote(f.Name), temporary))
			then = append(then, a.sql("RENAME COLUMN %s TO %s", temporary, quoteColumn(now.Name)))
		}
	}
	return a.conn.Exec(ctx, append(first, then...)...)
}

func (a *alteration) addAndChangeColumns(ctx context.Context) (err error) {
	for i := range a.after.Columns {
		now := &a.after.Columns[i]
		if old := a.before.ColumnByID(now.ID); old == nil {
			err = a.add(ctx, now)
		} else {
			err = a.change(ctx, old, now)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", now.Name, err)
		}
	}
	return nil
}

// refuseIf returns refusal if some row meets a condition. An empty table has no values to get wrong.
func (a *alteration) refuseIf(ctx context.Context, condition string, refusal error) error {
	found, err := a.conn.finds(ctx, "SELECT FROM "+a.found.from()+" WHERE "+condition)
	if err == nil && found {
		return &endpoint.Unrepeatable{Cause: refusal}
	}
	return err
}

func (a *alteration) add(ctx context.Context, column *model.Column) error {
	name, defaultSQL := quoteColumn(column.Name), "NULL"
	value, err := defaultOf(column, a.session)
	if err == nil && value.Kind == model.Present {
		f := &field{Declared: typeFor(column), Modifier: column.Length}
		if column.Class().HoldsBytes() {
			f.Base = "bytea"
		} else if column.Class() == model.Bit {
			f.Base = "bit"
		}
		codec := newCodec(column, f)
		var text string
		if text, err = codec.Encode(value); err == nil {
			defaultSQL = Literal(text)
		}
	}
	if err != nil {
		if err := a.refuseIf(ctx, "true", fmt.Errorf("the rows that exist need a value, but %w", err)); err != nil {
			return err
		}
	}
	add := a.sql("ADD COLUMN %s %s DEFAULT %s", name, typeFor(column), defaultSQL)
	if !column.Nullable {
		add += " NOT NULL"
	}
	return a.conn.Exec(ctx, add, a.sql("ALTER COLUMN %s DROP DEFAULT", name), commentSQL(a.after.Name, column.Name, column))
}

func (a *alteration) change(ctx context.Context, old, now *model.Column) error {
	f := a.found.field(now.Name)
	if f == nil {
		return unrepeatable("PostgreSQL's table lacks it")
	}
	name := quote(f.Name)
	var err error
	switch {
	case now.Generated != "" && (old.Generated == "" || !old.Computation().Same(now.Computation())):
		err = a.refuseIf(ctx, "true", errors.New("its values are generated anew"))
	case now.AutoIncrement && !old.AutoIncrement:
		err = a.refuseIf(ctx, fmt.Sprintf("coalesce(%s::text, '0') = '0'", name), errors.New("AUTO_INCREMENT has renumbered its zeros and NULLs"))
	}
	if err == nil && (typeWithDigits(old) != typeWithDigits(now) || old.Charset != now.Charset) {
		err = a.retype(ctx, old, now, f)
	}
	if err != nil {
		return err
	}
	var statements []string
	if now.Nullable && !old.Nullable {
		statements = append(statements, a.sql("ALTER COLUMN %s DROP NOT NULL", name))
	} else if old.Nullable && !now.Nullable {
		statements = append(statements, a.sql("ALTER COLUMN %s SET NOT NULL", name))
	}
	if _, recorded := f.recorded(); recorded {
		statements = append(statements, commentSQL(a.after.Name, f.Name, now))
	}
	return a.conn.Exec(ctx, statements...)
}

func (a *alteration) retype(ctx context.Context, old, now *model.Column, f *field) error {
	name := quote(f.Name)
	refusal := fmt.Errorf("MySQL may have changed its values on the way from %.60s to %.60s", typeWithDigits(old), typeWithDigits(now))
	if f.Declared != typeFor(old) {
		return unrepeatable("it is now %.60s, and its type in PostgreSQL, %s, was not binraft's choice", now.SQLType(), f.Declared)
	}
	how := convert(old, now, name)
	if how.using == "" {
		how = conversion{using: "NULL", lossy: name + " IS NOT NULL"}
	}
	if how.lossy != "" {
		if err := a.refuseIf(ctx, how.lossy, refusal); err != nil {
			return err
		}
	}
	return a.conn.Exec(ctx, a.sql("ALTER COLUMN %s TYPE %s USING %s", name, typeFor(now), how.using))
}
