package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// This file is the simulation's connector. Each of its calls goes through runner.call, which may inject a fault.

const scheme = "memory"

func memoryURL(host string) endpoint.URL {
	return endpoint.URL{Scheme: scheme, Hosts: []string{host}, Can: endpoint.Capabilities{Tables: true, Source: true, ChangeLog: true, Binlog: true,
		Changes: true, SplitsTransactions: true, KeepsCheckpoint: true, NamedCheckpoint: true, RecordsWithCheckpoint: true}}
}

func (r *runner) connectors() connector.Table {
	connect := func() error { return nil }
	return connector.Table{{
		Scheme: scheme,
		OpenReader: func(context.Context, endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
			live := reader{r, r.source.tables}
			return endpoint.ReaderParts{Reader: live, Live: live}, r.call("OpenReader", connect)
		},
		OpenChanges: func(endpoint.ChangeSettings) endpoint.ChangeParts {
			return endpoint.ChangeParts{ChangeSource: changes{r}, Hold: changes{r}}
		},
		OpenWriter: func(_ context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w := &writer{runner: r, settings: settings, target: r.targets[settings.Target][settings.Shard]}
			return endpoint.WriterParts{Writer: w, Fencer: w, Finder: w, Shadows: w, Remove: w.Remove}, r.call("OpenWriter", connect)
		},
		OpenStore: func(context.Context, endpoint.URL, string) (endpoint.StoreParts, error) {
			return endpoint.StoreParts{Store: store{r}, Requests: endpoint.RequestQueue{Slot: requestSlot{r.world, r.call}}}, r.call("OpenStore", connect)
		},
	}}
}

// ask is runner.call for a call that returns something.
func ask[T any](r *runner, name string, question func() (T, error)) (answer T, err error) {
	if err := r.call(name, func() (err error) {
		answer, err = question()
		return err
	}); err != nil {
		return *new(T), err
	}
	return answer, nil
}

// reader reads the source's present tables, or a snapshot of them. A cursor is a range of ids.
type reader struct {
	*runner
	tables database
}

func (r reader) Close() {}

func (r reader) Tables(context.Context, func(model.Name) bool) ([]*model.Table, error) {
	return ask(r.runner, "Tables", func() ([]*model.Table, error) { return r.source.catalog.Tables(), nil })
}

func cursor(from, to int) endpoint.Cursor { return endpoint.Cursor(fmt.Sprint(from, to)) }

var errMissing = errors.New("a table or a column does not exist")

// find fails, as a server does, once DDL has taken away the table or one of these columns.
func (r reader) find(definition *model.Table) (*table, error) {
	t := r.tables[definition.Name.Table]
	if t == nil || slices.ContainsFunc(definition.Columns, func(c model.Column) bool { return t.definition.Index(c.Name) < 0 }) {
		return nil, errMissing
	}
	return t, nil
}

func (r reader) Split(_ context.Context, definition *model.Table) ([]endpoint.Cursor, int64, error) {
	_, err := ask(r.runner, "Split", func() (*table, error) { return r.find(definition) })
	return []endpoint.Cursor{cursor(0, ids/2), cursor(ids/2, ids)}, ids, err
}

func (r reader) Read(ctx context.Context, definition *model.Table, rest endpoint.Cursor, emit func(endpoint.Page) error) error {
	const pageIDs = 3
	var err error
	for from, to := bounds(rest); err == nil && from < to; from += pageIDs {
		page := endpoint.Page{Rest: cursor(from+pageIDs, to), Last: from+pageIDs >= to}
		if err = r.call("Read", func() error {
			t, err := r.find(definition)
			if err != nil {
				return err
			}
			page.Rows = slices.DeleteFunc(t.rowsAs(definition), func(row model.Row) bool {
				return number(row[0]) < from || number(row[0]) >= from+pageIDs
			})
			return ctx.Err()
		}); err == nil {
			err = emit(page)
		}
	}
	return err
}

func (r reader) Executed(context.Context) (gtid.Set, error) {
	return ask(r.runner, "Executed", func() (gtid.Set, error) { return r.source.executed.Clone(), nil })
}

func (r reader) Holdings(ctx context.Context) (gtid.Set, error) { return r.Executed(ctx) }

