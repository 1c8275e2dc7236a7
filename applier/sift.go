package applier

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// alteration is what a statement means for the targets.
type alteration struct {
	item *endpoint.Item
	// steps are the tables that change on the targets.
	steps []alterStep
	// arrivals are the tables that it creates, also those that merge into one which the targets have.
	arrivals []alterStep
	// orphaned is a table that it creates under one of the names in checkpoint.Lineage.Orphans.
	orphaned *feed
	// leads are the source's after the statement.
	leads []checkpoint.Lead
	// lineage is the source's after the statement.
	lineage checkpoint.Lineage
	// parties are the sources, in order, that must each bring a statement of this meaning.
	parties  []int
	meaning  string
	reminded time.Time
}

// alterStep has no before for a table that is created, and no after for one that is dropped.
type alterStep struct{ before, after *feed }

// sift works out what the targets must do for a statement, or why they cannot follow it.
func (f *follower) sift(item *endpoint.Item, lineage checkpoint.Lineage) (*alteration, error) {
	a := &alteration{item: item, lineage: lineage, leads: slices.Clone(f.state.Sources[item.Source].Leads)}
	if f.skip.Contains(item.GTID) {
		f.log.Warnf("skipped %q of transaction %s, as the job file says", brief(item.DDL.SQL), item.GTID)
		for _, change := range item.DDL.Tables {
			if change.Before != nil && change.After == nil {
				a.leads = stopWaiting(a.leads, change.Before.Name)
			}
		}
		return a, nil
	}
	gone := map[feeder]bool{}
	for _, change := range item.DDL.Tables {
		var step alterStep
		var err error
		if step.before, err = f.selectedFeed(item.Source, change.Before); err == nil {
			step.after, err = f.selectedFeed(item.Source, change.After)
		}
		if err != nil {
			return nil, err
		}
		wanted, err := f.siftStep(a, change, step, gone)
		if err != nil {
			return nil, err
		} else if wanted {
			a.steps = append(a.steps, step)
		}
	}
	if item.DDL.MovesRows && len(a.steps) == 2 && !sameRule(a.steps[0].before, a.steps[1].before) {
		return nil, fmt.Errorf("%s exchanges rows with %s, which has another rule", a.steps[0].before.from.Name, a.steps[1].before.from.Name)
	}
	f.findParties(a)
	return a, nil
}

func (f *follower) selectedFeed(source int, table *model.Table) (*feed, error) {
	if table == nil || !f.inputs[source].rules.Selects(table.Name) {
		return nil, nil
	}
	return f.feed(source, table)
}

// siblings returns the other tables of a feed's source that merge into its target table.
func (f *follower) siblings(of *feed, gone map[feeder]bool) (names []model.Name) {
	for _, other := range f.feeders[f.mergeName(of.shape.Name)] {
		if other.source == of.source && other.name != of.from.Name && !gone[other] {
			names = append(names, other.name)
		}
	}
	return names
}

