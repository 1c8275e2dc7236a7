package check

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// fix is the repair of a finding.
type fix struct {
	finding
	// row has a value for each column of the copy that is to be written, if it lacks a row.
	row model.Row
	// cause says why the difference is still there.
	cause error
	// rewrite tells that a delete and an insert may do what an update has not.
	rewrite bool
}

// editor writes to one table, within a transaction.
type editor interface {
	// run runs the statements of each fix, and notes in the fix if the table refuses its row.
	run(ctx context.Context, fixes []*fix, statements func(*fix) []string) error
	remove(*fix) []string
	update(*fix) []string
	insert(*fix) []string
}

// repairRows repairs findings, and returns those that remain.
func (p *pass) repairRows(ctx context.Context, findings []finding) (left []finding, err error) {
	if err := p.restoreJSONTypes(ctx, findings); err != nil {
		return nil, err
	}
	for _, target := range p.group.copies {
		var fixes []*fix
		for _, f := range findings {
			if f.copy == target {
				fixes = append(fixes, newFix(f))
			}
		}
		possible := slices.DeleteFunc(slices.Clone(fixes), func(f *fix) bool { return f.cause != nil })
		switch {
		case len(possible) == 0:
		case target.server.postgres:
			err = p.writePostgres(ctx, target, possible)
		default:
			err = target.server.do(ctx, func(conn *client.Bulk) error { return p.writeMySQL(ctx, conn, possible) })
		}
		if err != nil {
			return nil, fmt.Errorf("cannot repair %s: %w", target, err)
		}
		for _, f := range fixes {
			if f.cause != nil {
				left, p.result.Unrepaired = append(left, f.finding), f.Key+": "+f.cause.Error()
				continue
			}
			p.wrote = true
			p.result.Repaired += f.Rows
			p.result.Repairs = appendShown(p.result.Repairs, f.Difference)
		}
	}
	return left, nil
}

func newFix(f finding) *fix {
	made := &fix{finding: f}
	if f.Kind == Collision {
		made.cause = fmt.Errorf("%s: give them different keys at the source, or by a rule", f.Detail)
	} else if f.missing != nil {
		made.row = make(model.Row, len(f.copy.table.Columns))
		for i := range f.missing.source.shape.Columns {
			from := &f.missing.source.shape.Columns[i]
			if position := f.copy.table.Index(from.Name); position >= 0 && f.copy.table.Columns[position].Generated == "" && made.cause == nil {
				made.row[position], made.cause = fit(from, &f.copy.table.Columns[position], f.missing.want.shaped[i])
			}
		}
	}
	return made
}

// fit converts a value, and refuses one that the target would cut. A repair cannot
// leave that to a strict sql_mode, which refuses values that the source may hold.
func fit(from, to *model.Column, value model.Value) (model.Value, error) {
	if value.Kind == model.Null && !to.Nullable {
		return value, fmt.Errorf("column %s cannot be NULL on the target", to.Name)
	}
	value, err := model.Convert(from, to, value)
	if err != nil || value.Kind != model.Present || from.SQLType() == to.SQLType() {
		return value, err
	}
	text, err := to.Show(value)
	if err == nil {
		_, err = to.Parse(text)
	}
	return value, err
}

// restoreJSONTypes gives the JSON documents that are to be written the inner types that their text has lost.
func (p *pass) restoreJSONTypes(ctx context.Context, findings []finding) error {
	for _, source := range p.group.sources {
		var documents []int
		for i := range source.table.Columns {
			if source.table.Columns[i].Class() == model.JSON && source.table.Columns[i].Generated == "" {
				documents = append(documents, i)
			}
		}
		var rows []*scannedRow
		for _, f := range findings {
			if f.missing != nil && f.missing.source == source {
				rows = append(rows, &f.missing.want)
			}
		}
		if documents != nil && rows != nil && !source.server.postgres && !p.group.copies[0].server.postgres {
			if err := source.findDocuments(ctx, documents, rows); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *side) findDocuments(ctx context.Context, documents []int, rows []*scannedRow) error {
	reader, err := read.Open(ctx, s.server.url, 1)
	if err != nil {
		return err
	}
	defer reader.Close()
	size := indexedBatch
	if s.table.Identity() == nil {
		size = 1
	}
	for batch := range slices.Chunk(rows, size) {
		columns := s.table.Identity()
		if columns == nil {
			columns = shortValues(s.table, batch[0].row)
		}
		var keys, found []model.Row
		for _, seen := range batch {
			keys = append(keys, seen.row.Pick(columns))
		}
		if columns == nil {
			// Only the documents themselves can find the row.
			columns = slices.DeleteFunc(slices.Clone(documents), func(i int) bool { return batch[0].row[i].Kind != model.Present })
			keys[0] = batch[0].row.Pick(columns)
		}
		if len(columns) > 0 {
			if found, err = reader.Find(ctx, s.table, columns, keys); err != nil {
				return err
			}
		}
		for _, seen := range batch {
			match := slices.IndexFunc(found, func(row model.Row) bool {
				return !slices.ContainsFunc(slices.Concat(columns, documents), func(i int) bool { return row[i].Text != seen.row[i].Text })
			})
			for i, origin := range s.route.Origin {
				if match >= 0 && slices.Contains(documents, origin) {
					seen.shaped[i] = found[match][origin]
				}
			}
		}
	}
	return nil
}

// shortValues returns the positions of a row's values that are quick to compare.
func shortValues(table *model.Table, row model.Row) (positions []int) {
	for i := range table.Columns {
		if !isLong(&table.Columns[i]) && table.Columns[i].Generated == "" && row[i].Kind == model.Present {
			positions = append(positions, i)
		}
	}
	return positions
}

// edit touches no row but those that differ. A row whose unique value is taken by one of
// another batch is left out, which frees its own values, and comes back in the next pass.
func (p *pass) edit(ctx context.Context, e editor, fixes []*fix) error {
	var deletes, updates, inserts []*fix
	for _, f := range fixes {
		if f.row != nil && len(f.extra) == 1 && f.extra[0].found == 1 {
			updates = append(updates, f)
			continue
		}
		if f.extra != nil {
			deletes = append(deletes, f)
		}
		if f.row != nil {
			inserts = append(inserts, f)
		}
	}
	if err := e.run(ctx, deletes, e.remove); err != nil {
		return err
	}
	if err := e.run(ctx, updates, e.update); err != nil {
		return err
	}
	blocked := slices.DeleteFunc(updates, func(f *fix) bool { return !f.rewrite })
	for _, f := range blocked {
		f.cause, p.wrote = nil, true
	}
	if err := e.run(ctx, blocked, e.remove); err != nil {
		return err
	}
	return e.run(ctx, append(blocked, inserts...), e.insert)
}
