package applier

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// In a two-way sync, DDL on one side can cross writes of the other: a row that was inserted there is truncated there,
// and arrives here after the TRUNCATE. The job that carries the DDL sees such writes in its source's log, as echoes
// after the statement. It opens an exchange for each of their keys, which leaves both sides with the arbiter's row.

// crossings is a two-way job's view of the DDL that it has carried.
type crossings struct {
	*runner
	// open are those that the echo which is being read has crossed.
	open []checkpoint.Crossing
}

// carry has apply follow a statement of the source's own, unless the target has had the same, or other DDL on its tables.
func (c *crossings) carry(ctx context.Context, item *endpoint.Item, skipped bool, apply func() error) error {
	at, target := &c.state.Sources[item.Source], c.outlets[0]
	for _, change := range item.DDL.Tables {
		if !skipped && !target.applied[item.Source].Contains(item.GTID) {
			if done, err := c.compare(ctx, item, change); err != nil {
				return err
			} else if done {
				c.log.Infof("%s has had the same as %q, and gets no statement", target.URL, brief(item.DDL.SQL))
				target.applied[item.Source].Add(item.GTID)
			}
		}
		c.note(at, item.DDL, change)
	}
	if err := apply(); err != nil {
		return err
	}
	return c.bound(ctx, at)
}

// compare tells whether a target's table is already as the statement leaves it, and fails if it is neither that nor as the statement found it.
func (c *crossings) compare(ctx context.Context, item *endpoint.Item, change model.TableChange) (done bool, err error) {
	ddl, selects := item.DDL, c.inputs[item.Source].rules.Selects
	if ddl.Kind != model.AlterTable && ddl.Kind != model.CreateTable || ddl.MovesRows || change.After == nil || change.After.Unknown != "" ||
		!selects(change.After.Name) || change.Before != nil && change.Before.Name != change.After.Name {
		return false, nil
	}
	after, err := c.feed(item.Source, change.After)
	if err != nil {
		return false, nil // following the statement fails, and says more
	}
	has, err := c.peer().Definition(ctx, after.placed[0].Name)
	if err != nil || has == nil || has.Unknown != "" {
		return false, err
	}
	same := func(f *feed) bool { return columnsOf(has, ddl) == columnsOf(f.placed[0], ddl) }
	if change.Before == nil && same(after) {
		return false, nil
	} else if change.Before != nil {
		before, err := c.feed(item.Source, change.Before)
		if err != nil {
			return false, nil // as above
		}
		if same(before) {
			now := catalog.CreateSQL(has, nil)
			return now == catalog.CreateSQL(after.placed[0], nil) && now != catalog.CreateSQL(before.placed[0], nil), nil
		} else if same(after) {
			return outline(has) == outline(after.placed[0]), nil
		}
	}
	return false, fmt.Errorf("transaction %s, %q, meets other DDL: %s on %s has other columns than the source had, so both sides have changed it at once. "+
		"Alter each side until they are equal, and then add each job's GTID to its `skip`", item.GTID, brief(ddl.SQL), has.Name, c.outlets[0].URL)
}

// columnsOf has the names of a table's columns, and the types of those that a statement is about.
func columnsOf(table *model.Table, ddl *model.DDL) string {
	var columns []string
	for i := range table.Columns {
		column := &table.Columns[i]
		text := strings.ToLower(column.Name)
		if ddl.Kind == model.CreateTable || slices.ContainsFunc(ddl.Columns, func(name string) bool { return strings.EqualFold(name, column.Name) }) {
			text += fmt.Sprint(" ", column.SQLType(), " ", column.Nullable, " ", column.Collation)
		}
		columns = append(columns, text)
	}
	slices.Sort(columns)
	return strings.Join(columns, "\n")
}

// note comes before the statement runs, so that the checkpoint which passes it has the crossing.
func (c *crossings) note(at *checkpoint.Source, ddl *model.DDL, change model.TableChange) {
	if change.After == nil {
		at.Crossings = slices.DeleteFunc(at.Crossings, func(x checkpoint.Crossing) bool { return x.Now == change.Before.Name })
		return
	}
	now := change.After.Name
	keepsRows := ddl.Kind == model.AlterTable && !ddl.MovesRows && change.Before.Name == now && len(ddl.Columns) == 0 &&
		slices.EqualFunc(change.Before.Columns, change.After.Columns, func(a, b model.Column) bool { return a.Collation == b.Collation })
	if keepsRows || !c.inputs[0].rules.Selects(now) {
		return
	}
	tables := []model.Name{now}
	if change.Before != nil && change.Before.Name != now {
		tables = append(tables, change.Before.Name) // another table may take that name
	}
	for _, table := range tables {
		at.Crossings = append(slices.DeleteFunc(at.Crossings, func(x checkpoint.Crossing) bool { return x.Table == table && x.Now == now }),
			checkpoint.Crossing{Table: table, Now: now})
	}
}

// bound asks the target what it has by now. Asking late, as after a crash, only costs more exchanges.
func (c *crossings) bound(ctx context.Context, at *checkpoint.Source) error {
	if !slices.ContainsFunc(at.Crossings, func(x checkpoint.Crossing) bool { return x.Through.Empty() }) {
		return nil
	}
	through, err := c.peer().Holdings(ctx)
	for i := range at.Crossings {
		if err == nil && at.Crossings[i].Through.Empty() {
			at.Crossings[i].Through = through
		}
	}
	return err
}

// enter takes the origin mark of an echo, which is the first GTID of the batch that the other job applied.
func (c *crossings) enter(ctx context.Context, item *endpoint.Item, mark string) error {
	at := &c.state.Sources[item.Source]
	c.open = c.open[:0]
	origin, notGTID := gtid.ParseGTID(mark)
	if len(at.Crossings) == 0 || notGTID != nil {
		return nil
	}
	if err := c.bound(ctx, at); err != nil {
		return err
	}
	// Echoes before the end come again unless the position has passed it.
	at.Crossings = slices.DeleteFunc(at.Crossings, func(x checkpoint.Crossing) bool { return !x.End.IsZero() && at.Position.Contains(x.End) })
	for i := range at.Crossings {
		if x := &at.Crossings[i]; x.Through.Contains(origin) {
			c.open = append(c.open, *x)
		} else if x.End.IsZero() {
			x.End = item.GTID
		}
	}
	return nil
}

// doubts appends the signals for a change in the echo that enter was last given. A write that changed
// nothing on the source has left a signal there, which settles its key only in the table where it landed.
func (c *crossings) doubts(signals []model.Change, source int, change *model.Change) []model.Change {
	for _, x := range c.open {
		table := c.state.Sources[source].Catalog.Table(x.Now)
		if x.Table != change.Table.Name || table == nil || change.Signal != nil && x.Now == x.Table {
			continue
		}
		for _, row := range [...]model.Row{change.Before, change.After} {
			if signal := conflict.Doubt(table, change.Table, row); signal != nil {
				signals = append(signals, *signal)
			}
		}
	}
	return signals
}