func (r reader) Pin(_ context.Context, names []model.Name, _ int, _ logrus.FieldLogger) (*endpoint.Snapshot, error) {
	return ask(r.runner, "Pin", func() (*endpoint.Snapshot, error) {
		if slices.ContainsFunc(names, func(name model.Name) bool { return r.tables[name.Table] == nil }) {
			return nil, errMissing
		}
		pinned := reader{r.runner, r.tables.clone()}
		return &endpoint.Snapshot{Reader: pinned, Seeker: pinned, Position: r.source.executed.Clone()}, nil
	})
}

func (r reader) Describe(context.Context) (endpoint.ServerInfo, error) {
	return ask(r.runner, "Describe", func() (endpoint.ServerInfo, error) {
		return endpoint.ServerInfo{UUID: sourceUUID, PartialRows: r.pinsAll}, nil
	})
}

func (r reader) List(context.Context) (endpoint.Listing, error) {
	return ask(r.runner, "List", func() (endpoint.Listing, error) { return endpoint.Listing{Listing: r.source.catalog.Listing()}, nil })
}

func (r reader) Locate(context.Context, endpoint.ChangeSettings, string) (endpoint.StreamStart, gtid.Set, error) {
	start, err := ask(r.runner, "Locate", func() (endpoint.StreamStart, error) {
		return endpoint.StreamStart{Position: r.source.executed.Clone(), Catalog: r.source.catalog}, nil
	})
	return start, gtid.Set{}, err
}

func (r reader) Objects(context.Context, func(string) bool) ([]catalog.Object, error) {
	return ask(r.runner, "Objects", func() ([]catalog.Object, error) { return nil, nil })
}

// errUnasked answers the calls that only a job with rules or exclusions makes.
var errUnasked = errors.New("the simulated jobs have no reason for this call")

func (r reader) Denied(context.Context, model.Name) (bool, error)             { return false, errUnasked }
func (r reader) Definition(context.Context, model.Name) (*model.Table, error) { return nil, errUnasked }
func (r reader) Find(context.Context, *model.Table, []int, []model.Row) ([]model.Row, error) {
	return nil, errUnasked
}

// changes is the source's log, and the job's hold on it. Whatever the hold lets go is purged at once.
type changes struct{ *runner }

func (c changes) Describe(context.Context) (endpoint.LogInfo, error) {
	return ask(c.runner, "DescribeLog", func() (endpoint.LogInfo, error) {
		return endpoint.LogInfo{UUID: sourceUUID, Executed: c.source.executed.Clone(), Purged: c.source.purged.Clone()}, nil
	})
}

func (c changes) Open(ctx context.Context, start endpoint.StreamStart) endpoint.ChangeStream {
	return &stream{runner: c.runner, ctx: ctx, start: start, catalog: start.Catalog}
}

func (c changes) ScanDDL(context.Context, endpoint.StreamStart, func(*endpoint.Item)) error {
	return errUnasked
}

func (c changes) Name() string { return "simulated" }

func (c changes) Owner(context.Context) (*endpoint.HoldOwner, error) {
	return ask(c.runner, "Owner", func() (*endpoint.HoldOwner, error) { return c.holder, nil })
}

func (c changes) Take(_ context.Context, owner endpoint.HoldOwner, position gtid.Set) error {
	return c.call("Hold", func() error {
		if c.holder != nil && c.holder.ID != owner.ID {
			return &endpoint.HoldOwnedError{Name: c.Name(), Owner: *c.holder}
		}
		c.holder, c.source.purged = &owner, c.source.purged.Union(position)
		return nil
	})
}

func (c changes) Move(ctx context.Context, owner endpoint.HoldOwner, position gtid.Set) error {
	return c.Take(ctx, owner, position)
}

func (c changes) Release(context.Context, endpoint.HoldOwner) error { return errUnasked }

// stream follows the DDL from the catalog that it was given, as a real one does, so a checkpoint with the wrong one shows.
type stream struct {
	*runner
	ctx     context.Context
	start   endpoint.StreamStart
	catalog *catalog.Catalog
	// place is the next transaction in the log, and given counts its changes so far.
	place, given int
}

func (s *stream) Close() {}

func (s *stream) Next() (endpoint.Item, error) {
	for ; ; s.place++ {
		if err := s.await(s.ctx, s.place+1); err != nil {
			return endpoint.Item{}, err
		}
		s.mutex.Lock()
		next := s.source.log[s.place]
		s.mutex.Unlock()
		if !s.start.Position.Contains(next.id) {
			return ask(s.runner, "Next", func() (endpoint.Item, error) { return s.itemOf(next) })
		}
	}
}

