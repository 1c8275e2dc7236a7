package rules

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// transformsRows tells whether the rule does more than rename.
func (r *rule) transformsRows() bool {
	return r.Where != "" || len(r.Columns) > 0 || r.ShardBy != "" || r.Broadcast
}

// sendsWhole tells whether the rule has only an exact table name, which is how a job file asks for the whole table.
func (r *rule) sendsWhole() bool {
	return r.Table != "" && r.pattern.literal() && r.To == "" && !r.transformsRows()
}

// overridesInherited tells whether the rule takes precedence over an inherited one.
func (r *rule) overridesInherited() bool { return r.transformsRows() || r.sendsWhole() }

// mayWithhold does not know the table, so it counts a new column as a masked one.
func (r *rule) mayWithhold() bool {
	return r.Where != "" || slices.ContainsFunc(r.Columns, func(c jobfile.ColumnRule) bool { return !r.copiesColumn(c.Name) })
}

func (r *rule) copiesColumn(name string) bool { return model.HasName(r.copies, name) }

// sendsByName tells whether the rule has an entry such as `ssn: ssn`, which asks to send the column.
func (r *rule) sendsByName(column string) bool {
	i := r.entry(column)
	return i >= 0 && strings.EqualFold(r.copies[i], column)
}

// ruledTable is a definition with the rule that applies to its rows. The zero value withholds nothing.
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

// checkDefaults refuses a column whose default comes from a hidden one. Unlike a generated column it holds data of its own, so it cannot just go.
func (t ruledTable) checkDefaults() error {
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

// checkWithholdsLike fails if a table that gets the rows of another would send what that one's rule withholds.
func (t ruledTable) checkWithholdsLike(parent ruledTable, same func(a, b *model.Column) bool) error {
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
			if column := &t.Columns[i]; same(secret, column) && !model.HasName(hidden, column.Name) && !t.rule.sendsByName(column.Name) {
				return fmt.Errorf("column %s of %s would send the values of %s.%s, which the rule for %s drops or masks: drop or mask it in a rule for %[2]s, %[6]s",
					column.Name, t.Name, parent.Name.Table, name, parent.rule.Table, fix)
			}
		}
	}
	return nil
}

// checkReplaces is checkWithholdsLike for a table that was built to take another's place, in which a hidden column may have a new name.
func (t ruledTable) checkReplaces(old ruledTable) error {
	if t.rule.sendsWhole() || t.Unknown != "" || t.isPlaceholder() {
		return nil
	}
	hidden := t.hidden()
	added := slices.IndexFunc(t.Columns, func(c model.Column) bool {
		return old.Index(c.Name) < 0 && !model.HasName(hidden, c.Name) && !t.rule.sendsByName(c.Name)
	})
	for _, name := range old.hidden() {
		if t.Index(name) < 0 && added >= 0 {
			return fmt.Errorf("%s is to replace %s, and has no column %s, which the rule for %s drops or masks, so that may now be %[5]s: "+
				"add `%[5]s: null` or `%[5]s: %[5]s` to its rule's columns, or leave the table out with `exclude`", t.Name, old.Name, name, old.rule.Table, t.Columns[added].Name)
		}
	}
	return t.checkWithholdsLike(old, byName)
}

// resembles tells whether t may be meant for the rows of other: it has all of its columns, or most, including a hidden one.
func (t ruledTable) resembles(other ruledTable) bool {
	var common []string
	for _, column := range other.Columns {
		if t.Index(column.Name) >= 0 {
			common = append(common, column.Name)
		}
	}
	return len(common) > 0 && len(common) == len(other.Columns) || 2*len(common) > len(other.Columns) && firstOf(common, other.hidden()) != ""
}

// checkNewTable compares a created or renamed table with an existing one. The log does not say where a new
// table's rows come from, so a table that may get withheld rows needs a rule of its own.
func (r *Rules) checkNewTable(s Statement, change model.TableChange, table, other ruledTable) error {
	named := table.rule.Table != "" && table.rule.pattern.literal() && table.rule == r.ruleFor(table.Name)
	switch {
	case !other.withholds() || !r.Selects(other.Name):
		return nil
	case change.Before != nil && r.fold(other.Name) == r.fold(table.Name), slices.Contains(shadowedTables(r.fold(table.Name)), r.fold(other.Name)):
		return table.checkReplaces(other)
	case named, change.Before != nil && r.Selects(change.Before.Name):
		return nil
	case (s.Fills || s.FromQuery) && !r.ruleFor(table.Name).mayWithhold():
		return fmt.Errorf("%s is created from a SELECT, which the log does not show, so it may hold what the rule for %s withholds: "+
			"give it a rule of its own, or leave it out with `exclude`; to send all of it, put first a rule that has only `table: %[1]s`", table.Name, other.rule.Table)
	case table.resembles(other):
		return table.checkWithholdsLike(other, byName)
	}
	return nil
}

