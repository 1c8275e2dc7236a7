package onlineddl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
)

// Swap is a statement that is part of the cut-over of an online schema change.
type Swap struct {
	// Alter is what the targets are to do in its place. It is zero for a statement that only takes the old table away.
	Alter model.TableChange
	// Doubt, if set, says why that would not give them the new table's rows.
	Doubt string
}

// Follow takes a statement, and brings a copy of its source's lineage up to date. It returns nil unless that is a Swap.
// From then on the rules leave out the working tables that the statement makes.
func (t *Tracker) Follow(ctx context.Context, item *endpoint.Item, lineage *checkpoint.Lineage) (swap *Swap, err error) {
	f := &following{Tracker: t, item: item, lineage: lineage, rules: t.Sources[item.Source].Rules}
	f.claim()
	for _, change := range item.DDL.Tables {
		f.noteWorking(change)
	}
	f.rules.Hide(lineage.Working)
	if swap, err = f.findSwap(ctx); err != nil {
		return nil, err
	}
	for _, change := range item.DDL.Tables {
		if change.Before != nil {
			f.followTable(change, swap != nil && swap.Alter.After == nil)
		}
	}
	return swap, nil
}

// following is the way of one statement through a lineage.
type following struct {
	*Tracker
	item    *endpoint.Item
	lineage *checkpoint.Lineage
	rules   *rules.Rules
}

// edit changes a copy of each rebuild for which applies holds. The checkpoint keeps the originals until the job has passed the statement.
func (f *following) edit(applies func(*checkpoint.Rebuild) bool, change func(*checkpoint.Rebuild)) {
	f.lineage.Rebuilds = slices.Clone(f.lineage.Rebuilds)
	for i, rebuild := range f.lineage.Rebuilds {
		if applies(rebuild) {
			f.lineage.Rebuilds[i] = new(*rebuild)
			change(f.lineage.Rebuilds[i])
		}
	}
}

// claim notes the signs of a tool: the trigger by which pt-online-schema-change fills its ghost, and Spirit's checkpoint table.
func (f *following) claim() {
	ddl := f.item.DDL
	f.edit(func(rebuild *checkpoint.Rebuild) bool {
		if ddl.Kind == model.CreateTable && len(ddl.Tables) == 1 {
			role, bases := rules.WorkingTable(ddl.Tables[0].After.Name)
			return role == rules.Records && slices.Contains(bases, rebuild.Table)
		}
		return ddl.Object == "trigger" && ddl.Database == rebuild.Ghost.Schema && strings.Contains(ddl.SQL, rebuild.Ghost.Table)
	}, func(rebuild *checkpoint.Rebuild) { rebuild.Unclaimed = false })
}

// noteWorking lists a table that a statement creates or renames, if it is one of a tool's.
func (f *following) noteWorking(change model.TableChange) {
	made, tables := change.After, f.Checkpoint.Sources[f.item.Source].Catalog
	if made == nil || tables.Table(made.Name) != nil || f.rules.Spells(made.Name) || f.rules.Matches(made.Name) && !f.Hides {
		return
	}
	role, bases := rules.WorkingTable(made.Name)
	i := slices.IndexFunc(bases, func(base model.Name) bool { return tables.Table(base) != nil && f.rules.Selects(base) })
	if i < 0 {
		return
	}
	table := tables.Table(bases[i])
	switch {
	case role == rules.Ghost && change.Before == nil && sameColumns(table, made):
		rebuild := &checkpoint.Rebuild{Ghost: made.Name, Table: table.Name, Origins: map[int]int{},
			Unclaimed: f.rules.Matches(made.Name) && strings.HasSuffix(made.Name.Table, "_new")}
		for _, column := range made.Columns {
			rebuild.Origins[column.ID] = table.Columns[table.Index(column.Name)].ID
		}
		f.lineage.Rebuilds = append(slices.Clone(f.lineage.Rebuilds), rebuild)
	case role == rules.Records && change.Before == nil:
	// Only gh-ost creates the table that it retires to: an empty one, which reserves the name.
	case role != rules.Retired || !f.isRebuilt(table.Name) || change.Before == nil && !strings.HasSuffix(made.Name.Table, "_del"):
		return
	}
	f.lineage.Working = append(slices.Clone(f.lineage.Working), made.Name)
}