func (s *stream) itemOf(next logged) (item endpoint.Item, err error) {
	item.GTID, item.Unlogged = next.id, next.unlogged
	if s.source.purged.Contains(next.id) {
		return item, fmt.Errorf("transaction %s is purged", next.id)
	} else if next.sql != "" {
		s.catalog, item.DDL, err = follow(s.catalog, next.sql)
		item.Catalog = s.catalog
	} else if !s.start.DDLOnly {
		rest := next.changes[s.given:]
		if item.More = next.inParts && len(rest) > 1; item.More {
			rest = rest[:1]
		}
		for _, change := range rest {
			if change.Table = s.catalog.Table(change.Table.Name); change.Table == nil {
				return item, fmt.Errorf("transaction %s has rows of a table that the catalog lacks", next.id)
			}
			item.Changes = append(item.Changes, change)
		}
	}
	if s.given++; !item.More {
		s.place, s.given = s.place+1, 0
	}
	return item, errors.Join(err, s.ctx.Err())
}

// store keeps the checkpoint apart from the targets' rows, so that a fault can come between the two.
type store struct{ *runner }

func (s store) Close()                      {}
func (s store) Reset(context.Context) error { return errUnasked }

func (s store) Claim(_ context.Context, had int64) (int64, error) {
	return ask(s.runner, "Claim", func() (int64, error) {
		if had == 0 {
			s.latestEpoch, s.finished = s.latestEpoch+1, false
		} else if had != s.latestEpoch {
			return 0, endpoint.ErrTakenOver
		}
		s.epoch = s.latestEpoch
		return s.epoch, nil
	})
}

// Load and Save take no time. The engine holds a mutex meanwhile, and synctest's clock stands still while a goroutine waits for one.
func (s store) Load(context.Context) (documents map[string][]byte, err error) {
	err = s.callAtOnce("Load", func() error {
		documents = maps.Clone(s.documents)
		return nil
	})
	return documents, err
}

func (s store) Save(_ context.Context, documents map[string][]byte) error {
	return s.callAtOnce("Save", func() error {
		if s.epoch != s.latestEpoch {
			return endpoint.ErrTakenOver
		}
		maps.Copy(s.documents, documents)
		return nil
	})
}

// target is a database that keeps an epoch and, unless the job names a checkpoint, the transactions that it has applied.
type target struct {
	tables database
	// fence holds for all lanes, as the job's own writer shuts out those of earlier runners.
	fence   int64
	applied [endpoint.MaxLane + 1]gtid.Set
	// lastWriter is the epoch of the runner that wrote last. Only the judge looks at it.
	lastWriter int64
}

type writer struct {
	*runner
	settings endpoint.WriterSettings
	target   *target
	fence    int64
	// open has the changes so far of a transaction that comes in parts.
	open []model.Change
}

func (w *writer) Close() {}

func (w *writer) applied() *gtid.Set { return &w.target.applied[w.settings.Lane] }

func (w *writer) Fence(_ context.Context, epoch int64) ([]gtid.Set, error) {
	return ask(w.runner, "Fence", func() ([]gtid.Set, error) {
		if epoch < w.target.fence {
			return nil, endpoint.ErrTakenOver
		}
		w.fence, w.target.fence = epoch, epoch
		return []gtid.Set{w.applied().Clone()}, nil
	})
}

func (w *writer) Forget(context.Context) error {
	return w.call("Forget", func() error {
		if w.settings.Epoch < w.target.fence {
			return endpoint.ErrTakenOver
		}
		if *w.applied() = (gtid.Set{}); w.settings.Lane == 0 {
			w.target.fence = 0
		}
		return nil
	})
}

// commit is one transaction on the target. The engine never has a reason to send what the target refuses, so that fails the seed.
func (w *writer) commit(name string, write func() error) error {
	return w.call(name, func() error {
		if w.fence != w.target.fence {
			return endpoint.ErrTakenOver
		} else if w.settings.Epoch < w.target.lastWriter {
			return w.fail(fmt.Errorf("a replaced runner writes: epoch %d after %d", w.settings.Epoch, w.target.lastWriter))
		}
		w.target.lastWriter = w.settings.Epoch
		if err := write(); err != nil {
			return w.fail(fmt.Errorf("not faithful: %w", err))
		}
		return nil
	})
}

