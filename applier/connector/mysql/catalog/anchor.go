package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// afterPlace is the clause AFTER, which places a column.
type afterPlace struct {
	start, end int
	column     string
}

// Reanchor rewrites an ALTER for a table with other columns. For a column that the statement names only after AFTER,
// instead returns the one to name there, or "" for FIRST. Such a column then leaves ddl.Columns.
func Reanchor(ddl *model.DDL, instead func(column string) (string, bool)) {
	p := newParser(ddl.SQL, ddl.Session)
	if s, err := readStatement(p); err != nil || s.problem != nil {
		return
	}
	otherUses := map[string]int{}
	for _, word := range p.columns {
		otherUses[strings.ToLower(word)]++
	}
	for _, a := range p.afters {
		otherUses[strings.ToLower(a.column)]--
	}
	var out strings.Builder
	done, replaced := 0, map[string]bool{}
	for _, a := range p.afters {
		column, found := instead(a.column)
		if !found || otherUses[strings.ToLower(a.column)] > 0 {
			continue
		}
		clause := "FIRST"
		if column != "" {
			clause = "AFTER " + sqllex.QuoteName(column)
		}
		out.WriteString(ddl.SQL[done:a.start] + clause)
		done, replaced[strings.ToLower(a.column)] = a.end, true
	}
	ddl.SQL = out.String() + ddl.SQL[done:]
	ddl.Columns = slices.DeleteFunc(slices.Clone(ddl.Columns), func(name string) bool { return replaced[strings.ToLower(name)] })
}
