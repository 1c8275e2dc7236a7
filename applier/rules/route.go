package rules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

	"binraft/applier/model"
)

// What Row returns in place of a shard.
const (
	Dropped    = -1
	Everywhere = -2
)

// Route is a rule bound to one definition of a table. It is safe for concurrent use.
type Route struct {
	// To is From itself if the rules change nothing in it.
	From, To *model.Table
	// Origin has, for each column of To, the column of From that it copies unchanged, or -1.
	Origin []int
	// These tell that the rule has columns, where, shard_by and broadcast.
	Reshaped, Filtered, Sharded, Broadcast bool
	// Volatile tells that where, shard_by or a key column uses lookup, so an unchanged row may come to belong elsewhere.
	Volatile bool
	// Reads names the source columns that the rule's expressions read or drop.
	Reads []string
	// LooksUp has what the rule reads of other tables.
	LooksUp []Lookup

	rule           *rule
	where, shardBy *expression
	buckets        []int
	// computed has an expression wherever Origin has -1.
	computed []*expression
	// keyColumns are the columns of To by which a target finds a row.
	keyColumns []int
	// hidden are the columns of From that the rule drops or masks.
	hidden []int
}

// Lookup names the columns that a call of lookup returns or searches by.
type Lookup struct {
	Table   model.Name
	Columns []string
}

var errNoShard = errors.New("the target has shards, so its rule needs shard_by, or `broadcast: true` for a copy on each")

// Row returns a whole row as the target gets it, and its shard, Dropped or Everywhere.
// With shards == 0 the target is not sharded, and a row that is kept has shard 0.
func (r *Route) Row(row model.Row, shards int) (out model.Row, shard int, err error) {
	if shard, err = r.place(row, shards); err == nil && shard != Dropped {
		out, err = r.reshape(row, nil)
	}
	if err != nil {
		return nil, Dropped, r.explain(row, err)
	}
	return out, shard, nil
}

// explain names a row without its withheld values, as errors reach a job's status.
func (r *Route) explain(row model.Row, err error) error {
	return fmt.Errorf("table %s, row %s: %w", r.From.Name, r.From.Describe(r.Conceal(row)), err)
}

func (r *Route) place(row model.Row, shards int) (int, error) {
	if row == nil {
		return Dropped, nil
	}
	if r.where != nil {
		if kept, err := r.where.holds(row); err != nil || !kept {
			return Dropped, r.concealError(r.where, row, err)
		}
	}
	switch {
	case shards == 0:
		return 0, nil
	case r.Broadcast:
		return Everywhere, nil
	case r.Sharded:
		shard, err := r.shard(row, shards)
		return shard, r.concealError(r.shardBy, row, err)
	case shards == 1:
		return 0, nil
	}
	return Dropped, errNoShard
}

func (r *Route) shard(row model.Row, shards int) (int, error) {
	value, err := r.shardBy.evaluate(row)
	if err != nil {
		return Dropped, err
	}
	if bucket, small := value.(int); small && bucket >= 0 && r.buckets == nil {
		return bucket % shards, nil
	} else if small && bucket >= 0 && bucket < len(r.buckets) {
		return r.buckets[bucket], nil
	}
	bucket, isNumber := exact(value)
	switch {
	case value == nil:
		return Dropped, errors.New("shard_by gives NULL: give such rows a bucket with ??, as in (id ?? 0) % 16")
	case !isNumber:
		return Dropped, fmt.Errorf("shard_by gives %s, and not a number: hash it with crc32() or java_hash()", describe(value))
	case !bucket.IsInteger():
		return Dropped, fmt.Errorf("shard_by gives %s, and not a whole number: use floor()", bucket)
	case bucket.IsNegative():
		return Dropped, fmt.Errorf("shard_by gives the negative bucket %s: use abs()", bucket)
	case r.buckets == nil:
		return int(bucket.Mod(decimal.NewFromInt(int64(shards))).IntPart()), nil
	case bucket.LessThan(decimal.NewFromInt(int64(len(r.buckets)))):
		return r.buckets[bucket.IntPart()], nil
	}
	return Dropped, fmt.Errorf("shard_by gives the bucket %s, but buckets has %d entries: end it with %% %[2]d", bucket, len(r.buckets))
}

// reshape builds the target's row. A computed column whose input is missing stays Absent if optional allows it.
func (r *Route) reshape(row model.Row, optional func(column int) bool) (model.Row, error) {
	if !r.Reshaped || row == nil {
		return row, nil
	}
	out := make(model.Row, len(r.Origin))
	for i, origin := range r.Origin {
		if origin >= 0 {
			out[i] = row[origin]
			continue
		}
		var err error
		if out[i], err = r.computed[i].valueFor(&r.To.Columns[i], row); err != nil {
			if _, lacks := errors.AsType[*missingColumnError](err); !lacks || optional == nil || !optional(i) {
				return nil, r.concealError(r.computed[i], row, err)
			}
		}
	}
	return out, nil
}

// Change passes to emit what a change becomes on each shard. After an error it has emitted nothing.
func (r *Route) Change(c model.Change, shards int, emit func(shard int, c model.Change)) error {
	if shards <= 1 && !r.Reshaped && !r.Filtered && !r.Sharded {
		c.Table = r.To
		emit(0, c)
		return nil
	}
	route := r.routeByImages
	if r.Volatile {
		route = r.routeByLookup
	}
	err := route(c, shards, emit)
	if err != nil && c.After != nil {
		return r.explain(c.After, err)
	} else if err != nil {
		return r.explain(c.Before, err)
	}
	return nil
}

