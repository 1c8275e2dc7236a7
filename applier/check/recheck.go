package check

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"binraft/applier/model"
)

// Backlog is how much the log has touched since Watch.
type Backlog struct {
	// Keys and Tables have not been compared since their last change.
	Keys, Tables int
	// Transactions counts all that touched the job's tables, and Statements the DDL on them and on the objects in their schemas.
	Transactions, Statements int
	// LookedUp counts the changes to tables outside the job on which its rows depend.
	LookedUp int
}

// Watch starts to collect what changes in the job's tables, in those that they depend on and in their copies, from a point before now.
// It comes before any other call but Phase and Omissions.
func (c *Checker) Watch(ctx context.Context) error {
	if err := c.replan(ctx); err != nil {
		return err
	}
	c.changes.watched = maps.Clone(c.plan.Load().outside)
	maps.DeleteFunc(c.changes.watched, func(_ sourceTable, table *model.Table) bool { return table == nil })
	if _, err := c.follow(ctx, true); err != nil {
		return err
	}
	return c.watchTargets(ctx)
}

// Backlog returns the backlog as of now.
func (c *Checker) Backlog(ctx context.Context) (Backlog, error) {
	err := c.awaitSources(ctx)
	if err == nil {
		err = c.awaitTargets(ctx)
	}
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	backlog := Backlog{Tables: len(c.wholeTables()), Transactions: c.changes.transactions, Statements: c.changes.statements, LookedUp: c.changes.lookedUp}
	for _, changed := range c.changes.keys {
		backlog.Keys += len(changed.keys)
	}
	return backlog, err
}

func (c *changes) takeKeys() map[groupID]*changedKeys {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := c.keys
	c.keys, c.bytes = map[groupID]*changedKeys{}, 0
	return keys
}

// wholeTables returns the job's tables that no list of keys covers. The caller holds the mutex of changes.
func (c *Checker) wholeTables() map[sourceTable]bool {
	p, changed := c.plan.Load(), maps.Clone(c.changes.tables)
	for name := range p.outside {
		if c.changes.watched[name] == nil {
			changed[name] = true
			p.reachCascades(name, nil, changed)
		}
	}
	tables := maps.Clone(c.changes.outdated)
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
	for name := range c.changes.grown {
		if c.sources[name.source].rules.Missed(name.name) {
			addReaders(name)
		}
	}
	return tables
}

// takeTables returns the tables to compare whole, by lookups that are no older than their changes.
func (c *Checker) takeTables() map[sourceTable]bool {
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	tables := c.wholeTables()
	clear(c.changes.tables)
	clear(c.changes.outdated)
	clear(c.changes.grown)
	for _, from := range c.sources {
		from.rules.ForgetLookups()
	}
	return tables
}

// Sift compares the changed keys while writes go on, and leaves in the backlog those that are not equal.
// It may run during Run or RecheckTables.
func (c *Checker) Sift(ctx context.Context) error {
	taken := c.changes.takeKeys()
	if err := c.CatchUp(ctx); err != nil {
		return err
	}
	return c.siftAll(ctx, taken, func(changed *changedKeys, differing []string, err error) error {
		c.changes.mu.Lock()
		defer c.changes.mu.Unlock()
		if isRedefined(err) {
			c.changes.addGroup(changed.group)
			return nil
		}
		for _, key := range differing {
			c.changes.addKey(changed.group, key, changed.keys[key])
		}
		return err
	})
}

// siftAll passes the outcome for each batch of keys to done, one at a time.
func (c *Checker) siftAll(ctx context.Context, taken map[groupID]*changedKeys, done func(*changedKeys, []string, error) error) error {
	var mu sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(c.workerCount)
	for _, changed := range taken {
		size := indexedBatch
		if slices.ContainsFunc(changed.group.sides(), func(s *side) bool { return s.indexed == nil && (s.route == nil || s.table.Identity() == nil) }) {
			size = scannedBatch
		}
		for batch := range slices.Chunk(slices.Collect(maps.Keys(changed.keys)), size) {
			tasks.Go(func() error {
				differing, err := c.sift(ctx, changed.group, batch, changed.keys)
				mu.Lock()
				defer mu.Unlock()
				return done(changed, differing, err)
			})
		}
	}
	return tasks.Wait()
}

// RecheckTables checks the tables of the backlog as Run does.
func (c *Checker) RecheckTables(ctx context.Context) (*Report, error) {
	tables := c.takeTables()
	return c.check(ctx, Options{}, func(g *group) bool { return g.isIn(tables) })
}

// RecheckFrozen compares all of the backlog. The caller keeps the sources from changing, and has waited for CatchUp.
// The backlog must have no DDL after the latest Run or RecheckTables.
func (c *Checker) RecheckFrozen(ctx context.Context) (*Report, error) {
	if err := c.awaitSources(ctx); err != nil {
		return nil, err
	}
	taken, tables := c.changes.takeKeys(), c.takeTables()
	var whole []*group
	for _, g := range c.plan.Load().groups {
		if changed := taken[g.id]; g.isIn(tables) || changed != nil && !changed.group.spellsKeysAs(g) {
			whole = append(whole, g)
			delete(taken, g.id)
		} else if changed != nil {
			changed.group = g
		}
	}
	results := make([]*Table, len(whole))
	tasks, tasksCtx := errgroup.WithContext(ctx)
	tasks.SetLimit(groupsAtOnce)
	for i, g := range whole {
		results[i] = g.newResult()
		tasks.Go(func() error { return (&pass{Checker: c, group: g, result: results[i], frozen: true}).run(tasksCtx) })
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	passes := map[*group]*pass{}
	err := c.siftAll(ctx, taken, func(changed *changedKeys, differing []string, err error) error {
		if err != nil || len(differing) == 0 {
			return err
		}
		g := changed.group
		if passes[g] == nil {
			passes[g] = &pass{Checker: c, group: g, result: g.newResult(), frozen: true}
			results = append(results, passes[g].result)
		}
		return passes[g].settle(ctx, differing, 0)
	})
	return newReport(results), err
}
