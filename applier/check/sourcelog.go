package check

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// logPosition is how far a background reader of a log has come, and the error that has stopped it.
type logPosition struct {
	mu   sync.Mutex
	seen gtid.Set
	err  error
}

func (l *logPosition) position() (gtid.Set, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen.Clone(), l.err
}

// sourceLog reads one source's log from the job's saved position. It tells
// which keys have changed, and never supplies a value that is compared.
type sourceLog struct {
	logPosition
	// last is the latest transaction in seen that changes one of the job's tables.
	last gtid.GTID
	// prepared has the XA transactions in seen that have not ended.
	prepared map[gtid.GTID]bool
}

// openSourceLogs returns the sourceLog of each source. If there are none yet, it opens them only if start is set.
func (c *Checker) openSourceLogs(ctx context.Context, start bool) ([]*sourceLog, error) {
	c.storeMu.Lock()
	defer c.storeMu.Unlock()
	if c.sourceLogs != nil || !start {
		return c.sourceLogs, nil
	}
	state, err := checkpoint.Load(ctx, c.store)
	if err != nil {
		return nil, err
	} else if state == nil || len(state.Sources) != len(c.sources) {
		return nil, errors.New("the job has no checkpoint for these sources: run it first")
	}
	for i, from := range c.sources {
		saved := state.Sources[i]
		f := &sourceLog{logPosition: logPosition{seen: saved.Position.Clone()}, prepared: map[gtid.GTID]bool{}}
		config := binlog.Config{Source: i, Members: from.members, Server: from.server.url.Endpoints()[0], From: saved.Position, Catalog: saved.Catalog,
			Schemas: from.rules.SelectsSchema, Selects: from.rules.Selects, PassUndefined: true, Log: c.log}
		c.sourceLogs = append(c.sourceLogs, f)
		c.logReaders.Go(func() { c.readInto(f, c.changes.watchOutside(config)) })
	}
	return c.sourceLogs, nil
}

// rowless returns the tables that an item has written without giving their rows. The job resyncs them.
func rowless(item *endpoint.Item) (tables []model.Name) {
	for _, write := range item.Unlogged {
		tables = append(tables, write.Tables...)
	}
	for _, rows := range item.Undecoded {
		tables = append(tables, rows.Table)
	}
	return tables
}

func (c *Checker) readInto(f *sourceLog, config binlog.Config) {
	log := binlog.Open(c.life, config)
	defer log.Close()
	relevant := false
	for {
		item, err := log.Next()
		if err == nil {
			p, selection := c.plan.Load(), c.sources[config.Source].rules
			relevant = c.changes.addRowless(p, config.Source, rowless(&item), selection) || relevant
			relevant = c.changes.add(p, &item.Transaction, selection) || relevant
		}
		f.mu.Lock()
		switch {
		case err != nil:
			f.err = fmt.Errorf("cannot read the log from the job's position: %w", err)
		case item.Prepared:
			f.prepared[item.GTID] = true
			f.seen.Add(item.GTID)
		case !item.More:
			delete(f.prepared, item.Prepare)
			if f.seen.Add(item.GTID); relevant {
				f.last, relevant = item.GTID, false
			}
		}
		f.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// lastRelevant returns the latest transaction for the job so far, and whether the reader has seen all of wanted.
func (f *sourceLog) lastRelevant(wanted gtid.Set) (last gtid.GTID, reached bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last, f.seen.ContainsSet(wanted), f.err
}

// Prepared returns the XA transactions that the sources have prepared by now and not ended, on any table.
func (c *Checker) Prepared(ctx context.Context) (prepared gtid.Set, err error) {
	if err := c.awaitSources(ctx, nil); err != nil {
		return prepared, err
	}
	sourceLogs, err := c.openSourceLogs(ctx, true)
	for _, f := range sourceLogs {
		f.mu.Lock()
		for id := range f.prepared {
			prepared.Add(id)
		}
		f.mu.Unlock()
	}
	return prepared, err
}

// awaitSources waits until changes has all that the sources hold now. It reads no log if applied, which may be nil, has all that.
func (c *Checker) awaitSources(ctx context.Context, applied []gtid.Set) error {
	wanted, err := c.sources.positions(ctx, (*client.Conn).Holdings)
	if err != nil || containAll(applied, wanted) {
		return err
	}
	sourceLogs, err := c.openSourceLogs(ctx, true)
	for i := 0; err == nil && i < len(sourceLogs); i++ {
		err = await(ctx, "the cluster", wanted[i], sourceLogs[i].position)
	}
	return err
}
