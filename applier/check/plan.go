package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/postgres"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// group is one table of one target: every source table that is routed to it, and its copy on each shard.
type group struct {
	id groupID
	// shards is 0 for a target that is not sharded.
	shards          int
	sources, copies []*side
	fields          []field
	// key has the fields that tell one row from another. It is nil if there are none.
	key []int
	// summed is set if equal rows give equal sums on all sides, so that the servers can compare whole chunks.
	summed bool
	// problems keep the rows from being compared. The group then has only its source tables.
	problems []string
	// uncompared says why some column cannot be compared, if one cannot.
	uncompared string
}

// groupID names a group across plans.
type groupID struct {
	target int
	name   model.Name
}

type sourceTable struct {
	source int
	name   model.Name
}

// plan is what to compare, by the definitions of one moment. It never changes.
type plan struct {
	groups  []*group
	sources map[sourceTable][]*side
	// copies has the tables that are compared on each target server.
	copies map[*server][]model.Name
	// children has the cascading foreign keys that refer to each table.
	children map[sourceTable][]dependent
	// readers has, by folded name, the tables whose rules look each table up.
	readers map[sourceTable][]dependent
	// selected has the job's tables, and outside the others in children and readers. A view, or
	// a table whose definition cannot be read, is nil there: the log does not show its changes.
	selected map[sourceTable]bool
	outside  map[sourceTable]*model.Table
}

// dependent is a table whose rows follow from some columns of another.
type dependent struct {
	table   sourceTable
	columns []string
}

// isAffectedBy tells whether an update or a delete takes away values of those columns.
func (d dependent) isAffectedBy(change *model.Change) bool {
	return change.After == nil || slices.ContainsFunc(d.columns, func(name string) bool {
		i := change.Table.Index(name)
		return i < 0 || change.Before[i] != change.After[i]
	})
}

// folded returns the name in lower case, as a rule may name a table in any case.
func (t sourceTable) folded() sourceTable {
	return sourceTable{t.source, model.Name{Schema: strings.ToLower(t.name.Schema), Table: strings.ToLower(t.name.Table)}}
}

func (g *group) sides() []*side { return slices.Concat(g.sources, g.copies) }

// indexed tells whether every side finds the rows of a key without reading its whole table.
func (g *group) indexed() bool {
	return !slices.ContainsFunc(g.sides(), func(s *side) bool { return s.indexed == nil })
}

// replan reads the definitions of all tables again, and replaces the plan.
func (c *Checker) replan(ctx context.Context) (*plan, error) {
	if err := c.matchNames(ctx); err != nil {
		return nil, err
	}
	p := &plan{sources: map[sourceTable][]*side{}, children: map[sourceTable][]dependent{}, readers: map[sourceTable][]dependent{},
		copies: map[*server][]model.Name{}, selected: map[sourceTable]bool{}, outside: map[sourceTable]*model.Table{}}
	byID := map[groupID]*group{}
	for place, from := range c.sources {
		tables, err := from.server.tables(ctx, from.rules.Selects)
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			p.selected[sourceTable{place, table.Name}] = true
		}
		for _, table := range tables {
			if table.Unknown != "" {
				return nil, fmt.Errorf("cannot read the definition of %s: %s", table.Name, table.Unknown)
			}
			route, err := from.rules.Bind(table)
			if err != nil {
				return nil, err
			}
			if !from.server.postgres {
				if err := p.addDependencies(ctx, from, place, table, route.LooksUp); err != nil {
					return nil, err
				}
			}
			for t, target := range c.job.Targets {
				id := groupID{t, target.Shards[0].Place(route.To.Name)}
				if byID[id] == nil {
					byID[id] = &group{id: id}
					if p.groups = append(p.groups, byID[id]); target.Sharded {
						byID[id].shards = len(target.Shards)
					}
				}
				source := &side{group: byID[id], server: from.server, table: table, route: route, place: place, shape: route.To}
				source.group.sources = append(source.group.sources, source)
				p.sources[sourceTable{place, table.Name}] = append(p.sources[sourceTable{place, table.Name}], source)
			}
		}
	}
	if len(p.groups) == 0 {
		return nil, fmt.Errorf("the source has no table that matches %s: check the patterns, and the grants of its user", strings.Join(c.job.Tables, ", "))
	}
	for t, shards := range c.targets {
		for shard, to := range shards {
			if err := p.findCopies(ctx, to, c.job.Targets[t].Shards[shard], t, shard); err != nil {
				return nil, err
			}
		}
	}
	for _, g := range p.groups {
		if g.problems == nil {
			g.chooseFields()
		}
		if g.problems == nil {
			g.chooseKey()
			g.chooseDigested()
		}
	}
	c.plan.Store(p)
	return p, nil
}

