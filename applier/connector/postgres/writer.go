package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/pool"
)

// Writer is a PostgreSQL database as a target. Without Fence it records no transactions.
type Writer struct {
	job string
	// shard is the key of the writer's records, which tells its lane too.
	shard            string
	lane, shardPlace int
	sources, workers int
	policy           endpoint.Policy
	log              logrus.FieldLogger
	copyState        endpoint.CopyState
	// conn serves all but Copy and Finish, which take theirs from copiers.
	conn    *Conn
	copiers *pool.Pool[*Conn]

	epoch   string           // empty before Fence
	applied map[int]gtid.Set // by source, as in binraft.applied
	// unfinished means that conn's transaction is open for the next part of a source's.
	unfinished bool

	layouts layouts
	// reportedNames has what CheckNames has logged.
	reportedNames sync.Map
}

// Open connects to a target.
func Open(ctx context.Context, settings endpoint.WriterSettings) (*Writer, error) {
	conn, err := Connect(ctx, settings.URL)
	if err != nil {
		return nil, err
	}
	// A batch is joined with its table by key, for which the default cost would often choose to scan the table.
	if err := conn.Exec(ctx, "SET random_page_cost = 1"); err != nil {
		conn.Close()
		return nil, err
	}
	w := &Writer{job: settings.Job, shard: laneShard(settings.Shard, settings.Lane), lane: settings.Lane, shardPlace: settings.Shard, sources: settings.Sources, workers: settings.Workers,
		policy: settings.Policy, log: settings.Log, copyState: settings.CopyState, conn: conn,
		layouts: layouts{policy: settings.Policy, known: map[*model.Table]*checkedLayout{}}}
	conn.log = settings.Log
	w.copiers = newPool(settings.URL, w.registerSession)
	return w, nil
}

// Close implements endpoint.Writer. It waits for the copies under way, and rolls back an unfinished transaction.
func (w *Writer) Close() {
	w.copiers.Close()
	w.conn.Close()
}

// Prepare implements endpoint.Writer. Unique keys are mostly there from the start, as a copy needs them to find the rows it overwrites.
func (w *Writer) Prepare(ctx context.Context, table *model.Table) (endpoint.Found, error) {
	late, keyless := w.defersPrimaryKey(table), false
	err := w.conn.transact(ctx, func() error {
		if err := w.conn.createTable(ctx, table, func(key model.Key) bool { return key.Unique && !late }); err != nil || !late {
			return err
		}
		described, err := w.conn.mustDescribe(ctx, table.Name)
		if err != nil || described.Comment != ownTable {
			return err
		}
		if w.copyState == endpoint.NewBulkLoad {
			existing, _ := described.indexFor(table.Keys[0])
			keyless = existing == nil
			return nil
		}
		// A resumed copy may send a page again, which needs the key. The rows so far have no duplicates.
		return w.conn.createIndexes(ctx, table, func(key model.Key) bool { return key.Primary })
	})
	if err != nil {
		return endpoint.Found{}, fmt.Errorf("create %s: %w", table.Name, err)
	}
	w.layouts.forget()
	l, err := w.layouts.get(ctx, w.conn, table)
	if err != nil {
		return endpoint.Found{}, err
	}
	described, err := w.conn.mustDescribe(ctx, table.Name)
	if err != nil {
		return endpoint.Found{}, err
	}
	found := endpoint.Found{Table: described.definition(), Triggers: described.Triggers}
	if keyless {
		found.Table.Keys = slices.Insert(found.Table.Keys, 0, table.Keys[0])
	}
	found.Table.ForeignKeys = described.ForeignKeys
	found.HasRows, err = w.conn.finds(ctx, "SELECT FROM "+l.From)
	return found, err
}

// defersPrimaryKey recognizes a table whose primary key can wait for Finish, which builds it faster than inserts do:
// no key comes twice, and a key of integers refuses no row.
func (w *Writer) defersPrimaryKey(table *model.Table) bool {
	if bulk := w.copyState == endpoint.NewBulkLoad || w.copyState == endpoint.ResumedBulkLoad; !bulk || len(table.Keys) == 0 || !table.Keys[0].Primary {
		return false
	}
	return !slices.ContainsFunc(table.Keys[1:], func(key model.Key) bool { return key.Unique }) &&
		!slices.ContainsFunc(table.Positions(table.Keys[0]), func(i int) bool { return table.Columns[i].Class() != model.Integer })
}

// Empty implements endpoint.Writer.
func (w *Writer) Empty(ctx context.Context, table *model.Table) error {
	if err := w.conn.empty(ctx, table.Name); err != nil {
		return fmt.Errorf("empty %s: %w", table.Name, err)
	}
	return nil
}

func (c *Conn) empty(ctx context.Context, name model.Name) error {
	described, err := c.describe(ctx, name)
	if err != nil || described == nil {
		return err
	}
	return c.Exec(ctx, "TRUNCATE "+described.from())
}

// Finish implements endpoint.Writer. It raises sequences, and gives the tables that binraft created their other indexes.
func (w *Writer) Finish(ctx context.Context, tables []*model.Table) error {
	defer w.copiers.Reset()
	defer w.layouts.forget()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(w.workers, 1))
	seen := map[model.Name]bool{}
	for _, table := range tables {
		if seen[table.Name] {
			continue
		}
		seen[table.Name] = true
		group.Go(func() error {
			err := w.copiers.Do(ctx, func(conn *Conn) error {
				described, err := conn.describe(ctx, table.Name)
				if err != nil || described == nil {
					return err
				}
				if described.Sequences != nil {
					var l *checkedLayout
					if l, err = w.layouts.get(ctx, conn, table); err == nil {
						err = conn.RaiseSequences(ctx, l.Layout)
					}
				}
				if err == nil && described.Comment == ownTable {
					err = conn.transact(ctx, func() error { return conn.createIndexes(ctx, table, everyKey) })
				}
				if err != nil || w.lane == 0 {
					return err
				}
				return conn.markFilled(ctx, table.Name)
			})
			if err != nil {
				return fmt.Errorf("finish %s: %w", table.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
