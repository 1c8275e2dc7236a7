// Package rules decides which tables a job takes, and what becomes of their rows: new names, filters,
// computed columns and shards. Rules.Bind compiles a table's rule into a Route, which transforms rows.
// Data that a rule filters, drops or masks is "withheld". The package refuses DDL that would let it out
// under another name, and keeps it out of errors. NameCheck finds names in a job file that match no table.
package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// keptVersions is how many definitions of one table keep their routes.
const keptVersions = 8

// Rules are a job's rules for one of its sources. They are safe for concurrent use.
type Rules struct {
	source int
	// database is the schema in the source's URL, if any. No other is then selected.
	database        string
	tables, exclude []pattern
	rules           []*rule
	mostShards      int
	lookups         *lookups
	ignoresCase     atomic.Bool
	hidden          atomic.Pointer[[]model.Name]

	mutex     sync.RWMutex
	routes    map[model.Name][]*Route
	inherited inheritedRules
	gone      droppedColumns
	// pendingOrigins has the origin of each definition that the latest DDL made. Bind uses it until the next Inherit.
	pendingOrigins map[*model.Table]model.Name
}

type rule struct {
	jobfile.Rule
	pattern pattern
	// copies has, for each of Columns, the source column that is all of its expression, or "".
	copies []string
}

// New checks the rules' expressions. It connects to the source only when a lookup first runs, and until ctx ends.
func New(ctx context.Context, job *jobfile.Job, source int) (*Rules, error) {
	url := job.Sources[source].URL
	r := &Rules{source: source, tables: patterns(job.Tables), exclude: patterns(job.Exclude), routes: map[model.Name][]*Route{}, gone: droppedColumns{}}
	if url.Can.PathIsSchema {
		r.database = url.Database()
	}
	if url.Can.Lookups {
		r.lookups = newLookups(ctx, url.Endpoints(), max(job.Workers, 1))
	}
	for _, target := range job.Targets {
		r.mostShards = max(r.mostShards, len(target.Shards))
	}
	for _, written := range job.Rules {
		checked, err := r.check(written)
		if err != nil {
			return nil, fmt.Errorf("the rule for %s: %w", written.Table, err)
		}
		r.rules = append(r.rules, checked)
	}
	return r, nil
}

func (r *Rules) check(written jobfile.Rule) (*rule, error) {
	checked := &rule{Rule: written, pattern: newPattern(written.Table), copies: make([]string, len(written.Columns))}
	if _, err := compile("where", written.Where, nil, r.lookups); err != nil {
		return nil, err
	}
	if _, err := compile("shard_by", written.ShardBy, nil, r.lookups); err != nil {
		return nil, err
	}
	for i, column := range written.Columns {
		e, err := compile("column "+column.Name, column.Expression, nil, r.lookups)
		if err != nil {
			return nil, err
		} else if e != nil {
			checked.copies[i] = e.copies
		}
	}
	return checked, nil
}

// Close waits for the running lookups, and ends their sessions.
func (r *Rules) Close() {
	if r.lookups != nil {
		r.lookups.sessions.Close()
	}
}

// ForgetLookups makes the next lookups read the source anew.
func (r *Rules) ForgetLookups() {
	if r.lookups != nil {
		r.lookups.withCache(func(c *cache) { clear(c.values) })
	}
}

// IgnoreCase makes names match as they do on a server whose lower_case_table_names is not 0. It comes before Inherit and Bind.
func (r *Rules) IgnoreCase(ignores bool) { r.ignoresCase.Store(ignores) }

// MatchAs calls IgnoreCase with a server's setting.
func (r *Rules) MatchAs(server *client.Conn) error {
	setting, err := server.Value("@@lower_case_table_names")
	if err == nil {
		r.IgnoreCase(setting != "0")
	}
	return err
}

func (r *Rules) foldPart(name string) string {
	if r.ignoresCase.Load() {
		return strings.ToLower(name)
	}
	return name
}

func (r *Rules) fold(name model.Name) model.Name {
	return model.Name{Schema: r.foldPart(name.Schema), Table: r.foldPart(name.Table)}
}

func (r *Rules) matchesPart(glob, name string) bool { return match(r.foldPart(glob), r.foldPart(name)) }

func (r *Rules) matches(p pattern, name model.Name) bool {
	return r.matchesPart(p.schema, name.Schema) && r.matchesPart(p.table, name.Table)
}

// ruleFor returns the first rule that matches, or an empty one.
func (r *Rules) ruleFor(name model.Name) *rule {
	for _, rule := range r.rules {
		if r.matches(rule.pattern, name) {
			return rule
		}
	}
	return &rule{}
}

