package check

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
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
// It comes before any other call but JobState.
func (c *Checker) Watch(ctx context.Context) error {
	p, err := c.replan(ctx)
	if err != nil {
		return err
	}
	c.changes.watched = maps.Clone(p.outside)
	maps.DeleteFunc(c.changes.watched, func(_ sourceTable, table *model.Table) bool { return table == nil })
	if _, err := c.openSourceLogs(ctx, true); err != nil {
		return err
	}
	return c.watchTargets(ctx)
}

// Backlog returns the backlog as of now.
func (c *Checker) Backlog(ctx context.Context) (Backlog, error) {
	err := c.awaitSources(ctx, nil)
	for i := 0; err == nil && i < len(c.targetLogs); i++ {
		err = c.targetLogs[i].await(ctx)
	}
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	backlog := Backlog{Tables: len(c.changes.wholeTables(c.plan.Load(), c.sources)), Transactions: c.changes.transactions, Statements: c.changes.statements, LookedUp: c.changes.lookedUp}
	for _, changed := range c.changes.keys {
		backlog.Keys += len(changed.keys)
	}
	return backlog, err
}

// RecheckKeys compares the changed keys while writes go on, and leaves in the backlog those that are not equal.
// It may run during Run or RecheckTables.
func (c *Checker) RecheckKeys(ctx context.Context) error {
	taken := c.changes.takeKeys()
	if err := c.CatchUp(ctx); err != nil {
		return err
	}
	return c.compareBatches(ctx, taken, func(changed *changedKeys, differing []string, err error) error {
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

// compareBatches passes the outcome for each batch of keys to done, one at a time.
func (c *Checker) compareBatches(ctx context.Context, taken map[groupID]*changedKeys, done func(*changedKeys, []string, error) error) error {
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
				differing, err := changed.group.differingKeys(ctx, batch, changed.keys)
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
	tables := c.changes.takeTables(c.plan.Load(), c.sources)
	return c.check(ctx, Options{}, func(g *group) bool { return g.isIn(tables) })
}

// RecheckFrozen compares all of the backlog. The caller keeps the sources from changing, and has waited for CatchUp.
// The backlog must have no DDL after the latest Run or RecheckTables.
func (c *Checker) RecheckFrozen(ctx context.Context) (*Report, error) {
	if err := c.awaitSources(ctx, nil); err != nil {
		return nil, err
	}
	taken, tables := c.changes.takeKeys(), c.changes.takeTables(c.plan.Load(), c.sources)
	var whole []*group
	for _, g := range c.plan.Load().groups {
		if changed := taken[g.id]; g.isIn(tables) || changed != nil && !changed.group.hasKeyFormatOf(g) {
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
	err := c.compareBatches(ctx, taken, func(changed *changedKeys, differing []string, err error) error {
		if err != nil || len(differing) == 0 {
			return err
		}
		g := changed.group
		if passes[g] == nil {
			passes[g] = &pass{Checker: c, group: g, result: g.newResult(), frozen: true}
			results = append(results, passes[g].result)
		}
		return passes[g].resolve(ctx, differing, 0)
	})
	return newReport(results), err
}

// HighestRow returns the source's row which, given id as its AUTO_INCREMENT value, gets the highest value in a column after the rules.
// It has only the columns that the rule reads for that one. It is nil if the id is all that it reads, or if there is no row.
func (c *Checker) HighestRow(ctx context.Context, pair Pair, column int, id uint64) (best model.Row, err error) {
	table, inputs := pair.Route.From, pair.Route.IDInputs(column)
	if inputs == nil {
		return nil, nil
	}
	var values []string
	for _, position := range inputs {
		values = append(values, selectValue(&table.Columns[position]))
	}
	var highest uint64
	row := make(model.Row, len(table.Columns))
	err = c.sources[pair.Source].server.do(ctx, func(conn *client.Bulk) error {
		return scanStored(conn, "SELECT "+strings.Join(values, ", ")+" FROM "+table.Name.Quoted(), func(texts [][]byte) error {
			for i, position := range inputs {
				row[position] = readValue(&table.Columns[position], texts[i])
			}
			if mapped, ok := pair.Route.MapID(column, id, row); ok && (best == nil || mapped > highest) {
				highest, best = mapped, append(best[:0], row...)
			}
			return nil
		})
	})
	return best, err
}
