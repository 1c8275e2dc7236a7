package rules

import (
	"maps"
	"slices"
	"strings"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// goneColumns has, by the folded name that a rule is for, the columns that it drops and that the source has dropped too.
// Only those may be missing: any other might be misspelt, or be there under a new name.
type goneColumns map[model.Name][]string

func (g goneColumns) list() (list []checkpoint.Inheritance) {
	for _, name := range slices.SortedFunc(maps.Keys(g), model.Name.Compare) {
		list = append(list, checkpoint.Inheritance{Table: name, From: name, Gone: g[name]})
	}
	return list
}

// noteGone takes an ALTER of a table that follows the rule for origin. The caller holds the mutex.
func (r *Rules) noteGone(origin model.Name, change model.TableChange) {
	key := r.fold(origin)
	for _, written := range r.ruleFor(origin).Columns {
		at := change.Before.Index(written.Name)
		if written.Expression != "" || at < 0 || change.After.Unknown != "" || model.HasName(r.gone[key], written.Name) {
			continue
		}
		if !slices.ContainsFunc(change.After.Columns, func(c model.Column) bool { return byID(&c, &change.Before.Columns[at]) }) {
			r.gone[key] = append(slices.Clone(r.gone[key]), written.Name)
		}
	}
}

// vetGrowth judges a table that an ALTER gives a column which a rule hides elsewhere, as if it were created with it. The caller holds the mutex.
func (r *Rules) vetGrowth(s Statement, change model.TableChange, grown ruledTable) error {
	var added []string
	for _, column := range change.After.Columns {
		if change.Before.Index(column.Name) < 0 {
			added = append(added, column.Name)
		}
	}
	if len(added) == 0 {
		return nil
	}
	for _, table := range s.Before.Tables() {
		other := ruledTable{table, r.ruleFor(r.origin(r.inherited, table.Name))}
		if table.Name == change.Before.Name || firstOf(added, other.hidden()) == "" {
			continue
		}
		if err := r.vetNewcomer(s, model.TableChange{After: change.After}, grown, other); err != nil {
			return err
		}
	}
	return nil
}

// isPlaceholder tells the empty table with which gh-ost reserves the old table's next name during its cut-over.
func (t ruledTable) isPlaceholder() bool {
	return len(shadowed(t.Name)) > 0 && strings.HasSuffix(t.Name.Table, "_del") && len(t.Columns) == 1 && t.Index("id") == 0 && len(t.hidden()) == 0
}

// Anchor returns the target's column that stands where a source column does, or else the nearest before it, or "" for
// the first place. There is no answer if that is another of the columns which an ALTER names, as it may move.
func (r *Route) Anchor(column string, named []string) (anchor string, found bool) {
	at := r.From.Index(column)
	for i := at; i >= 0; i-- {
		from := &r.From.Columns[i]
		if j := slices.IndexFunc(r.To.Columns, func(c model.Column) bool { return byID(&c, from) }); j >= 0 {
			return r.To.Columns[j].Name, i == at || !model.HasName(named, from.Name)
		}
	}
	return "", at >= 0
}
