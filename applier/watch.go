package applier

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/model"
	"binraft/applier/mysqlread"
	"binraft/applier/stream"
	"binraft/internal/gtid"
)

// errRedefined ends a table's part in a round of the copy. It goes on once the targets have had the DDL.
var errRedefined = errors.New("DDL has touched the table")

// watcher reads a log for DDL while tables are copied by their definitions at its start.
type watcher struct {
	source *mysqlread.Reader
	log    logrus.FieldLogger
	stop   func()

	mutex   sync.Mutex
	seen    gtid.Set
	touched map[model.Name]bool
	err     error
	// moved, if anyone waits, is closed at the next transaction.
	moved chan struct{}
}

func watch(ctx context.Context, config stream.Config, source *mysqlread.Reader) *watcher {
	config.DDLOnly = true
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	w := &watcher{source: source, log: config.Log, seen: config.From.Clone(), touched: map[model.Name]bool{}}
	w.stop = func() {
		cancel()
		reading.Wait()
	}
	reading.Go(func() {
		log := stream.Open(ctx, config)
		defer log.Close()
		for w.note(log.Next()) {
		}
	})
	return w
}

func (w *watcher) note(item stream.Item, err error) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.err = err
	w.seen.Add(item.GTID)
	if item.DDL != nil {
		for _, change := range item.DDL.Tables {
			for _, table := range [...]*model.Table{change.Before, change.After} {
				if table == nil {
					continue
				}
				w.touched[table.Name] = true
				// A parent's snapshot must not reach past the birth of a cascade.
				for _, key := range table.ForeignKeys {
					w.touched[key.Parent] = w.touched[key.Parent] || key.Cascades()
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

// vouch returns errRedefined unless all that was read of a table so far came before any DDL on it.
// DDL keeps its table locked until its GTID is executed, so the source's executed set has all that a read can have met.
func (w *watcher) vouch(ctx context.Context, table model.Name) error {
	if w == nil {
		return nil
	}
	executed, err := w.source.Executed(ctx)
	if err != nil {
		return err
	}
	for tick := time.Tick(10 * time.Second); ; {
		w.mutex.Lock()
		touched, passed, err := w.touched[table], w.seen.ContainsSet(executed), w.err
		if w.moved == nil {
			w.moved = make(chan struct{})
		}
		moved := w.moved
		w.mutex.Unlock()
		if touched {
			return errRedefined
		} else if passed || err != nil {
			return err
		}
		select {
		case <-moved:
		case <-tick:
			w.log.Warnf("the copy waits for the cluster to get %s from the source: see `binraft status`", executed.Subtract(w.reached()))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *watcher) reached() gtid.Set {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.seen.Clone()
}