func (f *follower) siftStep(a *alteration, change model.TableChange, step alterStep, gone map[feeder]bool) (wanted bool, err error) {
	ddl, before, after := a.item.DDL, step.before, step.after
	switch {
	case before == nil && after == nil:
		if ddl.MovesRows && slices.ContainsFunc(ddl.Tables, func(c model.TableChange) bool { return f.inputs[a.item.Source].rules.Selects(c.Before.Name) }) {
			return false, fmt.Errorf("rows are exchanged with %s, which is not in the job", change.Before.Name)
		}
		return false, nil
	case change.Before == nil:
		a.arrivals = append(a.arrivals, step)
		if i := slices.Index(a.lineage.Orphans, after.shape.Name); i >= 0 {
			a.orphaned, a.lineage.Orphans = after, slices.Delete(slices.Clone(a.lineage.Orphans), i, i+1)
		}
		return len(f.siblings(after, gone)) == 0, f.admit(after)
	case before == nil:
		return false, fmt.Errorf("%s, whose rows the job does not have, becomes %s", change.Before.Name, change.After.Name)
	case after == nil:
		if err := f.vetEnd(ddl, change, before, gone); err != nil {
			return false, err
		}
		gone[feeder{before.source, before.from.Name}] = true
		a.leads = stopWaiting(a.leads, before.from.Name)
		if name := before.shape.Name; change.After != nil && !f.shared(name) && !slices.Contains(a.lineage.Orphans, name) {
			a.lineage.Orphans = append(slices.Clone(a.lineage.Orphans), name)
		}
		if change.After != nil || len(f.siblings(before, gone)) > 0 {
			if change.After != nil || f.survivor(ddl, before, gone) != nil {
				f.leaveOut(fmt.Sprintf("the end of %s in transaction %s: its rows stay in %s", before.from.Name, a.item.GTID, before.shape.Name))
			}
			return false, nil
		}
		return true, nil
	}
	siblings := f.siblings(before, gone)
	moved := f.mergeName(before.shape.Name) != f.mergeName(after.shape.Name)
	if before.from.Name != after.from.Name {
		gone[feeder{before.source, before.from.Name}] = true
		if moved && len(siblings)+len(f.siblings(after, gone)) > 0 {
			return false, fmt.Errorf("%s is renamed, and shares a target table with others", before.from.Name)
		} else if !sameRule(before, after) {
			return false, fmt.Errorf("%s becomes %s, which has another rule", before.from.Name, after.from.Name)
		}
	}
	switch ddl.Kind {
	case model.RenameTable:
		return moved, nil
	case model.TruncateTable:
		if len(siblings) > 0 {
			return false, fmt.Errorf("%s is truncated, and %s also has the rows of %s", before.from.Name, before.shape.Name, siblings[0])
		}
		return true, nil
	}
	// A rebuild of one shard is its own affair.
	if before.route != nil && after.route != nil && !ddl.MovesRows && f.shared(before.shape.Name) &&
		catalog.CreateSQL(before.from, nil) == catalog.CreateSQL(after.from, nil) {
		return false, nil
	}
	if changesOnlyWithheld(ddl, before, after) {
		return false, nil
	}
	if before.route != nil && before.route.Reshaped {
		catalog.Reanchor(ddl, func(column string) (string, bool) { return before.route.Anchor(column, ddl.Columns) })
	}
	if err := f.vetAlter(ddl, before, after); err != nil {
		return false, err
	}
	return f.lead(a, step, siblings)
}

// survivor returns a table that merges with a feed's and outlasts the statement, or nil.
func (f *follower) survivor(ddl *model.DDL, of *feed, gone map[feeder]bool) *model.Name {
	for _, name := range f.siblings(of, gone) {
		if !slices.ContainsFunc(ddl.Tables, func(c model.TableChange) bool {
			return c.Before != nil && c.Before.Name == name && (c.After == nil || !f.inputs[of.source].rules.Selects(c.After.Name))
		}) {
			return &name
		}
	}
	return nil
}

// vetEnd refuses the end of one of several tables that merge, as nothing on a target tells its rows from the others'.
func (f *follower) vetEnd(ddl *model.DDL, change model.TableChange, of *feed, gone map[feeder]bool) error {
	other, c := f.survivor(ddl, of, gone), f.copies[feeder{of.source, of.from.Name}]
	if other == nil || c != nil && !c.Begun && !c.Stale || f.job.Accepts(jobfile.AcceptKeptRows) {
		return nil
	}
	end := "dropped"
	if change.After != nil {
		end = "renamed out of the job"
	}
	return fmt.Errorf("%s is %s, and its rows would stay in %s among those of %s, which only `accept: [%s]` allows", of.from.Name, end, of.shape.Name, other, jobfile.AcceptKeptRows)
}

// sameRule is true if either definition is unknown, as nothing then tells.
func sameRule(a, b *feed) bool { return a.route == nil || b.route == nil || a.route.SameRule(b.route) }