func isSystemSchema(schema string) bool {
	return model.HasName([]string{"mysql", "sys", "information_schema", "performance_schema"}, schema)
}

// reachesSchema tells whether a pattern of `tables` reaches a schema. A wildcard never reaches MySQL's own.
func (r *Rules) reachesSchema(p pattern, schema string) bool {
	if r.foldPart(schema) == model.OwnSchema || r.database != "" && r.foldPart(schema) != r.foldPart(r.database) {
		return false
	}
	return r.matchesPart(p.schema, schema) && (!hasWildcard(p.schema) || !isSystemSchema(schema))
}

// Selects tells whether the job takes a table from this source.
func (r *Rules) Selects(name model.Name) bool {
	if hidden := r.hidden.Load(); hidden != nil && slices.Contains(*hidden, r.fold(name)) && !r.Spells(name) {
		return false
	}
	return r.Matches(name)
}

// Matches is Selects by the job file alone, and so always gives the same answer. A broadcast table comes only from the first source.
func (r *Rules) Matches(name model.Name) bool {
	return r.included(name) && !r.excluded(name) && !name.IsShadow() && (r.source == 0 || !r.ruleFor(name).Broadcast)
}

// Spells tells whether `tables` has a name without a wildcard.
func (r *Rules) Spells(name model.Name) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return p.literal() && r.matches(p, name) })
}

// Hide names the working tables of online schema changes, which no wildcard selects from now on.
func (r *Rules) Hide(working []model.Name) {
	hidden := make([]model.Name, len(working))
	for i, name := range working {
		hidden[i] = r.fold(name)
	}
	r.hidden.Store(&hidden)
}

func (r *Rules) included(name model.Name) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return r.reachesSchema(p, name.Schema) && r.matchesPart(p.table, name.Table) })
}

// excluded also holds for the shadow table of an excluded one, which has the same rows, unless `tables` names it exactly.
func (r *Rules) excluded(name model.Name) bool {
	return slices.ContainsFunc(r.exclude, func(p pattern) bool { return r.matches(p, name) }) ||
		slices.ContainsFunc(shadowedTables(name), r.excluded) && !r.Spells(name)
}

// SelectsSchema tells whether some table of a schema could be selected.
func (r *Rules) SelectsSchema(schema string) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return r.reachesSchema(p, schema) }) &&
		!slices.ContainsFunc(r.exclude, func(p pattern) bool { return p.takesAllTables() && r.matchesPart(p.schema, schema) })
}

// OwnsSchema tells whether the job takes every table that a schema could have.
func (r *Rules) OwnsSchema(schema string) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return p.takesAllTables() && r.reachesSchema(p, schema) }) &&
		!slices.ContainsFunc(r.exclude, func(p pattern) bool { return r.matchesPart(p.schema, schema) })
}

// Rename returns a table's name after its rule's `to`.
func (r *Rules) Rename(name model.Name) model.Name {
	schema, table, qualified := strings.Cut(r.ruleFor(name).To, ".")
	switch {
	case qualified && table == "*":
		name.Schema = schema
	case qualified:
		name = model.Name{Schema: schema, Table: table}
	case schema != "":
		name.Table = schema
	}
	return name
}

// Bind returns the route of a table definition. It is cached by pointer, for the table's latest definitions.
func (r *Rules) Bind(table *model.Table) (*Route, error) {
	r.mutex.RLock()
	route := r.cached(table)
	r.mutex.RUnlock()
	if route != nil {
		return route, nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if route := r.cached(table); route != nil {
		return route, nil
	}
	origin := r.originOf(table)
	route, err := r.bind(table, r.ruleFor(origin), r.gone[r.fold(origin)])
	if err != nil && origin != table.Name && (ruledTable{table, r.ruleFor(origin)}).isPlaceholder() {
		route, err = r.bind(table, &rule{}, nil)
	}
	if err != nil && origin != table.Name {
		return nil, fmt.Errorf("table %s, which follows the rule of %s unless it is excluded or has its own: %w", table.Name, origin, err)
	} else if err != nil {
		return nil, fmt.Errorf("table %s: %w", table.Name, err)
	}
	versions := r.routes[table.Name]
	r.routes[table.Name] = append([]*Route{route}, versions[:min(len(versions), keptVersions-1)]...)
	return route, nil
}

func (r *Rules) cached(table *model.Table) *Route {
	for _, route := range r.routes[table.Name] {
		if route.From == table {
			return route
		}
	}
	return nil
}
