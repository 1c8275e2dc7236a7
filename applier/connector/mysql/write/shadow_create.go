package write

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// CreateShadow implements endpoint.Shadows.
func (w Shadows) CreateShadow(ctx context.Context, shadow endpoint.Shadow) error {
	defer w.watch(ctx)()
	w.forgetAllTables()
	return w.explainShadow("create the shadow of", shadow.Table.Name, w.createShadow(shadow))
}

func (w Shadows) createShadow(shadow endpoint.Shadow) error {
	live, err := w.loadKnown(shadow.Table.Name)
	if err == nil {
		err = w.dropTables(shadow.Name)
	}
	if err != nil {
		return err
	}
	table, was, made := unconstrained(shadow.Table, shadow.Name), cmp.Or(shadow.Was, shadow.Table), false
	if live != nil && (was.Engine != "" && was.Engine != live.Engine || HasTransactions(live.Engine) && was.Unknown != "") {
		table.Engine = live.Engine // a DBA's choice
	}
	// The surrogate key of a partitioned table would keep its columns from taking NULL.
	pinsColumns := surrogateOf(live, was) != "" && len(live.Keys[0].Parts) > 1
	if live != nil && was.Unknown == "" && !pinsColumns && (shadow.Was != nil || fits(table, live)) {
		err := w.createLike(live, unconstrained(was, shadow.Name), table)
		if made = err == nil; isPermanent(err) {
			w.Log.Warnf("%s on %s is made anew, without the changes that a DBA may have made to it, as they do not fit its definition: %v", live.Name, w.URL, err)
			err = w.dropTables(shadow.Name)
		}
		if err != nil {
			return err
		}
	}
	if !made {
		if _, err := w.prepare(table); err != nil {
			return err
		}
	}
	if !w.control.conn.AtLeast(8, 0, 16) {
		return nil // it has no checks
	}
	return w.addChecks(shadow, live)
}

func fits(given, actual *model.Table) bool {
	b, err := newBinding(given, actual)
	return err == nil && len(b.written) > 0
}

// unconstrained returns a copy of a definition without checks and foreign keys, whose columns and keys may be edited.
func unconstrained(table *model.Table, name model.Name) *model.Table {
	bare := table.Named(name)
	bare.Checks, bare.ForeignKeys, bare.Columns, bare.Keys = nil, nil, slices.Clone(table.Columns), slices.Clone(table.Keys)
	return bare
}

// createLike copies the live table's definition, and then repeats on it what the source has changed between was and table.
func (w Shadows) createLike(live, was, table *model.Table) error {
	if err := w.define(nil, "CREATE TABLE "+table.Name.Quoted()+" LIKE "+live.Name.Quoted(), true); err != nil {
		return err
	}
	copied, err := w.loadKnown(table.Name)
	if err != nil {
		return err
	}
	// Checks would keep their columns from changing.
	if err := w.redefine(copied, unconstrained(copied, table.Name)); err != nil {
		return err
	}
	table = unconstrained(table, table.Name)
	rebaseKeys(copied, was, table)
	rebaseColumns(copied, was, table)
	was.Engine = copied.Engine
	return w.redefine(was, catalog.Aligned(was, table))
}

// rebaseColumns edits was and table so that their difference suits the actual table. A column that the
// source has not changed keeps the actual definition, and one that is missing is added.
func rebaseColumns(actual, was, table *model.Table) {
	was.Columns = slices.DeleteFunc(was.Columns, func(c model.Column) bool { return actual.Index(c.Name) < 0 })
	for i, now := range table.Columns {
		at, old := actual.Index(now.Name), was.Index(now.Name)
		switch {
		case at < 0:
		case old < 0:
			// A DBA has added it ahead of the job.
			was.Columns = append(was.Columns, actual.Columns[at])
		case sameColumn(was.Columns[old], now):
			was.Columns[old], table.Columns[i] = actual.Columns[at], actual.Columns[at]
		}
	}
	for i := range was.Columns {
		was.Columns[i].ID = i + 1
	}
}

func sameColumn(a, b model.Column) bool {
	if a.ID = b.ID; a.Definition != "" {
		return a.Name == b.Name && a.Definition == b.Definition
	}
	return reflect.DeepEqual(a, b)
}

