package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"binraft/applier/endpoint"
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
	// writtenOrKey has the positions that are in written, identity or uniques, in order.
	writtenOrKey []int
	// needsOrder means that a delete and an insert are not the same as an update here, or that the
	// order of changes matters: the table has foreign keys, triggers or columns of its own.
	needsOrder bool
	counters   []counter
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
		needsOrder: r.Referenced || len(r.ForeignKeys)+len(r.Triggers) > 0 || len(r.Fields) > len(table.Columns),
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
	l.writtenOrKey = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.written, l.identity, slices.Concat(l.uniques...)))))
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

// layouts has a writer's checked Layout of each table. It is safe for concurrent use.
type layouts struct {
	policy endpoint.Policy

	mu    sync.Mutex
	known map[*model.Table]*checkedLayout
}

type checkedLayout struct {
	*Layout
	// version is that of the table before it was described.
	version string
	// raised means that the stream has taken the sequences above the rows that were there. Only Apply uses it.
	raised bool
	// searched has the expressions for which Find has seen to an index.
	searched []string
}

// versionsSQL gives, for each table of the array, a number that changes with its columns, defaults, triggers and rules.
const versionsSQL = `
SELECT (SELECT sum(xmin::text::bigint) FROM (
    SELECT xmin FROM pg_attribute WHERE attrelid = t
    UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid = t
    UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = t
    UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(t)) || t::oid)) parts)
FROM unnest(ARRAY[%s]) WITH ORDINALITY u(t, n) ORDER BY n`

func (s *layouts) get(ctx context.Context, conn *Conn, table *model.Table) (*checkedLayout, error) {
	current, err := s.current(ctx, conn, []*model.Table{table})
	return current[table], err
}

// current returns the layouts of tables as they are now: one that somebody has changed on the target is described and checked again.
func (s *layouts) current(ctx context.Context, conn *Conn, tables []*model.Table) (map[*model.Table]*checkedLayout, error) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = "to_regclass(" + Literal(QuoteName(table.Name)) + ")"
	}
	versions, err := conn.Query(ctx, fmt.Sprintf(versionsSQL, strings.Join(names, ", ")))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current := map[*model.Table]*checkedLayout{}
	for i, table := range tables {
		if known := s.known[table]; known == nil || known.version != versions[i][0].Text {
			l, err := s.load(ctx, conn, table)
			if err != nil {
				return nil, err
			}
			s.known[table] = &checkedLayout{Layout: l, version: versions[i][0].Text}
		}
		current[table] = s.known[table]
	}
	return current, nil
}

func (s *layouts) load(ctx context.Context, conn *Conn, table *model.Table) (*Layout, error) {
	described, err := conn.mustDescribe(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	found, err := conn.newReport(ctx)
	if err != nil {
		return nil, err
	}
	found.checkTable(s.policy, table, described)
	if err := found.err(); err != nil {
		return nil, err
	}
	return described.layout(table)
}

// forget drops all layouts, as DDL has made new versions of the definitions.
func (s *layouts) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.known)
}