// CheckGhost fails if a table's ghost would send what the table's rule withholds. Origins is as in checkpoint.Rebuild.
func (r *Rules) CheckGhost(table, ghost *model.Table, origins map[int]int) error {
	parent := r.ruled(table)
	return ruledTable{ghost, parent.rule}.checkWithholdsLike(parent, func(old, now *model.Column) bool { return origins[now.ID] == old.ID })
}

// CheckArrival checks a table whose definition the log has not shown, as Follow does one that is created.
func (r *Rules) CheckArrival(table *model.Table, tables *catalog.Catalog) error {
	for _, other := range tables.Tables() {
		if other.Name == table.Name || !r.MayWithhold() {
			continue
		}
		if err := r.checkNewTable(Statement{DDL: new(model.DDL)}, model.TableChange{After: table}, r.ruled(table), r.ruled(other)); err != nil {
			return err
		}
	}
	return nil
}

// CheckWithheld refuses new rules that would send what they seem meant to withhold, because a masked
// column's name is misspelt or an online schema change is already under way.
func (r *Rules) CheckWithheld(tables *catalog.Catalog) error {
	if !r.MayWithhold() {
		return nil
	}
	for _, table := range tables.Tables() {
		if !r.Selects(table.Name) {
			continue
		}
		// A table that does not bind is refused where it is needed.
		if route, err := r.Bind(table); err == nil {
			if err := route.checkMisspeltMasks(); err != nil {
				return err
			}
		}
		for _, name := range shadowedTables(table.Name) {
			if base := tables.Table(name); base != nil {
				if err := r.ruled(table).checkReplaces(r.ruled(base)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkEarlierName refuses to start before an ALTER that gave a masked column its present name. The rule would not find it in the rows before that.
func (r *Rules) checkEarlierName(change model.TableChange, rule *rule) error {
	if !r.Selects(change.Before.Name) {
		return nil
	}
	then, now := ruledTable{change.Before, rule}, ruledTable{change.After, rule}
	for _, name := range now.hidden() {
		if old := then.ColumnByID(now.Columns[now.Index(name)].ID); old != nil && !model.HasName(then.hidden(), old.Name) {
			return fmt.Errorf("column %s of %s, which its rule drops or masks, was called %s after the point in `start_from`: start after it was renamed", name, now.Name, old.Name)
		}
	}
	return nil
}

// checkAddedColumns checks an altered table like a new one, if it gains a column that a rule hides in another table. The caller holds the mutex.
func (r *Rules) checkAddedColumns(s Statement, change model.TableChange, altered ruledTable) error {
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
		other := r.ruledBy(r.inherited, table)
		if table.Name == change.Before.Name || firstOf(added, other.hidden()) == "" {
			continue
		}
		if err := r.checkNewTable(s, model.TableChange{After: change.After}, altered, other); err != nil {
			return err
		}
	}
	return nil
}

// isPlaceholder recognizes the empty table with which gh-ost reserves the name _TABLE_del during its cut-over.
func (t ruledTable) isPlaceholder() bool {
	return len(shadowedTables(t.Name)) > 0 && strings.HasSuffix(t.Name.Table, "_del") && len(t.Columns) == 1 && t.Index("id") == 0 && len(t.hidden()) == 0
}

// checkMisspeltMasks refuses a new column that looks like a misspelt mask, which would leave the real column as it is.
func (r *Route) checkMisspeltMasks() error {
	for _, written := range r.rule.Columns {
		at := r.To.Index(written.Name)
		if at < 0 || r.computed[at] == nil || written.Type != "" || r.From.Index(written.Name) >= 0 {
			continue
		}
		for i, column := range r.From.Columns {
			if reads := r.computed[at].reads; nearMiss(written.Name, column.Name) && r.rule.entry(column.Name) < 0 && (len(reads) == 0 || slices.Contains(reads, i)) {
				return fmt.Errorf("table %s has no column %s, so the rule would add one and send %s as it is: did you mean %[3]s? If not, write {value: ..., type: ...}",
					r.From.Name, written.Name, column.Name)
			}
		}
	}
	return nil
}