func (r *Route) routeByImages(c model.Change, shards int, emit func(int, model.Change)) error {
	from, err := r.place(c.Before, shards)
	if err != nil {
		return err
	}
	to, err := r.place(c.After, shards)
	if err != nil {
		return err
	}
	var before, after model.Row
	if from != Dropped {
		if before, err = r.oldImage(c.Before); err != nil {
			return err
		}
	}
	if to != Dropped {
		if after, err = r.newImage(c, c.Before != nil && from != to); err != nil {
			return err
		}
	}
	send := func(shard int, before, after model.Row) {
		c.Table, c.Before, c.After = r.To, before, after
		if shard >= 0 {
			emit(shard, c)
		}
		for each := 0; shard == Everywhere && each < shards; each++ {
			emit(each, c)
		}
	}
	if from == to {
		send(to, before, after)
	} else {
		// The row only leaves this shard, so its children stay.
		c.Cascades = c.Cascades && c.After == nil
		send(from, before, nil)
		send(to, nil, after)
	}
	return nil
}

// routeByLookup does not know where the row is, so it removes it from every shard where it does not belong now.
func (r *Route) routeByLookup(c model.Change, shards int, emit func(int, model.Change)) error {
	if r.To.Identity() == nil {
		return errors.New("a rule with lookup can follow changes only of a table that has a key on the target: add one, or use mode full")
	}
	to, err := r.place(c.After, shards)
	if err != nil {
		return err
	}
	var before, after model.Row
	if to != Dropped {
		if after, err = r.newImage(c, c.Before != nil); err != nil {
			return err
		}
	}
	stale := c.Before
	if stale == nil && c.Upsert {
		stale = c.After // a copy may have put it elsewhere
	}
	if stale, err = r.oldImage(stale); err != nil {
		return err
	}
	if c.Before != nil {
		before = stale
	}
	cascades, deletes := c.Cascades, c.After == nil
	c.Table, c.Upsert = r.To, true
	for shard := range max(shards, 1) {
		if to == shard || to == Everywhere {
			c.Before, c.After = before, after
		} else if c.Before, c.After = stale, nil; stale == nil {
			continue
		}
		c.Cascades = cascades && (deletes || c.After != nil)
		emit(shard, c)
	}
	return nil
}

// oldImage reshapes a before image, in which only the columns that find the row must be known.
func (r *Route) oldImage(row model.Row) (model.Row, error) {
	if !r.Reshaped || row == nil {
		return row, nil
	}
	out, err := r.reshape(row, func(column int) bool { return !slices.Contains(r.keyColumns, column) })
	if err != nil {
		return nil, err
	}
	for _, i := range r.keyColumns {
		if !out[i].Known() && r.To.Columns[i].Generated == "" {
			return nil, fmt.Errorf("to find the row on the target, %w", missingColumn(&r.From.Columns[r.Origin[i]], out[i]))
		}
	}
	return out, nil
}

// newImage reshapes an after image. It must be whole if the update may become an insert on some shard.
func (r *Route) newImage(c model.Change, whole bool) (model.Row, error) {
	if whole {
		for i, origin := range r.Origin {
			if origin >= 0 && !c.After[origin].Known() && r.To.Columns[i].Generated == "" {
				return nil, fmt.Errorf("to move the row into the filter or to its shard, %w", missingColumn(&r.From.Columns[origin], c.After[origin]))
			}
		}
	}
	if whole || c.Before == nil {
		return r.reshape(c.After, nil)
	}
	return r.reshape(c.After, func(column int) bool {
		return !slices.ContainsFunc(r.computed[column].reads, func(i int) bool {
			// A generated column that the image leaves out may have changed with its inputs.
			return c.After[i] != c.Before[i] && c.After[i].Kind != model.Absent || !c.After[i].Known() && r.From.Columns[i].Generated != ""
		})
	})
}

// Anchor maps the column of an AFTER clause to the target: itself, else the nearest kept column before it, else "" for FIRST.
// It fails if that nearest column is among those that the ALTER names, as it may be moving too.
func (r *Route) Anchor(column string, named []string) (anchor string, found bool) {
	at := r.From.Index(column)
	for i := at; i >= 0; i-- {
		from := &r.From.Columns[i]
		if to := r.To.ColumnByID(from.ID); to != nil {
			return to.Name, i == at || !model.HasName(named, from.Name)
		}
	}
	return "", at >= 0
}

// SameRule tells whether two routes filter, reshape and shard rows alike.
func (r *Route) SameRule(other *Route) bool {
	a, b := r.rule, other.rule
	return a.Where == b.Where && slices.Equal(a.Columns, b.Columns) && a.ShardBy == b.ShardBy && slices.Equal(a.Buckets, b.Buckets) && a.Broadcast == b.Broadcast
}

// Inputs returns the positions in From of the columns whose values the rule's expressions read.
func (r *Route) Inputs() (positions []int) {
	for _, e := range r.expressions(r.computed) {
		positions = append(positions, e.reads...)
	}
	return positions
}

// expressions returns where, shard_by and the given columns' expressions, without those that are nil.
func (r *Route) expressions(columns []*expression) []*expression {
	return slices.DeleteFunc(append([]*expression{r.where, r.shardBy}, columns...), func(e *expression) bool { return e == nil })
}