// changesOnlyWithheld tells an ALTER that touches nothing but what the rule leaves out, so that no target need hear of it.
func changesOnlyWithheld(ddl *model.DDL, before, after *feed) bool {
	if before.route == nil || after.route == nil || ddl.MovesRows || before.from.Name != after.from.Name || spoiledInput(before.route, after.from) != "" {
		return false
	}
	sources := func(route *rules.Route) (ids []int) {
		for _, origin := range route.Origin {
			if origin >= 0 {
				ids = append(ids, route.From.Columns[origin].ID)
			}
		}
		return ids
	}
	return catalog.CreateSQL(before.from, nil) != catalog.CreateSQL(after.from, nil) && slices.Equal(sources(before.route), sources(after.route)) &&
		catalog.CreateSQL(before.route.To, nil) == catalog.CreateSQL(after.route.To, nil)
}

// spoiledInput names a column that a rule's expressions read, and whose values an ALTER may have changed or replaced.
func spoiledInput(route *rules.Route, after *model.Table) string {
	for _, i := range route.Inputs() {
		if old := &route.From.Columns[i]; !keepsValues(old, after.ColumnByID(old.ID)) {
			return old.Name
		}
	}
	return ""
}

// leftOutParts describes the keys, checks and partitions that a route's target lacks.
func leftOutParts(route *rules.Route) (parts []string) {
	from, to := route.From, route.To
	for _, key := range from.Keys {
		if !slices.ContainsFunc(to.Keys, func(k model.Key) bool { return k.Name == key.Name }) {
			parts = append(parts, fmt.Sprint(key))
		}
	}
	for _, key := range from.ForeignKeys {
		if !slices.ContainsFunc(to.ForeignKeys, func(k model.ForeignKey) bool { return k.Name == key.Name }) {
			parts = append(parts, fmt.Sprint(key.Columns, key.ParentColumns))
		}
	}
	for _, check := range from.Checks {
		if !slices.ContainsFunc(to.Checks, func(c model.Check) bool { return c.Name == check.Name }) {
			parts = append(parts, check.Expression.SQL)
		}
	}
	if to.Partitions.SQL == "" && from.Partitions.SQL != "" {
		parts = append(parts, from.Partitions.SQL)
	}
	return parts
}

// vetAlter refuses an ALTER that would give other rows on a target than on the source.
func (f *follower) vetAlter(ddl *model.DDL, before, after *feed) error {
	name := before.from.Name
	if before.route == nil || after.route == nil {
		if len(f.job.Rules) > 0 || slices.ContainsFunc(f.outlets, func(o *outlet) bool { return o.URL.Can.TranslatesDDL() }) {
			return fmt.Errorf("the definition of %s is unknown: %s", name, after.from.Unknown)
		}
		return nil
	}
	route := before.route
	whole := !route.Filtered && !route.Sharded && !f.shared(before.shape.Name)
	for _, column := range ddl.Columns {
		i := route.To.Index(column)
		computed := i >= 0 && (route.Origin[i] < 0 || !strings.EqualFold(before.from.Columns[route.Origin[i]].Name, column))
		if route.Reshaped && (computed || i < 0 && before.from.Index(column) >= 0) {
			return fmt.Errorf("the ALTER of %s names column %s, which a rule maps or drops", name, column)
		}
	}
	switch input := spoiledInput(route, after.from); {
	case input != "":
		return fmt.Errorf("the ALTER of %s may change the values of column %s, by which its rule has filtered, placed or computed rows", name, input)
	case !slices.Equal(leftOutParts(route), leftOutParts(after.route)):
		return fmt.Errorf("the ALTER of %s also changes a key, a check or partitions on a column that a rule drops", name)
	case ddl.Tablespace:
		return fmt.Errorf("the rows of %s are replaced from a file, which the log does not have", name)
	case ddl.MovesRows && (route.Reshaped || f.shared(before.shape.Name)):
		return fmt.Errorf("a partition of %s loses its rows, and the target's partitions have other rows", name)
	case numbersRows(before.from, after.from) && !whole:
		return fmt.Errorf("%s gets an AUTO_INCREMENT column, and the target would number its rows otherwise", name)
	}
	// A copy that is not done starts over, and so brings the values.
	if c := f.copies[feeder{before.source, name}]; c == nil || c.Done() {
		ddl.Fills = fillsOf(before.from, after.from, &ddl.Session, f.shared(before.shape.Name))
	}
	sameRows := whole && f.job.TwoWay.IsZero() && !f.job.Accepts(jobfile.AcceptExistingRows) &&
		slices.EqualFunc(route.To.Identity(), before.from.Identity(), func(to, from int) bool { return route.Origin[to] == from })
	for i := range ddl.Fills {
		ddl.Fills[i].ByOrder = ddl.Fills[i].ByOrder && sameRows
	}
	if slices.ContainsFunc(f.outlets, func(o *outlet) bool { return !o.URL.Can.Tables }) {
		if err := vetFillsOfMessages(before.from, after.from, ddl.Fills); err != nil {
			return err
		}
	}
	// A writer that translates DDL judges values itself, but does not know of a merge.
	if len(ddl.Fills) > 0 && f.shared(before.shape.Name) && slices.ContainsFunc(f.outlets, func(o *outlet) bool { return o.URL.Can.TranslatesDDL() }) {
		if fill := ddl.Fills[0]; fill.Rows == "" {
			return fmt.Errorf("the values of column %s of %s %s", fill.Column, name, fill.Cause)
		}
	}
	return f.admit(after)
}

