package rules

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
)

// shapes tells a rule that does more than rename.
func (r *rule) shapes() bool {
	return r.Where != "" || len(r.Columns) > 0 || r.ShardBy != "" || r.Broadcast
}

// sendsWhole tells a rule that has only a table's exact name. That is how a job file says to withhold nothing of it.
func (r *rule) sendsWhole() bool {
	return r.Table != "" && r.pattern.literal() && r.To == "" && !r.shapes()
}

// decides tells a rule that leaves no room for an inherited one.
func (r *rule) decides() bool { return r.shapes() || r.sendsWhole() }

// mayWithhold judges a rule without its table, so a new column counts like one that is masked.
func (r *rule) mayWithhold() bool {
	for _, column := range r.Columns {
		if !r.copiesColumn(column.Name) {
			return true
		}
	}
	return r.Where != ""
}

func (r *rule) copiesColumn(name string) bool { return model.HasName(r.copies, name) }

// releases tells an entry such as `ssn: ssn`, which asks for a column by name.
func (r *rule) releases(column string) bool {
	i := r.entry(column)
	return i >= 0 && strings.EqualFold(r.copies[i], column)
}

// ruledTable is a definition with the rule that shapes its rows. The zero value withholds nothing.
type ruledTable struct {
	*model.Table
	rule *rule
}

// hidden names the columns whose values the rule does not send: those that it drops or masks, and those generated from them.
func (t ruledTable) hidden() (names []string) {
	for found := t.rule != nil && len(t.rule.Columns) > 0; found; {
		found = false
		for i := range t.Columns {
			column := &t.Columns[i]
			if model.HasName(names, column.Name) || t.rule.copiesColumn(column.Name) {
				continue
			}
			if t.rule.entry(column.Name) >= 0 || column.Generated != "" && firstOf(column.Computation().Inputs(), names) != "" {
				names, found = append(names, column.Name), true
			}
		}
	}
	return names
}

// firstOf returns the first of some names that is among others, or "".
func firstOf(names, among []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return model.HasName(among, name) }); i >= 0 {
		return names[i]
	}
	return ""
}

func (t ruledTable) withholds() bool {
	return t.rule != nil && (t.rule.Where != "" || len(t.hidden()) > 0 || t.Unknown != "" && t.rule.mayWithhold())
}

func (r *Rules) ruled(table *model.Table) ruledTable {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return ruledTable{table, r.ruleFor(r.originOf(table))}
}

// vetDefaults refuses a column whose default comes from a hidden one. Unlike a generated column it holds data of its own, so it cannot just go.
func (t ruledTable) vetDefaults() error {
	hidden := t.hidden()
	for i := 0; len(hidden) > 0 && i < len(t.Columns); i++ {
		column := &t.Columns[i]
		if input := firstOf(column.Computation().Inputs(), hidden); input != "" && !model.HasName(hidden, column.Name) && !t.rule.copiesColumn(column.Name) {
			return fmt.Errorf("column %[1]s takes its default from %[2]s, which the rule drops or masks: add `%[1]s: null` to the rule's columns to drop it too, or `%[1]s: %[1]s` to send it",
				column.Name, input)
		}
	}
	return nil
}

// A column of one table is found in another by its ID, if DDL made the one from the other, and else by its name.
func byID(a, b *model.Column) bool   { return a.ID == b.ID }
func byName(a, b *model.Column) bool { return strings.EqualFold(a.Name, b.Name) }

// keepsSecretsOf fails if a table that gets the rows of another would send what that one's rule withholds.
func (t ruledTable) keepsSecretsOf(parent ruledTable, same func(a, b *model.Column) bool) error {
	if !parent.withholds() || t.rule.sendsWhole() {
		return nil
	}
	fix := fmt.Sprintf("or leave the table out with `exclude`; to send all of it, put first a rule that has only `table: %s`", t.Name)
	if parent.rule.Where != "" && t.rule.Where == "" {
		return fmt.Errorf("%s may get the rows of %s, and would send those that the rule for %s filters out: give it a rule with `where`, %s", t.Name, parent.Name, parent.rule.Table, fix)
	}
	hidden := t.hidden()
	for _, name := range parent.hidden() {
		secret := &parent.Columns[parent.Index(name)]
		for i := range t.Columns {
			if column := &t.Columns[i]; same(secret, column) && !model.HasName(hidden, column.Name) && !t.rule.releases(column.Name) {
				return fmt.Errorf("column %s of %s would send the values of %s.%s, which the rule for %s drops or masks: drop or mask it in a rule for %[2]s, %[6]s",
					column.Name, t.Name, parent.Name.Table, name, parent.rule.Table, fix)
			}
		}
	}
	return nil
}

