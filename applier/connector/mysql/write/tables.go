package write

import (
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
)

// createTable makes a table in a form that the target takes, unless it has one of that name.
func (w *Writer) createTable(like *model.Session, table *model.Table) error {
	strict, err := w.strictness()
	if err != nil {
		return err
	}
	if _, err := w.foldsNames(); err != nil {
		return err
	}
	sqlOf := func(table *model.Table) string {
		// Automatic names of constraints begin with the table's name as the server keeps it.
		create := catalog.CreateSQL(table, func(name model.Name) model.Name { return fold(w.lowerCase == "1", name) })
		return strings.Replace(catalog.QuoteNames(create, table), "CREATE TABLE ", "CREATE TABLE IF NOT EXISTS ", 1)
	}
	made := *table
	if strict.narrowRows && made.Engine == "innodb" && !slices.ContainsFunc(made.Options, func(option string) bool {
		return strings.HasPrefix(option, "ROW_FORMAT=") || strings.HasPrefix(option, "KEY_BLOCK_SIZE=")
	}) {
		made.Options = append(slices.Clone(made.Options), "ROW_FORMAT=DYNAMIC")
	}
	if strict.wantsKey(table) {
		w.Log.Infof("%s has no primary key, on which %s insists: if the job creates it there, it gets the invisible column %s", table.Name, w.URL, surrogateColumn)
		return w.define(like, sqlOf(strict.withSurrogate(&made)), true)
	}
	return w.define(like, sqlOf(&made), true)
}

// alterTable repeats an ALTER TABLE in a form that suits the target's version, its settings and the table that it has.
func (w *Writer) alterTable(transaction *model.Transaction) error {
	ddl, change := transaction.DDL, transaction.DDL.Tables[0]
	strict, err := w.strictness()
	if err != nil {
		return err
	}
	actual, err := catalog.LoadTable(w.control.conn, change.Before.Name)
	if err != nil {
		return err
	}
	first, err := strict.surrogateClauses(change, actual)
	if err != nil {
		return err
	}
	statement := catalog.Adapt(ddl, catalog.Adaptation{Found: withoutSurrogate(actual, change.Before), First: first, Knows0900: w.control.conn.AtLeast(8, 0, 0)})
	if err := w.once(transaction, &ddl.Session, statement); err != nil {
		return err
	}
	return w.alignNames(change)
}

// alignNames gives the keys and foreign keys that an ALTER has added the names that they got on the source. It may be repeated.
func (w *Writer) alignNames(change model.TableChange) error {
	before, after := change.Before, change.After
	keys := slices.DeleteFunc(slices.Clone(after.Keys), func(k model.Key) bool {
		return slices.ContainsFunc(before.Keys, func(old model.Key) bool { return old.Name == k.Name && len(old.Parts) == len(k.Parts) })
	})
	foreignKeys := slices.DeleteFunc(slices.Clone(after.ForeignKeys), func(k model.ForeignKey) bool {
		return slices.ContainsFunc(before.ForeignKeys, func(old model.ForeignKey) bool { return old.Name == k.Name })
	})
	if len(keys)+len(foreignKeys) == 0 {
		return nil
	}
	// A foreign key is renamed by adding it anew, which can rename its index. So those come first.
	for _, clausesFor := range []func(actual *model.Table) []string{
		func(actual *model.Table) []string { return catalog.RenameForeignKeys(foreignKeys, after, actual) },
		func(actual *model.Table) []string { return catalog.RenameKeys(keys, after, actual) },
	} {
		actual, err := catalog.LoadTable(w.control.conn, after.Name)
		if err != nil || actual == nil {
			return err
		}
		clauses := strings.Join(clausesFor(actual), ", ")
		if clauses == "" {
			continue
		}
		// Later statements find a key by its columns too, so a name that is taken stops nothing.
		if err := w.define(nil, "ALTER TABLE "+after.Name.Quoted()+" "+clauses, true); isPermanent(err) {
			w.Log.Warnf("%s on %s keeps other names of its keys than the source has: %v", after.Name, w.URL, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// renameTables leaves out the steps that change only the case of a name, on a server that ignores it.
func (w *Writer) renameTables(transaction *model.Transaction) error {
	folds, err := w.foldsNames()
	var steps []string
	for _, change := range transaction.DDL.Tables {
		if from, to := change.Before.Name, change.After.Name; fold(folds, from) != fold(folds, to) {
			steps = append(steps, from.Quoted()+" TO "+to.Quoted())
		}
	}
	if err != nil || len(steps) == 0 {
		return err
	}
	return w.once(transaction, nil, "RENAME TABLE "+strings.Join(steps, ", "))
}
