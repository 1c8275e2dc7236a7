package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// refill makes tables equal to their shadows, which it then drops. It writes only the rows that differ, so readers, triggers,
// foreign keys and subscribers get what they would from the stream. It locks readers out only to change a definition.
func (c *Conn) refill(ctx context.Context, all []*replacement) error {
	if len(all) == 0 {
		return nil
	}
	for _, r := range all {
		if err := c.loosen(ctx, r); err != nil {
			return r.explainReshape(err)
		}
	}
	refusal, err := c.try(ctx, func() error { return c.merge(ctx, all, false) })
	if sqlState(refusal) == uniqueViolation {
		// Rows have exchanged values of a unique key, which is checked row by row.
		refusal, err = nil, c.merge(ctx, all, true)
	}
	if err := cmp.Or(refusal, err); err != nil {
		return err
	}
	// A table cannot be altered while a deferred check of it is pending.
	if err := c.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return err
	}
	for _, r := range all {
		if err := c.tighten(ctx, r); err != nil {
			return r.explainReshape(err)
		}
	}
	return nil
}

func (r *replacement) explainReshape(err error) error {
	const dependentObjects, notSupported = "2BP01", "0A000"
	switch sqlState(err) {
	case insufficientPrivilege:
		return fmt.Errorf("the definition of %s has to change: %w; make the job's role its owner", r.live.Name, err)
	case dependentObjects, notSupported:
		return fmt.Errorf("the definition of %s has to change: %w; drop what depends on it, run the job again, and create that anew", r.live.Name, err)
	}
	return err
}

func (r *replacement) alter(form string, args ...any) string {
	return "ALTER TABLE " + QuoteName(r.live.Name) + " " + fmt.Sprintf(form, args...)
}

func (r *relation) hasIndexLike(x index) bool {
	return slices.ContainsFunc(r.Indexes, func(other index) bool {
		return other.Primary == x.Primary && other.Unique == x.Unique && slices.EqualFunc(other.Columns, x.Columns, strings.EqualFold)
	})
}

