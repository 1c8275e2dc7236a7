package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// TargetLogNeeds are the grants with which Watch sees what others than the job write to a target.
func TargetLogNeeds() []grants.Need {
	return grants.Each(grants.Object{}, "to see whether anything but the job writes to the target", "REPLICATION SLAVE", "REPLICATION CLIENT")
}

// targetLog reads a target's own binlog, for changes to the copies that the job has not made.
type targetLog struct {
	server *server
	stop   context.CancelFunc
	logPosition
}

// watchTargets starts a targetLog for each server. The target of a two-way sync has writes of its own, which reach the source's log.
func (c *Checker) watchTargets(ctx context.Context) error {
	if !c.job.TwoWay.IsZero() {
		return nil
	}
	for to, tables := range c.plan.Load().copies {
		schemas := map[string]bool{}
		for _, name := range tables {
			schemas[name.Schema] = true
		}
		life, stop := context.WithCancel(c.life)
		l := &targetLog{server: to, stop: stop}
		c.targetLogs = append(c.targetLogs, l)
		config := binlog.Config{Members: to.url.Endpoints()[:1], Own: write.Traces(), Log: c.log,
			Schemas: func(schema string) bool { return schemas[schema] }, Selects: func(name model.Name) bool { return schemas[name.Schema] }}
		err := to.do(ctx, func(conn *client.Bulk) (err error) {
			if l.err, err = whyUnreadable(c.job, conn, schemas); err != nil || l.err != nil {
				return err
			}
			if config.From, err = executed(conn.Conn); err == nil {
				l.seen = config.From.Clone()
				config.Catalog, err = catalog.Load(conn, config.Schemas)
			}
			return err
		})
		if err != nil {
			return err
		} else if l.err == nil {
			c.logReaders.Go(func() { c.readTargetLog(life, l, config) })
		}
	}
	return nil
}

// whyUnreadable returns what keeps a target's log from telling the job's writes from others, if anything does.
func whyUnreadable(job *jobfile.Job, conn *client.Bulk, schemas map[string]bool) (why, err error) {
	if !job.Checkpoint.IsZero() {
		return errors.New("the job keeps its checkpoint elsewhere, and so leaves no mark on its writes"), nil
	}
	account, err := grants.Read(conn)
	if err != nil {
		return nil, err
	} else if slices.ContainsFunc(TargetLogNeeds(), func(need grants.Need) bool { return !account.Meets(need) }) {
		return fmt.Errorf("that takes GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s", account.Name), nil
	}
	settings, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', 'binlog_format', 'log_slave_updates', 'log_replica_updates')")
	if err != nil {
		return nil, err
	} else if settings["log_bin"] != "ON" || settings["gtid_mode"] != "ON" || settings["binlog_format"] != "ROW" || settings.Any("log_replica_updates", "log_slave_updates") != "ON" {
		return errors.New("that takes a binlog with gtid_mode=ON, binlog_format=ROW and log_replica_updates=ON"), nil
	}
	filters, err := conn.BinlogFilters()
	logged := filters.Logs(model.OwnSchema)
	for schema := range schemas {
		logged = logged && filters.Logs(schema)
	}
	if !logged {
		return fmt.Errorf("it has %s", filters), err
	}
	return nil, err
}

func (c *Checker) readTargetLog(ctx context.Context, l *targetLog, config binlog.Config) {
	log := binlog.Open(ctx, config)
	defer log.Close()
	// The first change of each of the job's transactions is to its row in binraft.checkpoints.
	jobs := false
	for {
		item, err := log.Next()
		if err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.err = err
			return
		}
		var touched []model.Name
		for _, write := range item.Unlogged {
			touched = append(touched, write.Tables...)
		}
		for i := range item.Changes {
			if change := &item.Changes[i]; change.Table.Name.Schema == model.OwnSchema {
				jobs = jobs || change.Before != nil && change.Before[0].Text == c.job.Name
			} else if !jobs && !slices.Contains(touched, change.Table.Name) {
				touched = append(touched, change.Table.Name)
			}
		}
		c.changes.addOnTarget(c.plan.Load(), l.server, touched, item.DDL, config.Schemas)
		if !item.More {
			jobs = false
			l.mu.Lock()
			l.seen.Add(item.GTID)
			l.mu.Unlock()
		}
	}
}

// addOnTarget notes the tables whose rows were changed on a target by others than the job, and any DDL there.
func (c *changes) addOnTarget(p *plan, on *server, touched []model.Name, ddl *model.DDL, schemas func(string) bool) {
	if touched == nil && ddl == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ddl != nil {
		for _, step := range ddl.Tables {
			if step.Before != nil {
				touched = append(touched, step.Before.Name)
			}
		}
		if slices.ContainsFunc(ddl.Objects, func(name model.Name) bool { return schemas(name.Schema) && !strings.HasPrefix(name.Table, GuardPrefix) }) {
			c.statements++
		}
	}
	for _, g := range p.groups {
		if slices.ContainsFunc(g.copies, func(target *side) bool { return target.server == on && slices.Contains(touched, target.table.Name) }) {
			if c.addGroup(g); ddl != nil {
				c.statements++
			}
		}
	}
}

// await waits until changes has all that the target holds now, unless its log cannot be read.
func (l *targetLog) await(ctx context.Context) error {
	if _, unreadable := l.position(); unreadable != nil {
		return nil
	}
	return l.server.do(ctx, func(conn *client.Bulk) error {
		wanted, err := conn.Holdings()
		if err != nil {
			return err
		}
		return await(ctx, "the log of "+l.server.url.String(), wanted, func() (gtid.Set, error) {
			if seen, unreadable := l.position(); unreadable == nil {
				return seen, nil
			}
			return wanted, nil
		})
	})
}

// Unwatched says of each target whose log cannot be read why.
func (c *Checker) Unwatched() (reasons []string) {
	for _, l := range c.targetLogs {
		if _, why := l.position(); why != nil {
			reasons = append(reasons, fmt.Sprintf("the log of %s cannot be read: %v", l.server.url, why))
		}
	}
	return reasons
}

// StopWatchingTargets stops watching the targets, which the caller is about to change. The tables of those whose log could not be read join the backlog.
func (c *Checker) StopWatchingTargets() {
	for _, l := range c.targetLogs {
		_, why := l.position()
		l.stop()
		if why == nil {
			continue
		}
		c.changes.mu.Lock()
		for _, g := range c.plan.Load().groups {
			if slices.ContainsFunc(g.copies, func(target *side) bool { return target.server == l.server }) {
				c.changes.addGroup(g)
			}
		}
		c.changes.mu.Unlock()
	}
	c.targetLogs = nil
}
