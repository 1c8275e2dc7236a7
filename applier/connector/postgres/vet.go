package postgres

import (
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// vetTable notes all in a target's table that would change or lose the rows of a definition.
func (r *report) vetTable(policy endpoint.Policy, table *model.Table, described *relation) {
	if len(described.Triggers) > 0 && !policy.Accepts(endpoint.AcceptTriggers) {
		r.refuse("%s has triggers or rules, which would fire on the job's writes (%s): disable them until the job has ended, or say `accept: [%s]`",
			table.Name, grants.Some(described.Triggers), endpoint.AcceptTriggers)
	}
	if len(described.NotDurable) > 0 {
		r.refuse("a crash could lose rows of %s that the job has recorded as written, as they would lie in unlogged or foreign tables (%s): use ALTER TABLE ... SET LOGGED, or a local table",
			table.Name, grants.Some(described.NotDurable))
	}
	fed := map[string]bool{}
	for i := range table.Columns {
		column := &table.Columns[i]
		if f := described.field(column.Name); f == nil {
			r.refuse("%v", errNoColumn(table.Name, column.Name))
		} else {
			fed[f.Name] = true
			r.vetColumn(described, column, f)
		}
	}
	for _, s := range described.Sequences {
		if fed[s.Column] && s.counts(described) {
			r.need("SEQUENCE "+s.Name, s.lacks("SELECT", "UPDATE")...)
		} else if !fed[s.Column] && !s.Identity && table.Unknown == "" && len(s.lacks("USAGE", "UPDATE")) == 2 {
			r.need("SEQUENCE "+s.Name, "USAGE")
		}
	}
}

func (r *report) vetColumn(described *relation, column *model.Column, f *field) {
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