// succeeds is keepsSecretsOf for a table that was built to take another's place, in which a hidden column may have a new name.
func (t ruledTable) succeeds(old ruledTable) error {
	if t.rule.sendsWhole() || t.Unknown != "" || t.isPlaceholder() {
		return nil
	}
	hidden := t.hidden()
	novel := slices.IndexFunc(t.Columns, func(c model.Column) bool {
		return old.Index(c.Name) < 0 && !model.HasName(hidden, c.Name) && !t.rule.releases(c.Name)
	})
	for _, name := range old.hidden() {
		if t.Index(name) < 0 && novel >= 0 {
			return fmt.Errorf("%s is to replace %s, and has no column %s, which the rule for %s drops or masks, so that may now be %[5]s: "+
				"add `%[5]s: null` or `%[5]s: %[5]s` to its rule's columns, or leave the table out with `exclude`", t.Name, old.Name, name, old.rule.Table, t.Columns[novel].Name)
		}
	}
	return t.keepsSecretsOf(old, byName)
}

// resembles tells a table that may be meant to hold the rows of another: it has all of its columns, or most of them with a hidden one.
func (t ruledTable) resembles(other ruledTable) bool {
	var common []string
	for _, column := range other.Columns {
		if t.Index(column.Name) >= 0 {
			common = append(common, column.Name)
		}
	}
	return len(common) > 0 && len(common) == len(other.Columns) || 2*len(common) > len(other.Columns) && firstOf(common, other.hidden()) != ""
}

// vetNewcomer judges a table that comes under a new name against one that was there. The log does not say where a
// new table's rows are selected from, so one that may get those of a table with a rule needs a rule itself.
func (r *Rules) vetNewcomer(s Statement, change model.TableChange, newcomer, other ruledTable) error {
	named := newcomer.rule.Table != "" && newcomer.rule.pattern.literal() && newcomer.rule == r.ruleFor(newcomer.Name)
	switch {
	case !other.withholds() || !r.Selects(other.Name):
		return nil
	case change.Before != nil && r.fold(other.Name) == r.fold(newcomer.Name), slices.Contains(shadowed(r.fold(newcomer.Name)), r.fold(other.Name)):
		return newcomer.succeeds(other)
	case named, change.Before != nil && r.Selects(change.Before.Name):
		return nil
	case s.Fills && !r.ruleFor(newcomer.Name).mayWithhold():
		return fmt.Errorf("%s is created from a SELECT, which the log does not show, so it may hold what the rule for %s withholds: "+
			"give it a rule of its own, or leave it out with `exclude`; to send all of it, put first a rule that has only `table: %[1]s`", newcomer.Name, other.rule.Table)
	case newcomer.resembles(other):
		return newcomer.keepsSecretsOf(other, byName)
	}
	return nil
}

// Vet refuses new rules that would send what they seem meant to withhold: by a slip in a
// masked column's name, or through an online schema change that is already under way.
func (r *Rules) Vet(tables *catalog.Catalog) error {
	if !r.MayWithhold() {
		return nil
	}
	for _, table := range tables.Tables() {
		if !r.Selects(table.Name) {
			continue
		}
		// A table that does not bind is refused where it is needed.
		if route, err := r.Bind(table); err == nil {
			if err := route.vetNewColumns(); err != nil {
				return err
			}
		}
		for _, name := range shadowed(table.Name) {
			if base := tables.Table(name); base != nil {
				if err := r.ruled(table).succeeds(r.ruled(base)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// vetPast refuses to start before an ALTER that gave a masked column its present name. The rule would not find it in the rows before that.
func (r *Rules) vetPast(change model.TableChange, rule *rule) error {
	if !r.Selects(change.Before.Name) {
		return nil
	}
	then, now := ruledTable{change.Before, rule}, ruledTable{change.After, rule}
	for _, name := range now.hidden() {
		id := now.Columns[now.Index(name)].ID
		if i := slices.IndexFunc(then.Columns, func(c model.Column) bool { return c.ID == id }); i >= 0 && !model.HasName(then.hidden(), then.Columns[i].Name) {
			return fmt.Errorf("column %s of %s, which its rule drops or masks, was called %s after the point in `start_from`: start after it was renamed", name, now.Name, then.Columns[i].Name)
		}
	}
	return nil
}

// SameRule tells whether two routes filter, reshape and shard rows alike.
func (r *Route) SameRule(other *Route) bool {
	a, b := r.rule, other.rule
	return a.Where == b.Where && slices.Equal(a.Columns, b.Columns) && a.ShardBy == b.ShardBy && slices.Equal(a.Buckets, b.Buckets) && a.Broadcast == b.Broadcast
}

// Inputs returns the positions in From of the columns whose values the rule's expressions read.
func (r *Route) Inputs() (positions []int) {
	for _, e := range append([]*expression{r.where, r.shardBy}, r.computed...) {
		if e != nil {
			positions = append(positions, e.reads...)
		}
	}
	return positions
}
