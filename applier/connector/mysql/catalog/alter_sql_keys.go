package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// sameIndex compares all of two keys but their names and their visibility.
func (d difference) sameIndex(old, now model.Key) bool {
	oldOptions, _ := cutVisibility(old)
	options, _ := cutVisibility(now)
	return old.Primary == now.Primary && old.Unique == now.Unique && old.Kind == now.Kind && oldOptions == options &&
		slices.EqualFunc(old.Parts, now.Parts, func(a, b model.KeyPart) bool {
			return a.Prefix == b.Prefix && a.Descending == b.Descending && d.sameColumn(a.Column, b.Column) && d.sameExpression(a.Expression, b.Expression)
		})
}

// cutVisibility returns a key's other options, and VISIBLE or INVISIBLE.
func cutVisibility(k model.Key) (options, visibility string) {
	for _, t := range sqllex.Tokens(k.Options, sqllex.Dialect{}) {
		if t.Is("INVISIBLE") {
			return strings.TrimSpace(strings.TrimSpace(k.Options[:t.Start]) + k.Options[t.End:]), "INVISIBLE"
		}
	}
	return k.Options, "VISIBLE"
}

// keptKeys returns for each of after's keys the position of before's that becomes it, or -1.
func (d difference) keptKeys() []int {
	origins := make([]int, len(d.after.Keys))
	for i, now := range d.after.Keys {
		origins[i] = slices.IndexFunc(d.before.Keys, func(old model.Key) bool { return old.Name == now.Name && d.sameIndex(old, now) })
	}
	for i, now := range d.after.Keys {
		for j, old := range d.before.Keys {
			if origins[i] < 0 && !slices.Contains(origins, j) && old.Options == now.Options && d.sameIndex(old, now) {
				origins[i] = j
			}
		}
	}
	return origins
}

func (d difference) keys() (clauses []string) {
	origins, foreignKeys := d.keptKeys(), d.addedForeignKeys()
	// MySQL drops a key that a foreign key once brought, if a new one starts with its column. A loaded definition does not tell such keys.
	var newLeads []string
	for _, f := range foreignKeys {
		newLeads = append(newLeads, f.Columns[0])
	}
	for i, now := range d.after.Keys {
		if origins[i] < 0 {
			newLeads = append(newLeads, now.Parts[0].Column)
		}
	}
	mayGiveWay := func(old, now model.Key) bool {
		return !now.Unique && model.HasName(newLeads, now.Parts[0].Column) && (old.Implicit ||
			slices.ContainsFunc(d.before.ForeignKeys, func(f model.ForeignKey) bool { return f.Columns[0] == old.Parts[0].Column }))
	}
	for i, now := range d.after.Keys {
		if origins[i] >= 0 {
			switch old := d.before.Keys[origins[i]]; {
			case old.Options == now.Options:
				// A key that was renamed, if only to its own name, no longer gives way.
				if old.Name != now.Name || mayGiveWay(old, now) {
					clauses = append(clauses, "RENAME KEY "+sqllex.QuoteName(old.Name)+" TO "+sqllex.QuoteName(now.Name))
				}
				continue
			case !mayGiveWay(old, now):
				_, visibility := cutVisibility(now)
				clauses = append(clauses, "ALTER INDEX "+sqllex.QuoteName(now.Name)+" "+visibility)
				continue
			}
			origins[i] = -1
		}
		// As in CreateSQL, an implicit key is left to its foreign key.
		if !now.Implicit || !slices.ContainsFunc(foreignKeys, func(f model.ForeignKey) bool { return createsKey(f, now) }) || hasOverlappingKey(d.after, now) {
			clauses = append(clauses, "ADD "+keySQL(now))
		}
	}
	var drops []string
	for j, old := range d.before.Keys {
		switch {
		case slices.Contains(origins, j):
		case old.Primary:
			drops = append(drops, "DROP PRIMARY KEY")
		default:
			drops = append(drops, "DROP KEY "+sqllex.QuoteName(old.Name))
		}
	}
	return append(drops, clauses...)
}

func (d difference) sameForeignKey(old, now model.ForeignKey) bool {
	sameParent := old.Parent == now.Parent && slices.EqualFunc(old.ParentColumns, now.ParentColumns, strings.EqualFold)
	if old.Parent == d.before.Name {
		sameParent = (now.Parent == d.after.Name || now.Parent == old.Parent) && slices.EqualFunc(old.ParentColumns, now.ParentColumns, d.sameColumn)
	}
	return sameParent && old.Name == now.Name && old.OnDelete == now.OnDelete && old.OnUpdate == now.OnUpdate && slices.EqualFunc(old.Columns, now.Columns, d.sameColumn)
}

func (d difference) addedForeignKeys() []model.ForeignKey {
	return slices.DeleteFunc(slices.Clone(d.after.ForeignKeys), func(now model.ForeignKey) bool {
		return slices.ContainsFunc(d.before.ForeignKeys, func(old model.ForeignKey) bool { return d.sameForeignKey(old, now) })
	})
}

func (d difference) foreignKeys() (clauses []string) {
	for _, old := range d.before.ForeignKeys {
		if !slices.ContainsFunc(d.after.ForeignKeys, func(now model.ForeignKey) bool { return d.sameForeignKey(old, now) }) {
			clauses = append(clauses, "DROP FOREIGN KEY "+sqllex.QuoteName(old.Name))
		}
	}
	for _, now := range d.addedForeignKeys() {
		if now.Parent == d.after.Name {
			now.Parent = d.before.Name
		}
		clauses = append(clauses, "ADD "+ForeignKeySQL(now))
	}
	return clauses
}

func (d difference) checks() (clauses []string) {
	same := func(old, now model.Check) bool {
		return old.Name == now.Name && d.sameExpression(old.Expression, now.Expression)
	}
	for _, old := range d.before.Checks {
		if !slices.ContainsFunc(d.after.Checks, func(now model.Check) bool { return same(old, now) }) {
			clauses = append(clauses, "DROP CHECK "+sqllex.QuoteName(old.Name))
		}
	}
	for _, now := range d.after.Checks {
		switch i := slices.IndexFunc(d.before.Checks, func(old model.Check) bool { return same(old, now) }); {
		case i < 0:
			clauses = append(clauses, "ADD "+checkSQL(now))
		case now.Unenforced && !d.before.Checks[i].Unenforced:
			clauses = append(clauses, "ALTER CHECK "+sqllex.QuoteName(now.Name)+" NOT ENFORCED")
		case !now.Unenforced && d.before.Checks[i].Unenforced:
			clauses = append(clauses, "ALTER CHECK "+sqllex.QuoteName(now.Name)+" ENFORCED")
		}
	}
	return clauses
}
