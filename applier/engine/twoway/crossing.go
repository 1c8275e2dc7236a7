package twoway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// DDL on one side can cross writes of the other: a row that was inserted there is truncated there, and arrives here
// after the TRUNCATE. The job that carries the DDL sees such writes return in its source's log, after the statement.
// It starts package conflict's exchange for each of their keys, which leaves both sides with the arbiter's row.

// ApplyDDL calls apply for a statement of the source's own. The target does not get it if it has had the same, and other DDL on its tables is an error.
func (s *Sync) ApplyDDL(ctx context.Context, item *endpoint.Item, skipped bool, apply func() error) error {
	at, target := &s.router.Checkpoint.Sources[item.Source], s.router.Shards[0]
	for _, change := range item.DDL.Tables {
		if !skipped && !target.Applied[item.Source].Contains(item.GTID) {
			if done, err := s.compare(ctx, item, change); err != nil {
				return err
			} else if done {
				s.router.Log.Infof("%s has had the same as %q, and gets no statement", target.URL, item.DDL.Brief())
				target.Applied[item.Source].Add(item.GTID)
			}
		}
		s.note(at, item.DDL, change)
	}
	if err := apply(); err != nil {
		return err
	}
	return s.bound(ctx, at)
}

// compare tells whether a target's table is already as the statement leaves it, and fails if it is neither that nor as the statement found it.
func (s *Sync) compare(ctx context.Context, item *endpoint.Item, change model.TableChange) (done bool, err error) {
	ddl, selects := item.DDL, s.router.Sources[item.Source].Rules.Selects
	if ddl.Kind != model.AlterTable && ddl.Kind != model.CreateTable || ddl.MovesRows || change.After == nil || change.After.Unknown != "" ||
		!selects(change.After.Name) || change.Before != nil && change.Before.Name != change.After.Name {
		return false, nil
	}
	after, err := s.router.Mapping(item.Source, change.After)
	if err != nil {
		return false, nil // following the statement fails, and says more
	}
	has, err := s.peer().Definition(ctx, after.Placed[0].Name)
	if err != nil || has == nil || has.Unknown != "" {
		return false, err
	}
	same := func(m *pipeline.Mapping) bool { return columnsOf(has, ddl) == columnsOf(m.Placed[0], ddl) }
	if change.Before == nil && same(after) {
		return false, nil
	} else if change.Before != nil {
		before, err := s.router.Mapping(item.Source, change.Before)
		if err != nil {
			return false, nil // as above
		}
		if same(before) {
			now := catalog.CreateSQL(has, nil)
			return now == catalog.CreateSQL(after.Placed[0], nil) && now != catalog.CreateSQL(before.Placed[0], nil), nil
		} else if same(after) {
			return pipeline.Signature(has) == pipeline.Signature(after.Placed[0]), nil
		}
	}
	return false, fmt.Errorf("transaction %s, %q, meets other DDL: %s on %s has other columns than the source had, so both sides have changed it at once. "+
		"Alter each side until they are equal, and then add each job's GTID to its `skip`", item.GTID, ddl.Brief(), has.Name, s.router.Shards[0].URL)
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

// note records a crossing. It comes before the statement runs, so that the checkpoint which passes the statement has it.
func (s *Sync) note(at *checkpoint.Source, ddl *model.DDL, change model.TableChange) {
	if change.After == nil {
		at.Crossings = slices.DeleteFunc(at.Crossings, func(x checkpoint.Crossing) bool { return x.Now == change.Before.Name })
		return
	}
	now := change.After.Name
	keepsRows := ddl.Kind == model.AlterTable && !ddl.MovesRows && change.Before.Name == now && len(ddl.Columns) == 0 &&
		slices.EqualFunc(change.Before.Columns, change.After.Columns, func(a, b model.Column) bool { return a.Collation == b.Collation })
	if keepsRows || !s.router.Sources[0].Rules.Selects(now) {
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

// bound asks the target what it has by now, as only those writes can have crossed the DDL. Asking late, as after a crash, only costs more exchanges.
func (s *Sync) bound(ctx context.Context, at *checkpoint.Source) error {
	if !slices.ContainsFunc(at.Crossings, func(x checkpoint.Crossing) bool { return x.Through.Empty() }) {
		return nil
	}
	through, err := s.peer().Holdings(ctx)
	for i := range at.Crossings {
		if err == nil && at.Crossings[i].Through.Empty() {
			at.Crossings[i].Through = through
		}
	}
	return err
}

// enter finds the DDL that a returned transaction has crossed. Its mark is the first GTID of the batch that the other job applied.
func (s *Sync) enter(ctx context.Context, item *endpoint.Item, mark string) error {
	at := &s.router.Checkpoint.Sources[item.Source]
	s.open = s.open[:0]
	origin, notGTID := gtid.ParseGTID(mark)
	if len(at.Crossings) == 0 || notGTID != nil {
		return nil
	}
	if err := s.bound(ctx, at); err != nil {
		return err
	}
	// Returned writes before the end come again unless the position has passed it.
	at.Crossings = slices.DeleteFunc(at.Crossings, func(x checkpoint.Crossing) bool { return !x.End.IsZero() && at.Position.Contains(x.End) })
	for i := range at.Crossings {
		if x := &at.Crossings[i]; x.Through.Contains(origin) {
			s.open = append(s.open, *x)
		} else if x.End.IsZero() {
			x.End = item.GTID
		}
	}
	return nil
}

// appendDoubts starts an exchange for the keys of a change in that transaction. A write that changed nothing
// on the source has left a signal there, which resolves its key only in the table where it landed.
func (s *Sync) appendDoubts(signals []model.Change, source int, change *model.Change) []model.Change {
	for _, x := range s.open {
		table := s.router.Checkpoint.Sources[source].Catalog.Table(x.Now)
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