func (p *plan) findCopies(ctx context.Context, to *server, url endpoint.URL, target, shard int) error {
	names, wanted, schemas := map[*group]model.Name{}, map[model.Name]bool{}, map[string]bool{}
	for _, g := range p.groups {
		if g.id.target == target {
			if names[g] = url.Place(g.sources[0].shape.Name); to.postgres {
				names[g] = postgres.OwnName(names[g])
			}
			wanted[names[g]], schemas[strings.ToLower(names[g].Schema)] = true, true
		}
	}
	found, err := to.definitions(ctx, wanted, func(schema string) bool { return schemas[strings.ToLower(schema)] })
	if err != nil {
		return err
	}
	for g, name := range names {
		switch table := found.Table(found.Fold(name)); {
		case table == nil:
			g.problems = append(g.problems, fmt.Sprintf("the table %s is missing on %s", name, url))
		case table.Unknown != "":
			return fmt.Errorf("cannot read the definition of %s on %s: %s", name, url, table.Unknown)
		default:
			if to.postgres {
				table = asWritten(table, g.sources[0].shape)
			}
			p.copies[to] = append(p.copies[to], table.Name)
			g.copies = append(g.copies, &side{group: g, server: to, table: table, place: shard, shape: table})
		}
	}
	return nil
}

func (s *server) definitions(ctx context.Context, wanted map[model.Name]bool, schemas func(string) bool) (found *catalog.Catalog, err error) {
	if s.postgres {
		tables, err := s.tables(ctx, func(name model.Name) bool { return wanted[name] })
		return catalog.New(tables), err
	}
	err = s.do(ctx, func(conn *client.Bulk) error {
		found, err = catalog.Load(conn, schemas)
		return err
	})
	return found, err
}

// isRedefined tells whether a MySQL table's columns are no longer as planned, or cannot be read.
func (s *side) isRedefined(ctx context.Context) bool {
	return !s.server.postgres && s.server.do(ctx, func(conn *client.Bulk) error {
		now, err := catalog.LoadTable(conn, s.table.Name)
		if err == nil && (now == nil || !sameColumns(now, s.table)) {
			return errors.New("the table has changed")
		}
		return err
	}) != nil
}

func sameColumns(a, b *model.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(a, b model.Column) bool { return a.Name == b.Name && sameForm(&a, &b) })
}

// chooseFields takes the columns that every source table has, except those that are generated on the target too.
func (g *group) chooseFields() {
	sides, seen := g.sides(), map[string]bool{}
	for _, source := range g.sources {
		for i := range source.shape.Columns {
			column := &source.shape.Columns[i]
			if seen[strings.ToLower(column.Name)] {
				continue
			}
			seen[strings.ToLower(column.Name)] = true
			var columns []*model.Column
			skip := false
			for _, s := range sides {
				position := s.shape.Index(column.Name)
				switch {
				case position >= 0:
					columns = append(columns, &s.shape.Columns[position])
					skip = skip || s.route == nil && column.Generated != "" && s.shape.Columns[position].Generated != "" && !slices.Contains(s.shape.Identity(), position)
					continue
				case s.route != nil:
					g.uncompared = fmt.Sprintf("column %s cannot be compared, as %s lacks it and merges with tables that have it: add it there, or give it a value by a rule", column.Name, s)
				default:
					g.problems = append(g.problems, fmt.Sprintf("the column %s is missing in %s", column.Name, s))
				}
				skip = true
			}
			if !skip {
				g.fields = append(g.fields, field{name: column.Name, form: formOf(columns), column: column})
				for _, s := range sides {
					s.at = append(s.at, s.shape.Index(column.Name))
				}
			}
		}
	}
	if g.fields == nil && g.problems == nil {
		g.problems = []string{"the sources and the target have no stored column in common"}
	}
}

