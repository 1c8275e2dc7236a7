package write

import (
	"errors"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
)

// loadKnown returns a table's definition, or nil if there is no such table.
func (w *Writer) loadKnown(name model.Name) (*model.Table, error) {
	table, err := catalog.LoadTable(w.control.conn, name)
	if table != nil && table.Unknown != "" {
		return nil, errors.New(table.Unknown)
	}
	return table, err
}

// redefine takes a table from one definition to another.
func (w *Writer) redefine(before, after *model.Table) error {
	if sql := catalog.AlterSQL(before, after); sql != "" {
		return w.define(nil, catalog.QuoteNames(sql, after), true)
	}
	return nil
}

// setForeignKeys changes only the dictionary, as the session does not check foreign keys.
func (w *Writer) setForeignKeys(table *model.Table, keys []model.ForeignKey) error {
	before := table.Named(table.Name)
	before.Keys = slices.Clone(table.Keys)
	for i := range before.Keys {
		// The server does not show which keys are, and would build a new one in the place of such a key.
		before.Keys[i].Implicit = true
	}
	after := before.Named(table.Name)
	after.ForeignKeys = keys
	return w.redefine(before, after)
}

// detach drops those of the job's foreign keys that point at certain tables. A DBA's own keys stay.
func (w *Writer) detach(keys []model.ChildKey, parents ...model.Name) error {
	for _, stale := range keys {
		child, err := w.loadKnown(stale.Child)
		if err != nil {
			return err
		} else if child == nil {
			continue
		}
		at := slices.IndexFunc(child.ForeignKeys, func(key model.ForeignKey) bool {
			return slices.Contains(parents, key.Parent) && slices.EqualFunc(key.Columns, stale.Columns, strings.EqualFold)
		})
		if at < 0 {
			continue
		}
		w.Log.Infof("dropping foreign key %s of %s on %s, as the source no longer has it in this form", child.ForeignKeys[at].Name, child.Name, w.URL)
		if err := w.setForeignKeys(child, slices.Delete(slices.Clone(child.ForeignKeys), at, at+1)); err != nil {
			return err
		}
	}
	return nil
}