// isRebuilt tells a table for which a tool has a ghost.
func (f *following) isRebuilt(table model.Name) bool {
	return slices.ContainsFunc(f.lineage.Working, func(name model.Name) bool {
		return isGhostOf(name, table) && !slices.ContainsFunc(f.lineage.Rebuilds, func(r *checkpoint.Rebuild) bool { return r.Ghost == name && r.Unclaimed })
	})
}

func isGhostOf(name, table model.Name) bool {
	role, bases := rules.WorkingTable(name)
	return role == rules.Ghost && slices.Contains(bases, table)
}

func sameColumns(a, b *model.Table) bool {
	return len(a.Columns) > 0 && slices.EqualFunc(a.Columns, b.Columns, func(a, b model.Column) bool { return strings.EqualFold(a.Name, b.Name) })
}

// followTable notes what a statement does to a table that was there. Vacates tells the first half of a cut-over.
func (f *following) followTable(change model.TableChange, vacates bool) {
	name, ddl := change.Before.Name, f.item.DDL
	ends := change.After == nil || change.After.Name != name
	if ends {
		f.lineage.EndWork(name)
	}
	if ends && !vacates {
		f.lineage.Rebuilds = slices.DeleteFunc(f.lineage.Rebuilds, func(rebuild *checkpoint.Rebuild) bool { return rebuild.Table == name && !rebuild.Unclaimed })
	}
	f.edit(func(rebuild *checkpoint.Rebuild) bool {
		return !vacates && rebuild.Table == name || rebuild.Ghost == name
	}, func(rebuild *checkpoint.Rebuild) {
		switch after := change.After; {
		case rebuild.Table == name:
			rebuild.Doubt = cmp.Or(rebuild.Doubt, "DDL has changed the table meanwhile")
		case after.Unknown != "":
			rebuild.Doubt = after.Unknown
		case len(rebuild.GhostRows.Columns) > 0 && (ddl.Kind != model.AlterTable || !sameContent(change.Before, after)), ddl.MovesRows:
			rebuild.Doubt = cmp.Or(rebuild.Doubt, "DDL has changed its rows")
		default:
			rebuild.Origins = maps.Clone(rebuild.Origins)
			maps.DeleteFunc(rebuild.Origins, func(id, _ int) bool { return after.ColumnByID(id) == nil })
		}
	})
}

// sameContent tells an ALTER that leaves the rows alone, such as one that adds an index.
func sameContent(before, after *model.Table) bool {
	return slices.Equal(cascades(before.ForeignKeys, before), cascades(after.ForeignKeys, after)) &&
		slices.EqualFunc(before.Columns, after.Columns, func(a, b model.Column) bool { return a.ID == b.ID && a.Definition == b.Definition })
}

// findSwap recognizes the cut-over: one RENAME of both tables, or a statement that takes the table away and then one that renames the ghost.
func (f *following) findSwap(ctx context.Context) (*Swap, error) {
	ddl := f.item.DDL
	if len(ddl.Tables) == 0 || ddl.Kind != model.RenameTable && ddl.Kind != model.DropTable && ddl.Kind != model.AlterTable {
		return nil, nil
	}
	first, last := ddl.Tables[0], ddl.Tables[len(ddl.Tables)-1]
	for _, rebuild := range slices.Backward(f.lineage.Rebuilds) {
		leaves := first.Before.Name == rebuild.Table && (first.After == nil || !f.rules.Selects(first.After.Name))
		arrives := last.Before.Name == rebuild.Ghost && last.After != nil && last.After.Name == rebuild.Table && sameContent(last.Before, last.After)
		switch {
		case rebuild.Unclaimed && len(rebuild.GhostRows.Columns) > 0:
		case arrives && (leaves && len(ddl.Tables) == 2 && rebuild.Replaced == nil || len(ddl.Tables) == 1 && rebuild.Replaced != nil):
			table := f.tableOf(f.item.Source, rebuild)
			swap := &Swap{Alter: model.TableChange{Before: table, After: successor(rebuild, table, last.After)}}
			_, doubt, err := f.prove(ctx, rebuild, swap.Alter)
			swap.Doubt = doubt
			return swap, err
		case leaves && len(ddl.Tables) == 1 && rebuild.Replaced == nil:
			return f.vacate(ctx, rebuild)
		}
	}
	return nil, nil
}

