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
}

// Layout matches the columns of a definition with those of the table, by name.
func (c *Conn) Layout(ctx context.Context, table *model.Table) (*Layout, error) {
	described, err := c.mustDescribe(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	l := &Layout{
		Table: table, From: described.from(), identity: table.Identity(),
		delicate: described.Referenced || len(described.ForeignKeys)+len(described.Triggers) > 0 || len(described.Fields) > len(table.Columns),
	}
	positions := map[string]int{}
	for i := range table.Columns {
		column := &table.Columns[i]
		f := described.field(column.Name)
		if f == nil {
			return nil, fmt.Errorf("PostgreSQL's table %s has no column %s: add it there, or drop it with a rule", table.Name, column.Name)
		}
		positions[f.Name] = i
		l.Codecs = append(l.Codecs, newCodec(column, f))
		if !f.Generated {
			l.written = append(l.written, i)
		}
	}
	for _, x := range described.Indexes {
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