// loosen gives the table the shadow's columns, without the constraints that the old rows or the new would break.
func (c *Conn) loosen(ctx context.Context, r *replacement) (err error) {
	var statements []string
	was := cmp.Or(r.Was, r.Table)
	for _, x := range r.live.Indexes {
		fromSource := was.Unknown != "" && x.Unique || slices.ContainsFunc(indexedKeys(was), func(key model.Key) bool {
			serving, _ := r.live.indexFor(key)
			return serving != nil && serving.Name == x.Name
		})
		switch {
		case !fromSource || r.filled.hasIndexLike(x):
		case x.Constraint != "":
			statements = append(statements, r.alter("DROP CONSTRAINT %s", quoteExactly(x.Constraint)))
		default:
			statements = append(statements, "DROP INDEX "+quoteSchema(r.live.Name.Schema)+"."+quoteExactly(x.Name))
		}
	}
	for i, f := range r.live.Fields {
		if r.filled.field(f.Name) == nil && r.live.isFor(&r.live.Fields[i], was) {
			statements = append(statements, r.alter("DROP COLUMN %s", quoteExactly(f.Name)))
		}
	}
	if err := c.Exec(ctx, statements...); err != nil {
		return err
	}
	for _, f := range r.filled.Fields {
		if err := c.loosenColumn(ctx, r, f); err != nil {
			return fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	r.live, err = c.mustDescribe(ctx, r.live.Name)
	return err
}

func (c *Conn) loosenColumn(ctx context.Context, r *replacement, f field) error {
	name, old := quoteExactly(f.Name), r.live.field(f.Name)
	if old == nil {
		return c.Exec(ctx, r.alter("ADD COLUMN %s %s", name, f.Declared))
	}
	var statements []string
	if old.Name != f.Name {
		statements = append(statements, r.alter("RENAME COLUMN %s TO %s", quoteExactly(old.Name), name))
	}
	nullable := r.alter("ALTER COLUMN %s DROP NOT NULL", name)
	if old.NotNull && !f.NotNull {
		statements = append(statements, nullable)
	}
	if err := c.Exec(ctx, statements...); err != nil || old.Declared == f.Declared {
		return err
	}
	// The old values matter only in that a row whose key stays need not be deleted.
	retype := r.alter("ALTER COLUMN %s TYPE %s USING ", name, f.Declared)
	refusal, err := c.try(ctx, func() error { return c.Exec(ctx, retype+name+"::"+f.Declared) })
	switch {
	case refusal == nil:
		return err
	case r.live.Referenced || !slices.ContainsFunc(r.live.Indexes, func(x index) bool { return x.Primary && slices.Contains(x.Columns, old.Name) }):
		return c.Exec(ctx, nullable, retype+"NULL")
	}
	return c.Exec(ctx, "DELETE FROM "+r.live.from(), retype+"NULL")
}

// tighten gives the refilled table the rest of the shadow's definition.
func (c *Conn) tighten(ctx context.Context, r *replacement) error {
	var statements []string
	for _, f := range r.filled.Fields {
		old := r.live.field(f.Name)
		if f.NotNull && !old.NotNull {
			statements = append(statements, r.alter("ALTER COLUMN %s SET NOT NULL", quoteExactly(f.Name)))
		}
		if _, recorded := f.recorded(); recorded && f.Comment != old.Comment && r.live.Owned && (old.Comment == "" || strings.HasPrefix(old.Comment, recordPrefix)) {
			statements = append(statements, fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", QuoteName(r.live.Name), quoteExactly(f.Name), Literal(f.Comment)))
		}
	}
	if err := c.Exec(ctx, statements...); err != nil {
		return err
	}
	if err := c.raiseLike(ctx, r.live, r.filled); err != nil {
		return err
	}
	lacks := func(key model.Key) bool {
		x, _ := r.filled.indexFor(key)
		return x != nil && !r.live.hasIndexLike(*x)
	}
	if slices.ContainsFunc(indexedKeys(r.Table), lacks) {
		if err := c.createIndexes(ctx, r.Table, lacks); err != nil {
			return err
		}
	}
	return c.Exec(ctx, "DROP TABLE "+QuoteName(r.Name))
}

// merge is one statement for all tables, as foreign keys among them are checked at its end. With reinsert, a row
// that differs is deleted and inserted rather than updated, unless that could set off a foreign key's action.
func (c *Conn) merge(ctx context.Context, all []*replacement, reinsert bool) error {
	var steps []string
	// A step reads the count of the one before it, which is what makes PostgreSQL run them in order.
	add := func(statement, condition string) {
		if len(steps) > 0 {
			condition += fmt.Sprintf(" AND (SELECT count(*) FROM step%d) >= 0", len(steps)-1)
		}
		steps = append(steps, fmt.Sprintf("step%d AS (%s WHERE %s RETURNING 1)", len(steps), statement, condition))
	}
	for _, r := range all {
		key, acted, err := c.mergeKey(ctx, r)
		if err != nil {
			return err
		}
		var columns, others, match []string
		for _, f := range r.filled.Fields {
			if name := quoteExactly(f.Name); slices.Contains(key, f.Name) {
				match = append(match, "l."+name+" = s."+name)
			} else if !r.live.field(f.Name).Generated {
				others = append(others, name)
			}
			if !r.live.field(f.Name).Generated {
				columns = append(columns, quoteExactly(f.Name))
			}
		}
		// As text, since not every type has an equality, and some take different values for equal.
		image := func(alias string) string { return "ROW(" + alias + strings.Join(columns, ", "+alias) + ")::text" }
		live, shadow, same := r.live.from()+" l", QuoteName(r.Name)+" s", strings.Join(match, " AND ")
		updates := len(others) > 0 && len(key) > 0 && (!reinsert || acted)
		if len(key) == 0 {
			same = "false"
		} else if !updates {
			same += " AND " + image("l.") + " = " + image("s.")
		}
		add("DELETE FROM "+live, "NOT EXISTS (SELECT FROM "+shadow+" WHERE "+same+")")
		if updates {
			add("UPDATE "+live+" SET ("+strings.Join(others, ", ")+") = ROW(s."+strings.Join(others, ", s.")+") FROM "+shadow,
				same+" AND "+image("l.")+" <> "+image("s."))
		}
		list := strings.Join(columns, ", ")
		add("INSERT INTO "+QuoteName(r.live.Name)+" ("+list+") OVERRIDING SYSTEM VALUE SELECT "+list+" FROM "+shadow, "NOT EXISTS (SELECT FROM "+live+" WHERE "+same+")")
	}
	return c.Exec(ctx, "WITH "+strings.Join(steps, ", ")+" SELECT")
}

// mergeKey returns the columns by which rows of the table and of the shadow correspond, or none. It prefers a key that
// others refer to, and tells whether deleting a row could change or fail for their rows even if the row comes back.
func (c *Conn) mergeKey(ctx context.Context, r *replacement) (key []string, acted bool, err error) {
	rows, err := c.Query(ctx, "SELECT conindid, confdeltype <> 'a' FROM pg_constraint WHERE confrelid = $1::regclass ORDER BY 2 DESC", QuoteName(r.live.Name))
	acted = len(rows) > 0 && rows[0][1].Text == "t"
	for _, x := range r.live.Indexes {
		if x.Unique && r.filled.hasIndexLike(x) && (key == nil || len(rows) > 0 && rows[0][0].Text == x.OID) {
			key = x.Columns
		}
	}
	return key, acted, err
}
