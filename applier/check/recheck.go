package check

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Backlog is how much the log has touched since Watch.
type Backlog struct {
	// Keys and Tables have not been compared since their last change.
	Keys, Tables int
	// Transactions counts all that touched the job's tables, and Statements their DDL.
	Transactions, Statements int
}

// Watch starts to collect what changes in the job's tables, from a point before now.
// It comes before any other call but Phase.
func (c *Checker) Watch(ctx context.Context) error {
	if err := c.replan(ctx); err != nil {
		return err
	}
	_, err := c.follow(ctx, true)
	return err
}

// Backlog returns the backlog as of now.
func (c *Checker) Backlog(ctx context.Context) (Backlog, error) {
	err := c.awaitSources(ctx)
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	backlog := Backlog{Tables: len(c.changes.wholeTables(c.plan.Load())), Transactions: c.changes.transactions, Statements: c.changes.statements}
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

// wholeTables returns the tables that no list of keys covers. The caller holds mu.
func (c *changes) wholeTables(p *plan) map[sourceTable]bool {
	tables := maps.Clone(c.outdated)
	for table := range c.tables {
		tables[table] = true
		for _, reader := range p.readers[table.folded()] {
			tables[reader.table] = true
		}
	}
	return tables
}

// takeTables returns the tables to compare whole, by lookups that are no older than their changes.
func (c *Checker) takeTables() map[sourceTable]bool {
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	tables := c.changes.wholeTables(c.plan.Load())
	clear(c.changes.tables)
	clear(c.changes.outdated)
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
	return newReport(results, nil), err
}
