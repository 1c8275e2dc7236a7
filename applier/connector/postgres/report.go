package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
		r.need("SCHEMA "+quote(table.Name.Schema), "USAGE")
	}
	r.need(QuoteName(table.Name), table.lacks(privileges...)...)
	if table.RowSecurity {
		r.refuse("row-level security applies to the role on %s, and may hide rows", table.Name)
		r.needed = append(r.needed, "ALTER ROLE "+r.role+" BYPASSRLS;")
	}
}

// err lists the problems, and then each statement on a line of its own. It is nil if nothing was found.
func (r *report) err() error {
	const mostProblems = 20
	if len(r.problems)+len(r.needed) == 0 {
		return nil
	}
	lines := slices.Clone(r.problems[:min(len(r.problems), mostProblems)])
	if more := len(r.problems) - mostProblems; more > 0 {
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
	rows, err := c.Query(ctx, "SELECT current_user")
	if err != nil {
		return nil, err
	}
	return &report{role: quote(rows[0][0].Text)}, nil
}
