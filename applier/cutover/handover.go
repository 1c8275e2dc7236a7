package cutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/check"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/mysqlwrite"
	"binraft/internal/source"
)

// shard is one URL of a target, and what a cutover does there besides rows.
type shard struct {
	target   int
	url      jobfile.URL
	conn     *source.Bulk
	pairs    []check.Pair
	triggers []trigger
	// guards are those that an earlier cutover, away from this server, left on the job's tables.
	guards []guard
	// undo has the statements that take back what was begun here, oldest first.
	undo []string
}

// planHandover works out what each shard needs, and creates its missing views and routines.
func (c *cutover) planHandover(ctx context.Context) error {
	pairs := c.checker.Pairs()
	c.shards = nil
	for t, target := range c.job.Targets {
		for place, url := range target.Shards {
			s := &shard{target: t, url: url}
			s.pairs = slices.DeleteFunc(slices.Clone(pairs), func(p check.Pair) bool { return p.Target != t || p.Shard != place })
			c.shards = append(c.shards, s)
			err := with(ctx, url, func(conn *source.Bulk) (err error) {
				s.guards, err = listGuards(conn)
				s.guards = slices.DeleteFunc(s.guards, func(g guard) bool { return !s.holds(g.table) })
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return c.planObjects(ctx)
}

func tablesOf(pairs []check.Pair, source int) (tables []model.Name) {
	for _, pair := range pairs {
		if pair.Source == source {
			tables = append(tables, pair.Route.From.Name)
		}
	}
	slices.SortFunc(tables, model.Name.Compare)
	return slices.Compact(tables)
}

func (s *shard) holds(table model.Name) bool {
	return slices.ContainsFunc(s.pairs, func(p check.Pair) bool { return p.Copy.Name == table })
}

// nextID returns the value that a table's AUTO_INCREMENT column gives next.
func nextID(conn *source.Bulk, table model.Name) (uint64, error) {
	text, err := conn.Value(fmt.Sprintf("(SELECT IFNULL(auto_increment, 0) FROM information_schema.tables WHERE table_schema = %s AND table_name = %s)",
		source.Quote(table.Schema), source.Quote(table.Table)))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(text, 10, 64)
}

// sharesCounter tells whether a copy's AUTO_INCREMENT column is its source's.
func sharesCounter(pair check.Pair) bool {
	for _, column := range pair.Copy.Columns {
		if i := pair.Route.To.Index(column.Name); column.AutoIncrement && i >= 0 {
			return pair.Route.Origin[i] >= 0 && pair.Route.From.Columns[pair.Route.Origin[i]].AutoIncrement
		}
	}
	return false
}

// readCounters returns, for each shard, the highest counter among the sources of each table.
func (c *cutover) readCounters() ([]map[model.Name]uint64, error) {
	counters := make([]map[model.Name]uint64, len(c.shards))
	read := map[*model.Table]uint64{}
	for i, s := range c.shards {
		counters[i] = map[model.Name]uint64{}
		for _, pair := range s.pairs {
			if !sharesCounter(pair) {
				continue
			}
			if _, known := read[pair.Route.From]; !known {
				var err error
				if read[pair.Route.From], err = nextID(c.readers[pair.Source], pair.Route.From.Name); err != nil {
					return nil, err
				}
			}
			counters[i][pair.Copy.Name] = max(counters[i][pair.Copy.Name], read[pair.Route.From])
		}
	}
	return counters, nil
}

// do notes the way back first, as a statement may take effect without an answer.
func (s *shard) do(statement, undo string) error {
	s.undo = append(s.undo, undo)
	return insist(s.conn, statement)
}

// takeOver makes a shard ready for the application's writes.
func (s *shard) takeOver(counters map[model.Name]uint64) error {
	for table, wanted := range counters {
		has, err := nextID(s.conn, table)
		if err == nil && has < wanted {
			const alter = "ALTER TABLE %s AUTO_INCREMENT = %d"
			err = s.do(fmt.Sprintf(alter, table.Quoted(), wanted), fmt.Sprintf(alter, table.Quoted(), has))
		}
		if err != nil {
			return fmt.Errorf("cannot carry over the AUTO_INCREMENT counter of %s: %w", table, err)
		}
	}
	rows := map[string][]string{}
	for _, g := range s.guards {
		rows[g.gate] = append(rows[g.gate], source.Quote(g.row))
	}
	for id, ids := range rows {
		const update = "UPDATE %s SET closed = %t WHERE id IN (%s)"
		table, list := gate{id: id}.table(), strings.Join(ids, ", ")
		if err := s.do(fmt.Sprintf(update, table, false, list), fmt.Sprintf(update, table, true, list)); err != nil {
			return fmt.Errorf("cannot open the guards of an earlier cutover: %w", err)
		}
	}
	// The triggers come last, as they change the session's settings.
	for _, t := range s.triggers {
		err := mysqlwrite.EnterObject(s.conn, t.object)
		if err == nil {
			err = s.do(t.object.SQL, "DROP TRIGGER IF EXISTS "+t.Name.Quoted())
		}
		if err != nil {
			return fmt.Errorf("cannot create the trigger %s: %w", t.Name, mysqlwrite.ExplainObject("trigger", err))
		}
	}
	return nil
}

// takeBack undoes takeOver, in a new session once the old one is gone.
func (s *shard) takeBack(ctx context.Context) error {
	if s.undo == nil {
		return nil
	}
	return with(ctx, s.url, func(conn *source.Bulk) error {
		failures := kill(ctx, conn, s.conn)
		for _, statement := range slices.Backward(s.undo) {
			if err := insist(conn, statement); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", statement, err))
			}
		}
		return failures
	})
}

// dropGuards removes the guards that takeOver has opened.
func (s *shard) dropGuards(ctx context.Context) error {
	if len(s.guards) == 0 {
		return nil
	}
	return with(ctx, s.url, func(conn *source.Bulk) error {
		done := map[string]bool{}
		for _, g := range s.guards {
			if !done[g.gate] {
				done[g.gate] = true
				if err := (gate{id: g.gate}).remove(conn, func(g guard) bool { return s.holds(g.table) }); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
