package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// report collects all that keeps a job from one PostgreSQL database.
type report struct {
	problems []string
	// role is the session's, as SQL.
	role string
	// needed are the statements that give the role what it lacks. advised are listed along with them, and refuse no job.
	needed, advised []string
}

func (r *report) refuse(format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf(format, args...))
}

// grant returns the statement for privileges on an object, or none for none.
func (r *report) grant(on string, privileges ...string) []string {
	if len(privileges) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("GRANT %s ON %s TO %s;", strings.Join(privileges, ", "), on, r.role)}
}

func (r *report) need(on string, privileges ...string) {
	r.needed = append(r.needed, r.grant(on, privileges...)...)
}

// needTable notes what the role lacks to reach all rows of a table with these privileges.
func (r *report) needTable(table *relation, privileges ...string) {
	if !table.SchemaUsable {
		r.need("SCHEMA "+quoteSchema(table.Name.Schema), "USAGE")
	}
	r.need(QuoteName(table.Name), table.lacks(privileges...)...)
	if table.RowSecurity {
		r.refuse("row-level security applies to the role on %s, and may hide rows", table.Name)
		r.needed = append(r.needed, "ALTER ROLE "+r.role+" BYPASSRLS;")
	}
}

// err lists the problems, and then each statement on a line of its own. It is nil if nothing was found.
func (r *report) err() error {
	const maxProblems = 20
	if len(r.problems)+len(r.needed) == 0 {
		return nil
	}
	lines := slices.Clone(r.problems[:min(len(r.problems), maxProblems)])
	if more := len(r.problems) - maxProblems; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	if len(r.needed) > 0 {
		statements := slices.Concat(r.needed, r.advised)
		slices.Sort(statements)
		lines = append(lines, "the role "+r.role+" lacks privileges. To grant them, run in that database:\n    "+strings.Join(slices.Compact(statements), "\n    "))
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// newReport learns the session's role.
func (c *Conn) newReport(ctx context.Context) (*report, error) {
	role, err := c.queryText(ctx, "SELECT current_user")
	return &report{role: quote(role)}, err
}

// checkTable notes everything in a target's table that would change or lose the rows of a definition.
func (r *report) checkTable(policy endpoint.Policy, table *model.Table, described *relation) {
	if len(described.Triggers) > 0 && !policy.Accepts(endpoint.AcceptTriggers) {
		r.refuse("%s has triggers or rules, which would fire on the job's writes (%s): disable them until the job has ended, or say `accept: [%s]`",
			table.Name, grants.Some(described.Triggers), endpoint.AcceptTriggers)
	}
	if len(described.NotDurable) > 0 {
		r.refuse("a crash could lose rows of %s that the job has recorded as written, as they would lie in unlogged or foreign tables (%s): use ALTER TABLE ... SET LOGGED, or a local table",
			table.Name, grants.Some(described.NotDurable))
	}
	written := map[string]bool{}
	for i := range table.Columns {
		column := &table.Columns[i]
		if f := described.field(column.Name); f == nil {
			r.refuse("%v", errNoColumn(table.Name, column.Name))
		} else {
			written[f.Name] = true
			r.checkColumn(described, column, f)
		}
	}
	for _, s := range described.Sequences {
		if written[s.Column] && s.counts(described) {
			r.need("SEQUENCE "+s.Name, s.lacks("SELECT", "UPDATE")...)
		} else if !written[s.Column] && !s.Identity && table.Unknown == "" && len(s.lacks("USAGE", "UPDATE")) == 2 {
			r.need("SEQUENCE "+s.Name, "USAGE")
		}
	}
}

func (r *report) checkColumn(described *relation, column *model.Column, f *field) {
	inUniqueKey := slices.ContainsFunc(described.Indexes, func(x index) bool { return x.Unique && slices.Contains(x.Columns, f.Name) })
	switch {
	case f.Generated && column.Generated == "":
		r.refuse("column %s of %s is generated, and would not take the source's values: use ALTER COLUMN ... DROP EXPRESSION, or drop it with a rule (columns: {%[1]s: null})",
			column.Name, described.Name)
	case f.Folds && inUniqueKey && column.Class() == model.Text && !strings.HasSuffix(column.Collation, "_ci"):
		r.refuse("column %s of %s is in a unique key and takes values for equal that the source tells apart, so one row could replace another: make it text, with a deterministic collation",
			column.Name, described.Name)
	case f.Base == "money" && !described.PlainMoney:
		r.refuse("column %s of %s is money, and lc_monetary would misread 1.25: make it numeric", column.Name, described.Name)
	}
}
