// Package rules decides which tables a job takes, and what becomes of their
// rows: new names, filters, computed columns and shards.
package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// keptVersions is how many definitions of one table keep their routes.
const keptVersions = 8

// Rules are a job's rules for one of its sources. They are safe for concurrent use.
type Rules struct {
	source int
	// database is the only schema that the source offers, if set.
	database        string
	tables, exclude []pattern
	rules           []*rule
	mostShards      int
	lookups         *lookups

	mutex  sync.RWMutex
	routes map[model.Name][]*Route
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
	r := &Rules{source: source, tables: patterns(job.Tables), exclude: patterns(job.Exclude), routes: map[model.Name][]*Route{}}
	if url.Scheme == "mysql" {
		r.database, r.lookups = url.Database(), newLookups(ctx, url.Endpoints(), max(job.Workers, 1))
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

// Close ends the sessions of lookups.
func (r *Rules) Close() {
	if r.lookups != nil {
		r.lookups.close()
	}
}

// ForgetLookups makes the next lookups read the source anew.
func (r *Rules) ForgetLookups() {
	if r.lookups != nil {
		r.lookups.withCache(func(c *cache) { clear(c.values) })
	}
}

// ruleFor returns the first rule that matches, or an empty one.
func (r *Rules) ruleFor(name model.Name) *rule {
	for _, rule := range r.rules {
		if rule.pattern.matches(name) {
			return rule
		}
	}
	return &rule{}
}

// offers tells whether a pattern of `tables` reaches a schema. A wildcard never reaches MySQL's own.
func (r *Rules) offers(p pattern, schema string) bool {
	if schema == model.OwnSchema || r.database != "" && schema != r.database {
		return false
	}
	switch strings.ToLower(schema) {
	case "mysql", "sys", "information_schema", "performance_schema":
		return p.schema == schema
	}
	return match(p.schema, schema)
}

// Selects tells whether the job takes a table from this source. A broadcast table comes only from the first.
func (r *Rules) Selects(name model.Name) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return r.offers(p, name.Schema) && match(p.table, name.Table) }) &&
		!slices.ContainsFunc(r.exclude, func(p pattern) bool { return p.matches(name) }) &&
		(r.source == 0 || !r.ruleFor(name).Broadcast)
}

// SelectsSchema tells whether some table of a schema could be selected.
func (r *Rules) SelectsSchema(schema string) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return r.offers(p, schema) }) &&
		!slices.ContainsFunc(r.exclude, func(p pattern) bool { return p.takesAllTables() && match(p.schema, schema) })
}

// OwnsSchema tells whether the job takes every table that a schema could have.
func (r *Rules) OwnsSchema(schema string) bool {
	return slices.ContainsFunc(r.tables, func(p pattern) bool { return p.takesAllTables() && r.offers(p, schema) }) &&
		!slices.ContainsFunc(r.exclude, func(p pattern) bool { return match(p.schema, schema) })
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

// Bind returns the route of a definition, and the same one for the same address while that is among the table's latest.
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
	route, err := r.bind(table)
	if err != nil {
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
