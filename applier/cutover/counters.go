package cutover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/check"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// nextID returns the value that a table's AUTO_INCREMENT column gives next.
func nextID(conn *client.Bulk, table model.Name) (uint64, error) {
	text, err := conn.Value(fmt.Sprintf("(SELECT IFNULL(auto_increment, 0) FROM information_schema.tables WHERE table_schema = %s AND table_name = %s)",
		sqllex.QuoteString(table.Schema), sqllex.QuoteString(table.Table)))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(text, 10, 64)
}

func counterOf(table *model.Table) int {
	return slices.IndexFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement })
}

// idColumn returns the column, after the rules, that is a copy's AUTO_INCREMENT column. It is -1 unless the source has one too.
func idColumn(pair check.Pair) int {
	counter := counterOf(pair.Copy)
	if counter < 0 || counterOf(pair.Route.From) < 0 {
		return -1
	}
	return pair.Route.To.Index(pair.Copy.Columns[counter].Name)
}

// computedID is a column, after the rules, of one of the sources' tables.
type computedID struct {
	source, column int
	table          model.Name
}

// findHighest reads, while writes go on, the tables whose ids are computed from other columns too. The highest
// id that such a table may have given out is taken to be that of its counter with the values of one of its rows.
func (c *cutover) findHighest(ctx context.Context) error {
	c.highest = map[computedID]model.Row{}
	for _, pair := range c.checker.Pairs() {
		id := computedID{pair.Source, idColumn(pair), pair.Route.From.Name}
		if _, known := c.highest[id]; known || id.column < 0 || pair.Route.IDInputs(id.column) == nil {
			continue
		}
		var next uint64
		err := withSession(ctx, c.gates[pair.Source].url, func(conn *client.Bulk) (err error) {
			next, err = nextID(conn, id.table)
			return err
		})
		if err == nil {
			c.highest[id], err = c.checker.HighestRow(ctx, pair, id.column, max(next, 1)-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readCounters returns the highest counter among the sources of each of a shard's tables. read keeps those that are known.
func (s *shard) readCounters(sources []*client.Bulk, read map[*model.Table]uint64, highest map[computedID]model.Row) (map[model.Name]uint64, error) {
	counters := map[model.Name]uint64{}
	for _, pair := range s.pairs {
		column := idColumn(pair)
		if column < 0 {
			continue
		}
		if _, known := read[pair.Route.From]; !known {
			var err error
			if read[pair.Route.From], err = nextID(sources[pair.Source], pair.Route.From.Name); err != nil {
				return nil, err
			}
		}
		// A rule may compute the copy's ids from the source's, as to merge two tables.
		if next := read[pair.Route.From]; next > 1 {
			if last, follows := pair.Route.MapID(column, next-1, highest[computedID{pair.Source, column, pair.Route.From.Name}]); follows {
				counters[pair.Copy.Name] = max(counters[pair.Copy.Name], last+1)
			}
		}
	}
	return counters, nil
}

func raiseCounters(conn *client.Bulk, counters map[model.Name]uint64) error {
	for table, wanted := range counters {
		has, err := nextID(conn, table)
		if err == nil && has < wanted {
			err = execRetrying(conn, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", table.Quoted(), wanted))
		}
		if err != nil {
			return fmt.Errorf("cannot carry over the AUTO_INCREMENT counter of %s: %w", table, err)
		}
	}
	return nil
}

// series is the ids that a server generates: auto_increment_offset, and every auto_increment_increment after it.
type series struct{ offset, step uint64 }

// overlaps tells whether two series have ids in common.
func (a series) overlaps(b series) bool {
	// MySQL does not define the series of an offset that exceeds its step.
	if a.offset > a.step || b.offset > b.step {
		return true
	}
	divisor := a.step
	for rest := b.step; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	return a.offset%divisor == b.offset%divisor
}

// requireDistinctIDs refuses shards that would give out the same ids for a table that is spread over them.
func (v *inspection) requireDistinctIDs(shards []*shard) {
	var tables []string
	for _, in := range v.inventories {
		for _, route := range in.routes {
			if counterOf(route.To) >= 0 && !route.Broadcast {
				add(&tables, route.To.Name.Table)
			}
		}
	}
	overlap := false
	for i, s := range shards {
		overlap = overlap || slices.ContainsFunc(shards[:i], func(other *shard) bool { return s.server.ids.overlaps(other.server.ids) })
	}
	if overlap && tables != nil && !v.options.AllowSameIDs {
		v.report.Refuse("the shards would give out the same AUTO_INCREMENT ids in %s: put each on a server of its own with auto_increment_increment = %d and "+
			"its own auto_increment_offset from 1 to %[2]d. If the application gives the ids, or needs them unique only within a shard, add --allow-same-ids",
			strings.Join(tables, ", "), len(shards))
	}
}
