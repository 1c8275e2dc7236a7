package postgres

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/model"
)

// Layout ties a definition in MySQL's terms to the PostgreSQL table of its name.
type Layout struct {
	Table *model.Table
	// From is the table as SQL, for SELECT, UPDATE and DELETE.
	From string
	// Codecs has one entry for each of Table's columns.
	Codecs []Codec

	// written has the positions of the columns that PostgreSQL does not generate itself.
	written  []int
	identity []int
	// uniques has the positions of each unique index but the identity's.
	uniques [][]int
	// delicate tells that a delete and an insert are not the same as an update here, or that the
	// order of changes matters: the table has foreign keys, triggers or columns of its own.
	delicate bool
	counters []counter
}

// Layout matches the columns of a definition with those of the table, by name.
func (c *Conn) Layout(ctx context.Context, table *model.Table) (*Layout, error) {
	described, err := c.mustDescribe(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	return described.layout(table)
}

func errNoColumn(table model.Name, column string) error {
	return fmt.Errorf("PostgreSQL's table %s has no column %s: add it there, or drop it with a rule", table, column)
}

func (r *relation) layout(table *model.Table) (*Layout, error) {
	if r.RowSecurity {
		return nil, fmt.Errorf("row-level security applies to the job's role on %s, and may hide rows: give the role BYPASSRLS", table.Name)
	}
	l := &Layout{
		Table: table, From: r.from(), identity: table.Identity(),
		delicate: r.Referenced || len(r.ForeignKeys)+len(r.Triggers) > 0 || len(r.Fields) > len(table.Columns),
	}
	positions := map[string]int{}
	for i := range table.Columns {
		column := &table.Columns[i]
		f := r.field(column.Name)
		if f == nil {
			return nil, errNoColumn(table.Name, column.Name)
		}
		positions[f.Name] = i
		l.Codecs = append(l.Codecs, newCodec(column, f))
		if !f.Generated {
			l.written = append(l.written, i)
		}
	}
	for _, s := range r.Sequences {
		if i, has := positions[s.Column]; has && s.counts(r) {
			l.counters = append(l.counters, counter{i, s.Name})
		}
	}
	for _, x := range r.Indexes {
		var key []int
		for _, name := range x.Columns {
			if i, has := positions[name]; has {
				key = append(key, i)
			}
		}
		if x.Unique && len(key) == len(x.Columns) && !slices.Equal(key, l.identity) {
			l.uniques = append(l.uniques, key)
		}
	}
	return l, nil
}

// names returns the columns at the positions as SQL.
func (l *Layout) names(positions []int) []string {
	names := make([]string, len(positions))
	for n, i := range positions {
		names[n] = l.Codecs[i].Name
	}
	return names
}