// rebaseKeys is rebaseColumns for keys. One that a DBA has dropped or changed stays so, unless it went with a column, or told the rows apart.
func rebaseKeys(actual, was, table *model.Table) {
	named := func(keys []model.Key, name string) int {
		return slices.IndexFunc(keys, func(k model.Key) bool { return strings.EqualFold(k.Name, name) })
	}
	var base []model.Key
	for _, old := range was.Keys {
		now := named(table.Keys, old.Name)
		damaged := old.Unique && actual.Identity() == nil ||
			slices.ContainsFunc(old.Parts, func(part model.KeyPart) bool { return part.Column != "" && actual.Index(part.Column) < 0 })
		if now >= 0 && !damaged && reflect.DeepEqual(old, table.Keys[now]) {
			table.Keys = slices.Delete(table.Keys, now, now+1)
		} else if at := named(actual.Keys, old.Name); at >= 0 {
			base = append(base, actual.Keys[at])
		}
	}
	for _, now := range table.Keys {
		if at := named(actual.Keys, now.Name); at >= 0 && named(base, now.Name) < 0 {
			base = append(base, actual.Keys[at])
		}
	}
	was.Keys = base
}

// addChecks gives an empty shadow its checks. MySQL copies a table to add or rename a check that is enforced, which is too slow
// for the swap. So the shadow has the names from the start, and the live table, which stands still, gets stand-ins that are not enforced.
func (w Shadows) addChecks(shadow endpoint.Shadow, live *model.Table) error {
	bare, err := w.loadKnown(shadow.Name)
	if err != nil {
		return err
	}
	checked := bare.Named(bare.Name)
	checked.Checks = successorsOf(shadow, withOwnCheckNames(live, shadow), bare, func(t *model.Table) []model.Check { return t.Checks },
		func(c model.Check) constraint { return constraint{name: c.Name, columns: c.Expression.Inputs()} })
	if len(checked.Checks) == 0 {
		return nil
	}
	var wanted []string
	for i, check := range checked.Checks {
		checked.Checks[i].Name, _ = automaticOnShadow(shadow, checkInfix, check.Name)
		wanted = append(wanted, checked.Checks[i].Name)
	}
	if live != nil {
		if err := w.impatiently(func() error { return w.redefine(live, withStandInChecks(live, wanted)) }); err != nil {
			return err
		}
	}
	taken, err := w.constraintNames(shadow.Name.Schema, "CHECK")
	if err != nil {
		return err
	}
	for i, name := range wanted {
		if model.HasName(taken, name) {
			w.Log.Warnf("check %s of %s gets another name on %s, where another table has one of that name", name, shadow.Table.Name, w.URL)
			checked.Checks[i].Name = displacedName(shadow.Name, checkInfix, i+1)
		}
	}
	return w.redefine(bare, checked)
}

func (w Shadows) constraintNames(schema, kind string) (names []string, err error) {
	rows, err := w.control.conn.Query("SELECT constraint_name AS name FROM information_schema.table_constraints WHERE table_schema = " +
		sqllex.QuoteString(schema) + " AND constraint_type = '" + kind + "'")
	for _, row := range rows {
		names = append(names, row["name"])
	}
	return names, err
}

// withStandInChecks returns a table that has given up the wanted names.
func withStandInChecks(live *model.Table, wanted []string) *model.Table {
	table := live.Named(live.Name)
	table.Checks = slices.Clone(live.Checks)
	for i, check := range table.Checks {
		prefix := standInPrefix
		if check.Unenforced {
			prefix = unenforcedPrefix
		}
		if model.HasName(wanted, check.Name) {
			table.Checks[i].Name, table.Checks[i].Unenforced = standIn(prefix, check.Name), true
		}
	}
	return table
}

// withOwnCheckNames undoes what withStandInChecks did for an earlier shadow. Live may be nil.
func withOwnCheckNames(live *model.Table, shadow endpoint.Shadow) *model.Table {
	if live == nil {
		return nil
	}
	var known []string
	for _, check := range slices.Concat(shadow.Table.Checks, cmp.Or(shadow.Was, shadow.Table).Checks) {
		known = append(known, check.Name)
	}
	table := live.Named(live.Name)
	table.Checks = slices.Clone(live.Checks)
	for i, check := range table.Checks {
		for _, prefix := range []string{standInPrefix, unenforcedPrefix} {
			if name, is := standsFor(prefix, check.Name, known); is {
				table.Checks[i].Name, table.Checks[i].Unenforced = name, prefix == unenforcedPrefix
			}
		}
	}
	return table
}