func (w *writer) record(id gtid.GTID) error {
	if w.applied().Contains(id) {
		return fmt.Errorf("transaction %s comes twice", id)
	} else if w.settings.Policy.Checkpoint.IsZero() {
		w.applied().Add(id)
	}
	return nil
}

func (w *writer) write(change model.Change) error {
	t := w.target.tables[change.Table.Name.Table]
	if t == nil {
		return fmt.Errorf("the target lacks %s", change.Table.Name)
	}
	return cmp.Or(w.checkLane(change.Table.Name), t.write(change.Before, change.After, change.Upsert))
}

func (w *writer) Prepare(_ context.Context, definition *model.Table) (found endpoint.Found, err error) {
	err = w.commit("Prepare", func() error {
		name := definition.Name.Table
		if w.target.tables[name] == nil {
			w.target.tables[name] = &table{definition: definition}
		}
		found = endpoint.Found{Table: w.target.tables[name].definition, HasRows: len(w.target.tables[name].rows) > 0}
		return nil
	})
	return found, err
}

func (w *writer) Copy(_ context.Context, chunk endpoint.Chunk) error {
	return w.commit("Copy", func() (err error) {
		for _, row := range chunk.Rows {
			err = errors.Join(err, w.write(model.Change{Table: chunk.Table, After: row, Upsert: chunk.Mode != endpoint.Exact}))
		}
		return err
	})
}

func (w *writer) Empty(_ context.Context, definition *model.Table) error {
	return w.commit("Empty", func() error {
		if name := cmp.Or(w.shadows[definition.Name.Table], definition.Name.Table); w.steady && !w.source.hasStatements && !w.mayStartOver(w.source.tables, name) {
			return w.fail(fmt.Errorf("a copy does not resume: %s is emptied", name))
		}
		w.target.tables.alter(&model.DDL{Kind: model.TruncateTable, Tables: []model.TableChange{{Before: definition, After: definition}}})
		return w.checkLane(definition.Name)
	})
}

func (w *writer) Finish(context.Context, []*model.Table) error {
	return w.commit("Finish", func() error {
		w.copied = true
		return nil
	})
}

func (w *writer) Alter(_ context.Context, transaction *model.Transaction) error {
	if refusal := w.refuses(transaction); refusal != nil {
		return w.call("Alter", func() error { return refusal })
	}
	return w.commit("Alter", func() error {
		w.target.tables.alter(transaction.DDL)
		return w.record(transaction.GTID)
	})
}

func hasThinChange(transaction model.Transaction) bool {
	return slices.ContainsFunc(transaction.Changes, func(change model.Change) bool { return !change.Complete() })
}

// Apply commits the groups that package schedule finds independent side by side, as MySQL's writer does.
// They take different times, and a fault may stop any of them.
func (w *writer) Apply(_ context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	units := batch.Transactions
	if part := units[0]; part.More || w.open != nil {
		if w.open = append(w.open, part.Changes...); part.More {
			return endpoint.Outcome{}, w.call("Apply", func() error { return nil })
		}
		units, w.open = []model.Transaction{{GTID: part.GTID, Changes: w.open}}, nil
	} else if batch.Mode == endpoint.ByRow && !slices.ContainsFunc(units, hasThinChange) {
		units = nil
		for _, transaction := range batch.Transactions {
			for row := range slices.Chunk(transaction.Changes, 1) {
				units = append(units, model.Transaction{Changes: row})
			}
		}
	}
	graph := schedule.NewGraph(len(units))
	for i, unit := range units {
		if unit.Ordered {
			graph.Chain(i)
		}
		for _, change := range unit.Changes {
			graph.Add(i, schedule.NewKeys(change.Table, ""), &change)
		}
	}
	groups := graph.Groups(w.settings.Workers, 1)
	errs := make([]error, len(groups))
	var workers sync.WaitGroup
	for g, group := range groups {
		workers.Go(func() {
			errs[g] = w.commit("Apply", func() (err error) {
				// What was written by row before is recorded now, so that it cannot come again over what follows it.
				if w.settings.Policy.Checkpoint.IsZero() {
					*w.applied() = w.applied().Union(batch.Before[0])
				}
				for _, i := range group {
					for _, change := range units[i].Changes {
						err = errors.Join(err, w.write(change))
					}
					if !units[i].GTID.IsZero() {
						err = errors.Join(err, w.record(units[i].GTID))
					}
				}
				return err
			})
		})
	}
	workers.Wait()
	return endpoint.Outcome{}, errors.Join(errs...)
}