// chooseKey prefers the target's key, which is the one that rows collide on.
func (g *group) chooseKey() {
	for _, s := range []*side{g.copies[0], g.sources[0]} {
		var key []int
		for _, position := range s.shape.Identity() {
			key = append(key, slices.Index(s.at, position))
		}
		if key != nil && !slices.Contains(key, -1) {
			g.key = key
			return
		}
	}
}

// chooseDigested marks the fields that all sides store in the same bytes, which the servers can then hash and need not send.
func (g *group) chooseDigested() {
	sides := g.sides()
	route := g.sources[0].route
	g.summed = len(g.sources) == 1 && !route.Filtered && !route.Reshaped && (g.shards == 0 || route.Broadcast)
	for i := range g.fields {
		same := !slices.ContainsFunc(sides, func(s *side) bool {
			return s.server.postgres || s.origin(i) < 0 || !sameForm(&s.table.Columns[s.origin(i)], g.fields[i].column)
		})
		g.fields[i].digested = same && !slices.Contains(g.key, i)
		g.summed = g.summed && same
	}
	// A range of the source's key must be the same rows on the target, and as quick to find.
	for _, s := range g.copies {
		g.summed = g.summed && slices.EqualFunc(orderOf(g.sources[0].table), orderOf(s.table), func(a, b orderPart) bool {
			return strings.EqualFold(a.column.Name, b.column.Name) && a.column.Collation == b.column.Collation
		})
	}
	for _, s := range sides {
		s.prepare(g.jsonTables())
	}
}

func (g *group) jsonTables() bool {
	return !slices.ContainsFunc(g.sides(), func(s *side) bool { return !s.server.jsonTables })
}

// Pair is a source table and one of its copies.
type Pair struct {
	Source, Target, Shard int
	Route                 *rules.Route
	// Copy is the table as that shard has it.
	Copy *model.Table
}

// Pairs lists what the latest check has compared.
func (c *Checker) Pairs() (pairs []Pair) {
	for _, g := range c.plan.Load().groups {
		for _, source := range g.sources {
			for _, target := range g.copies {
				pairs = append(pairs, Pair{Source: source.place, Target: g.id.target, Shard: target.place, Route: source.route, Copy: target.table})
			}
		}
	}
	return pairs
}

// addDependencies notes the tables from which a table's rows follow: the parents whose
// changes cascade to it, and those that its rule looks up. They may be outside the job.
func (p *plan) addDependencies(ctx context.Context, from *sourceServer, place int, table *model.Table, lookups []rules.Lookup) error {
	self := sourceTable{place, table.Name}
	for _, key := range table.ForeignKeys {
		if parent := (sourceTable{place, key.Parent}); key.Cascades() {
			p.children[parent] = append(p.children[parent], dependent{self, key.ParentColumns})
			if err := p.addOutside(ctx, from, parent); err != nil {
				return err
			}
		}
	}
	for _, lookup := range lookups {
		read := sourceTable{place, lookup.Table}
		p.readers[read.folded()] = append(p.readers[read.folded()], dependent{self, lookup.Columns})
		if err := p.addOutside(ctx, from, read); err != nil {
			return err
		}
	}
	return nil
}

// addOutside notes a table that is not one of the job's, and in turn those that cascade to it.
func (p *plan) addOutside(ctx context.Context, from *sourceServer, name sourceTable) error {
	if _, known := p.outside[name]; known || p.selected[name] {
		return nil
	}
	var table *model.Table
	err := from.server.do(ctx, func(conn *client.Bulk) (err error) {
		table, err = catalog.LoadTable(conn, name.name)
		return err
	})
	switch {
	case err != nil:
		return err
	case table == nil || table.Unknown != "":
		p.outside[name] = nil
		return nil
	}
	// The server may spell the name in another case than a rule does.
	if name.name = table.Name; p.selected[name] || p.outside[name] != nil {
		return nil
	}
	p.outside[name] = table
	return p.addDependencies(ctx, from, name.source, table, nil)
}