// vacate keeps the targets' table through the first half of a cut-over, if the ghost is ready to take its place.
func (f *following) vacate(ctx context.Context, rebuild *checkpoint.Rebuild) (*Swap, error) {
	source, change := f.item.Source, f.item.DDL.Tables[0]
	m, err := f.Mapping(source, change.Before)
	// Only pt-online-schema-change drops the table. For any other, that is the table's end.
	if err != nil || !f.isWhole(m) || change.After == nil && (rebuild.Unclaimed || !strings.HasSuffix(rebuild.Ghost.Table, "_new")) {
		return nil, err
	}
	ghost := f.Checkpoint.Sources[source].Catalog.Table(rebuild.Ghost)
	rows, doubt, err := f.prove(ctx, rebuild, model.TableChange{Before: change.Before, After: successor(rebuild, change.Before, ghost)})
	if doubt != "" || err != nil {
		return nil, err
	}
	f.edit(func(other *checkpoint.Rebuild) bool { return other == rebuild }, func(rebuild *checkpoint.Rebuild) {
		rebuild.Replaced, rebuild.TableRows, rebuild.Scanned = change.Before, rows, true
	})
	f.lineage.Leave(m.Shape)
	return &Swap{}, nil
}

// prove returns the digest of the table, and why an ALTER would not turn that into the ghost's.
func (f *following) prove(ctx context.Context, rebuild *checkpoint.Rebuild, alter model.TableChange) (rows checkpoint.Digest, doubt string, err error) {
	source := f.item.Source
	if rebuild.Doubt != "" {
		return rows, rebuild.Doubt, nil
	}
	after, err := f.ghostHasher(source, rebuild, f.Checkpoint.Sources[source].Catalog.Table(rebuild.Ghost))
	if err != nil {
		return rows, err.Error(), nil
	}
	before, err := f.Mapping(source, alter.Before)
	if err != nil {
		return rows, "", err
	}
	rows = rebuild.TableRows
	if rebuild.Replaced == nil && (!rebuild.Scanned || rebuild.Through.Contains(f.item.GTID)) {
		f.Log.Infof("comparing %s with the table that replaces it", before.Shape.Name)
		if first, _ := f.reference(); f.Shards[first].URL.Can.Tables && f.isWhole(before) {
			rows, err = f.scanTarget(ctx, before)
		} else {
			rows, err = f.scanRetired(ctx, f.item)
		}
		if endpoint.IsRetryable(err) || ctx.Err() != nil {
			return rows, "", cmp.Or(ctx.Err(), err)
		} else if err != nil {
			return rows, fmt.Sprintf("the job could not read the old table's rows: %v", rules.WithoutValues(err)), nil
		}
		// After a crash, a target may have had the ALTER, and could not be compared again.
		f.drop(pipeline.SourceTable{Source: source, Name: rebuild.Ghost})
		rebuild.TableRows, rebuild.Scanned, rebuild.Snapshot, rebuild.Through = rows, true, gtid.Set{}, gtid.Set{}
	}
	return rows, differ(before.Route.To, after.shape, rows, rebuild.GhostRows), nil
}

// isWhole tells whether a target table has all the present rows of a source table, and no others.
func (f *following) isWhole(m *pipeline.Mapping) bool {
	return !f.IsMerged(m.Shape.Name) && f.Writes(m.SourceTable()) &&
		!slices.ContainsFunc(f.Checkpoint.Sources[m.Source].Copies, func(c *checkpoint.Copy) bool { return c.Table == m.From.Name })
}

// tableOf returns the definition of the table that is being rebuilt.
func (t *Tracker) tableOf(source int, rebuild *checkpoint.Rebuild) *model.Table {
	return cmp.Or(rebuild.Replaced, t.Checkpoint.Sources[source].Catalog.Table(rebuild.Table))
}

// successor returns a ghost's definition as an ALTER of the table would leave it: with the table's name, and the IDs of its columns.
func successor(rebuild *checkpoint.Rebuild, table, ghost *model.Table) *model.Table {
	after, highest := ghost.Named(table.Name), 0
	for _, column := range table.Columns {
		highest = max(highest, column.ID)
	}
	after.Columns = slices.Clone(after.Columns)
	for i := range after.Columns {
		column := &after.Columns[i]
		column.ID = cmp.Or(rebuild.Origins[column.ID], highest+column.ID)
	}
	return after
}
