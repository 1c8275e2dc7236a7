package check

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// changesBytes bounds the changed keys in memory. Past it, a table counts as changed all over.
const changesBytes = 64 << 20

// hint is the source's key of a row whose key on the target is computed.
type hint struct {
	source   sourceTable
	identity model.Row
}

// changedKeys is the changed keys of a group, in the format that one plan gives them.
type changedKeys struct {
	group *group
	keys  map[string][]hint
	bytes int
}

// changes is what the log has touched, and nothing has compared since. It is safe for concurrent use.
type changes struct {
	mu   sync.Mutex
	keys map[groupID]*changedKeys
	// tables may have changed anywhere.
	tables map[sourceTable]bool
	// outdated have not changed, but what their rules look up has.
	outdated map[sourceTable]bool
	// redefined has the tables that DDL has touched at any time.
	redefined map[sourceTable]bool
	// grown has the looked-up tables that have gained rows. That matters only to a lookup that has found none.
	grown map[sourceTable]bool
	bytes int
	// statements counts DDL on the job's tables and objects, transactions all that has touched them, and
	// lookedUp the changes to looked-up tables outside the job. None is ever reset.
	statements, transactions, lookedUp int
	// watched has the tables outside the job that the log readers decode. It is set before they start.
	watched map[sourceTable]*model.Table
}

func newChanges() *changes {
	return &changes{keys: map[groupID]*changedKeys{}, tables: map[sourceTable]bool{}, outdated: map[sourceTable]bool{}, redefined: map[sourceTable]bool{},
		grown: map[sourceTable]bool{}}
}

// add notes a transaction, and tells whether the job has anything of it to apply.
func (c *changes) add(p *plan, transaction *model.Transaction, selection *rules.Rules) (relevant bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if transaction.DDL != nil {
		relevant = c.addDDL(transaction.Source, transaction.DDL, selection)
	}
	for i := range transaction.Changes {
		change := &transaction.Changes[i]
		c.addChange(p, transaction.Source, change)
		relevant = relevant || c.watched[sourceTable{transaction.Source, change.Table.Name}] == nil
	}
	if relevant {
		c.transactions++
	}
	return relevant
}

// addRowless notes tables that may have changed anywhere, and tells whether the job has one of them to resync.
func (c *changes) addRowless(p *plan, source int, tables []model.Name, selection *rules.Rules) (relevant bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, table := range tables {
		name := sourceTable{source, table}
		if c.watched[name] != nil {
			c.lookedUp++
		} else if selection.Selects(table) {
			relevant = true
		} else {
			continue
		}
		reached := map[sourceTable]bool{name: true}
		p.reachCascades(name, nil, reached)
		for changed := range reached {
			if c.tables[changed] = true; c.watched[changed] == nil {
				c.transactions++
			}
		}
		for _, reader := range p.readers[name.folded()] {
			c.outdated[reader.table] = true
		}
	}
	return relevant
}

func (c *changes) addDDL(source int, ddl *model.DDL, selection *rules.Rules) (relevant bool) {
	for _, step := range ddl.Tables {
		for _, table := range []*model.Table{step.Before, step.After} {
			if table == nil {
				continue
			}
			if name := (sourceTable{source, table.Name}); selection.Selects(table.Name) || c.watched[name] != nil {
				c.tables[name], c.redefined[name], relevant = true, true, relevant || c.watched[name] == nil
				c.statements++
			}
		}
	}
	for _, object := range ddl.Objects {
		if selection.SelectsSchema(object.Schema) && !strings.HasPrefix(object.Table, GuardPrefix) {
			relevant = true
			c.statements++
		}
	}
	return relevant
}

func (c *changes) addChange(p *plan, source int, change *model.Change) {
	name := sourceTable{source, change.Table.Name}
	if change.Cascades && change.Before != nil {
		reached := map[sourceTable]bool{}
		p.reachCascades(name, change, reached)
		for child := range reached {
			if c.tables[child] = true; p.selected[child] && c.watched[name] != nil {
				c.transactions++
			}
		}
	}
	if len(p.readers) > 0 {
		for _, reader := range p.readers[name.folded()] {
			if change.Before == nil {
				c.grown[name] = true
			} else if reader.isAffectedBy(change) {
				c.outdated[reader.table] = true
			}
		}
	}
	if c.watched[name] != nil {
		c.lookedUp++
		return
	}
	sources := p.sources[name]
	if sources == nil {
		c.tables[name] = true
	}
	for _, source := range sources {
		if source.group.key == nil || !sameColumns(change.Table, source.table) {
			c.tables[name] = true
			continue
		}
		for _, row := range [...]model.Row{change.Before, change.After} {
			if row == nil {
				continue
			}
			if key, hints, known := source.loggedKey(row); !known {
				c.tables[name] = true
			} else if key != "" {
				c.addKey(source.group, key, hints)
			}
		}
	}
}

// reachCascades adds the child tables that a change may have altered by a cascade, which the log does not show. A nil change may be any.
func (p *plan) reachCascades(parent sourceTable, change *model.Change, reached map[sourceTable]bool) {
	for _, child := range p.children[parent] {
		if (change == nil || child.isAffectedBy(change)) && !reached[child.table] {
			reached[child.table] = true
			p.reachCascades(child.table, nil, reached)
		}
	}
}