// lead decides on an ALTER of one of several tables that merge. The target has it with the first of them.
func (f *follower) lead(a *alteration, step alterStep, siblings []model.Name) (first bool, err error) {
	name := step.before.from.Name
	i := slices.IndexFunc(a.leads, func(lead checkpoint.Lead) bool { return slices.Contains(lead.Waiting, name) })
	if i < 0 && len(siblings) == 0 {
		return true, nil
	} else if step.before.route == nil || step.after.route == nil {
		return false, errors.New("the definition of a table that merges with others is unknown")
	} else if i < 0 {
		a.leads = append(a.leads, checkpoint.Lead{Before: step.before.route.To, After: step.after.route.To, Waiting: siblings})
		return true, nil
	}
	if outline(a.leads[i].After) != outline(step.after.route.To) {
		return false, fmt.Errorf("%s is altered otherwise than the tables that it merges with", name)
	}
	a.leads = slices.Concat(a.leads[:i], stopWaiting(a.leads[i:i+1], name), a.leads[i+1:])
	return false, nil
}

func stopWaiting(leads []checkpoint.Lead, name model.Name) (rest []checkpoint.Lead) {
	for _, lead := range leads {
		if lead.Waiting = slices.DeleteFunc(slices.Clone(lead.Waiting), func(n model.Name) bool { return n == name }); len(lead.Waiting) > 0 {
			rest = append(rest, lead)
		}
	}
	return rest
}

// findParties names the sources that feed the statement's tables. A new table is expected of those that feed the same tables so far.
func (f *follower) findParties(a *alteration) {
	source := a.item.Source
	parties, meanings := map[int]bool{source: true}, []string{}
	for _, step := range a.steps {
		meaning := ""
		if step.before != nil {
			target := f.mergeName(step.before.shape.Name)
			meaning = target.Quoted()
			for _, other := range f.feeders[target] {
				parties[other.source] = true
			}
		} else if step.after.route != nil && !step.after.route.Broadcast {
			for other := range f.inputs {
				parties[other] = parties[other] || f.twins(source, other)
			}
		}
		if step.after != nil {
			meaning += " to " + f.mergeName(step.after.shape.Name).Quoted() + outline(step.after.shape)
		}
		meanings = append(meanings, meaning)
	}
	maps.DeleteFunc(parties, func(_ int, is bool) bool { return !is })
	slices.Sort(meanings)
	a.parties, a.meaning = slices.Sorted(maps.Keys(parties)), fmt.Sprint(a.item.DDL.Kind == model.TruncateTable, meanings)
}

// twins tells whether two sources are shards of one database: neither feeds a table, but for broadcast ones, that the other does not.
func (f *follower) twins(a, b int) bool {
	for _, feeders := range f.feeders {
		feeds := func(source int) bool {
			return slices.ContainsFunc(feeders, func(other feeder) bool { return other.source == source })
		}
		if feeds(a) != feeds(b) {
			own, err := f.feedOf(feeders[0])
			if err != nil || own.route == nil || !own.route.Broadcast {
				return false
			}
		}
	}
	return true
}
