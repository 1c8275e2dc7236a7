package snapshot

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// errRedefined ends a table's part in a pass of the copy. It goes on once the targets have had the DDL.
var errRedefined = errors.New("DDL has touched the table")

// ddlWatcher reads a log for DDL while tables are copied by their definitions at its start.
type ddlWatcher struct {
	// met returns transactions that include all DDL which a read can have met so far.
	met  func(context.Context) (gtid.Set, error)
	log  logrus.FieldLogger
	stop func()

	mutex     sync.Mutex
	seen, ddl gtid.Set
	touched   map[model.Name]bool
	err       error
	// moved, if anyone waits, is closed at the next transaction.
	moved chan struct{}
}

func watch(ctx context.Context, src *pipeline.Source, start endpoint.StreamStart, log logrus.FieldLogger) *ddlWatcher {
	start.DDLOnly = true
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	w := &ddlWatcher{met: src.MetDDL, log: log, seen: start.Position.Clone(), touched: map[model.Name]bool{}}
	w.stop = func() {
		cancel()
		reading.Wait()
	}
	reading.Go(func() {
		stream := src.Changes.Open(ctx, start)
		defer stream.Close()
		for w.note(stream.Next()) {
		}
	})
	return w
}

func (w *ddlWatcher) note(item endpoint.Item, err error) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.err = err
	w.seen.Add(item.GTID)
	if item.DDL != nil {
		w.ddl.Add(item.GTID)
		for _, change := range item.DDL.Tables {
			for _, table := range [...]*model.Table{change.Before, change.After} {
				if table == nil {
					continue
				}
				w.touched[table.Name] = true
				// The parent of a new foreign key may have to share its child's snapshot, so its copy stops too.
				for _, key := range table.ForeignKeys {
					w.touched[key.Parent] = true
				}
			}
		}
	}
	if w.moved != nil {
		close(w.moved)
		w.moved = nil
	}
	return err == nil
}

// checkUnchanged returns errRedefined unless all that was read of a table so far came before any DDL on it.
func (w *ddlWatcher) checkUnchanged(ctx context.Context, table model.Name) error {
	if w == nil {
		return nil
	}
	_, err := w.await(ctx, w.met, table)
	return err
}

// touchedSoFar returns the tables for which checkUnchanged would fail.
func (w *ddlWatcher) touchedSoFar(ctx context.Context) (map[model.Name]bool, error) {
	if w == nil {
		return nil, nil
	}
	if _, err := w.await(ctx, w.met, model.Name{}); err != nil {
		return nil, err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return maps.Clone(w.touched), nil
}

// await returns a set that ask gave, once the log has all of it. It asks again now and then, in case the source has gone.
func (w *ddlWatcher) await(ctx context.Context, ask func(context.Context) (gtid.Set, error), table model.Name) (gtid.Set, error) {
	wanted, err := ask(ctx)
	for tick := time.Tick(10 * time.Second); err == nil; {
		w.mutex.Lock()
		touched, missing, failure := w.touched[table], wanted.Subtract(w.seen), w.err
		if w.moved == nil {
			w.moved = make(chan struct{})
		}
		moved := w.moved
		w.mutex.Unlock()
		if touched {
			return wanted, errRedefined
		} else if missing.Empty() || failure != nil {
			return wanted, failure
		}
		select {
		case <-moved:
		case <-tick:
			w.log.Warnf("the copy waits for the cluster to get %s from the source: see `binraft status`", missing)
			var now gtid.Set
			now, err = ask(ctx)
			wanted = wanted.Intersect(now)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return wanted, err
}

// statements returns the transactions with DDL so far.
func (w *ddlWatcher) statements() gtid.Set {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.ddl.Clone()
}