func (c *changes) addKey(g *group, key string, hints []hint) {
	changed := c.keys[g.id]
	if changed == nil {
		changed = &changedKeys{group: g, keys: map[string][]hint{}}
		c.keys[g.id] = changed
	}
	known, found := changed.keys[key]
	bytes := 0
	if !found {
		bytes = entryBytes + len(key)
	}
	for _, h := range hints {
		if !slices.ContainsFunc(known, func(k hint) bool { return k.source == h.source && slices.Equal(k.identity, h.identity) }) {
			known, bytes = append(known, h), bytes+entryBytes+h.identity.Size()
		}
	}
	changed.keys[key], changed.bytes, c.bytes = known, changed.bytes+bytes, c.bytes+bytes
	if c.bytes > changesBytes || !changed.group.hasKeyFormatOf(g) {
		c.addGroup(g)
		c.bytes -= changed.bytes
		delete(c.keys, g.id)
	}
}

func (c *changes) addGroup(g *group) {
	for _, source := range g.sources {
		c.tables[source.name()] = true
	}
}

// touches tells whether the log may have changed the rows of a key of the group.
func (c *changes) touches(g *group, key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.keys[g.id]
	if g.isIn(c.tables) || changed == nil {
		return g.isIn(c.tables)
	}
	_, found := changed.keys[key]
	return found || !changed.group.hasKeyFormatOf(g)
}

func (c *changes) redefines(g *group) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return g.isIn(c.redefined)
}

func (g *group) isIn(tables map[sourceTable]bool) bool {
	return slices.ContainsFunc(g.sources, func(source *side) bool { return tables[source.name()] })
}

func (g *group) hasKeyFormatOf(other *group) bool {
	return g == other || slices.EqualFunc(g.key, other.key, func(i, j int) bool {
		a, b := g.fields[i], other.fields[j]
		return a.name == b.name && a.form == b.form && sameForm(a.column, b.column)
	})
}

func (s *side) name() sourceTable { return sourceTable{s.place, s.table.Name} }

// loggedKey returns the key on the target of a row image, or "" if it has no place there.
func (s *side) loggedKey(row model.Row) (key string, hints []hint, known bool) {
	shaped, copied := make(model.Row, len(s.shape.Columns)), true
	for _, field := range s.group.key {
		if origin := s.origin(field); origin >= 0 {
			shaped[s.at[field]] = row[origin]
		} else {
			copied = false
		}
	}
	if !copied {
		var shard int
		var err error
		if shaped, shard, err = s.route.Row(row, s.group.shards); err != nil || shard == rules.Dropped {
			return "", nil, err == nil
		}
	}
	if slices.ContainsFunc(s.group.key, func(field int) bool { return !shaped[s.at[field]].Known() }) {
		return "", nil, false
	}
	if identity := s.table.Identity(); s.indexed == nil && identity != nil {
		hints = []hint{{s.name(), row.Pick(identity)}}
	}
	return s.keyOf(shaped), hints, true
}

// selectHinted selects the rows that the log has shown under the keys. For a copy, or a source table without a key, that is all rows.
func (s *side) selectHinted(keys []string, hints map[string][]hint) (chosen selection) {
	if s.route == nil {
		return chosen
	}
	chosen.columns = s.table.Identity()
	for _, key := range keys {
		for _, h := range hints[key] {
			if h.source == s.name() {
				chosen.keys = append(chosen.keys, h.identity)
			}
		}
	}
	return chosen
}

// wholeTables returns the job's tables that no list of keys covers. The caller holds mu.
func (c *changes) wholeTables(p *plan, sources sourceList) map[sourceTable]bool {
	changed := maps.Clone(c.tables)
	for name := range p.outside {
		if c.watched[name] == nil {
			changed[name] = true
			p.reachCascades(name, nil, changed)
		}
	}
	tables := maps.Clone(c.outdated)
	addReaders := func(of sourceTable) {
		for _, reader := range p.readers[of.folded()] {
			tables[reader.table] = true
		}
	}
	for name := range changed {
		if _, outside := p.outside[name]; !outside {
			tables[name] = true
		}
		addReaders(name)
	}
	for name := range c.grown {
		if sources[name.source].rules.Missed(name.name) {
			addReaders(name)
		}
	}
	return tables
}

// takeTables returns the tables to compare whole, by lookups that are no older than their changes.
func (c *changes) takeTables(p *plan, sources sourceList) map[sourceTable]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	tables := c.wholeTables(p, sources)
	clear(c.tables)
	clear(c.outdated)
	clear(c.grown)
	for _, from := range sources {
		from.rules.ForgetLookups()
	}
	return tables
}

func (c *changes) takeKeys() map[groupID]*changedKeys {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := c.keys
	c.keys, c.bytes = map[groupID]*changedKeys{}, 0
	return keys
}

// watchOutside widens what a stream decodes to the tables that changes.watched has.
func (c *changes) watchOutside(config binlog.Config) binlog.Config {
	schemas := map[string]bool{}
	for name, table := range c.watched {
		if name.source != config.Source {
			continue
		}
		if schemas[name.name.Schema] = true; config.Catalog.Table(name.name) == nil {
			config.Catalog = config.Catalog.With(table)
		}
	}
	selectsSchema, selects := config.Schemas, config.Selects
	config.Schemas = func(schema string) bool { return schemas[schema] || selectsSchema(schema) }
	config.Selects = func(name model.Name) bool { return c.watched[sourceTable{config.Source, name}] != nil || selects(name) }
	return config
}
