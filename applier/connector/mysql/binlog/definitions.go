package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/dml"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

const (
	// sourcePatience is how long the source may take to reach a position. A commit is in the cluster before it is executed.
	sourcePatience = 2 * time.Second
	sourcePoll     = 100 * time.Millisecond
	// scanNotice is the time between two log lines of a scan that has not ended.
	scanNotice = 3 * time.Second
)

// Definitions returns the catalog at from, or if that is nil at the source's present gtid_executed, and that position.
// It ignores the From and Catalog of config. Without Members it trusts that no DDL has run since the position.
func Definitions(ctx context.Context, conn *client.Bulk, config Config, from *gtid.Set) (*catalog.Catalog, gtid.Set, error) {
	config = config.withDefaults()
	config.Server = client.Endpoint{} // no scan here is for statements
	if from != nil {
		if err := awaitSource(ctx, conn, *from); err != nil {
			return nil, gtid.Set{}, err
		}
	}
	present, now, err := presentDefinitions(ctx, conn, config)
	if err != nil || from == nil {
		return present, now, err
	}
	config.From, config.Catalog = *from, present
	earlier, err := earlierDefinitions(ctx, config, now)
	return earlier, from.Clone(), err
}

// classified marks an error of the source that may go away by itself.
func classified(err error) error {
	if client.Retryable(err) {
		return endpoint.Retryable(err)
	}
	return err
}

func awaitSource(ctx context.Context, conn *client.Bulk, position gtid.Set) error {
	for deadline := time.Now().Add(sourcePatience); ; {
		executed, err := conn.GTIDs("gtid_executed")
		if err != nil || executed.ContainsSet(position) {
			return classified(err)
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the start position is ahead of the source %s, which has not executed %s, so its definitions may be older; "+
				"give the URL of the present source, or an earlier start", conn.Addr(), position.Subtract(executed))
		}
		if err := clock.Sleep(ctx, sourcePoll); err != nil {
			return err
		}
	}
}

// presentDefinitions takes no lock. The definitions belong to the position before their reading if no DDL was logged during it.
func presentDefinitions(ctx context.Context, conn *client.Bulk, config Config) (_ *catalog.Catalog, _ gtid.Set, err error) {
	for {
		if config.From, err = conn.GTIDs("gtid_executed"); err != nil {
			return nil, gtid.Set{}, classified(err)
		}
		if config.Catalog, err = catalog.Load(conn, config.Schemas); err != nil {
			return nil, gtid.Set{}, classified(err)
		}
		programs, err := surveySchemas(conn, config)
		if err != nil {
			return nil, gtid.Set{}, err
		}
		// DDL keeps its table locked until it is executed, so a commit that still waits for its ACK need not be waited for.
		after, err := conn.GTIDs("gtid_executed")
		if err != nil {
			return nil, gtid.Set{}, classified(err)
		}
		var disturbed gtid.GTID
		var later []*model.DDL
		config.DDLOnly = true
		err = Open(ctx, config).scan(after, func(item *Item) {
			if later = appendDDL(later, item); redefines(item.DDL, config.Schemas) {
				disturbed = item.GTID
			}
		})
		if err != nil {
			return nil, gtid.Set{}, err
		} else if disturbed.IsZero() {
			return withProgramsBefore(config.Catalog.WithPrograms(programs), later), config.From, nil
		}
		config.Log.WithField("gtid", disturbed).Info("DDL ran while the definitions were read; reading them again")
	}
}

// surveySchemas reads the programs of the catalog's schemas, so that statements there can be traced while the source is down.
// A job can do without them.
func surveySchemas(conn *client.Bulk, config Config) (programs dml.Programs, err error) {
	account, err := grants.Read(conn)
	if err == nil {
		programs, err = config.Catalog.Survey(conn, account, config.Catalog.Schemas())
	}
	if client.Retryable(err) {
		return nil, classified(err)
	} else if err != nil {
		config.Log.WithError(err).Warn("going on without the source's triggers, views and routines, which only statements in the log need")
	}
	return programs, nil
}

func appendDDL(list []*model.DDL, item *Item) []*model.DDL {
	if item.DDL == nil {
		return list
	}
	return append(list, item.DDL)
}

// withProgramsBefore takes a catalog's programs back past some statements.
func withProgramsBefore(c *catalog.Catalog, later []*model.DDL) *catalog.Catalog {
	programs := c.Programs()
	for _, ddl := range slices.Backward(later) {
		programs = programs.Before(ddl, c.IgnoresCase())
	}
	return c.WithPrograms(programs)
}

// redefines tells a statement that may change a definition in the given schemas.
func redefines(ddl *model.DDL, schemas func(string) bool) bool {
	if ddl == nil || ddl.Kind == model.TruncateTable || ddl.Kind == model.DefineObject {
		return false
	}
	return slices.ContainsFunc(schemasOf(ddl), schemas)
}

// scan passes the items to visit until the stream has seen all of through, and closes the stream.
func (s *Stream) scan(through gtid.Set, visit func(*Item)) error {
	defer s.Close()
	wanted := through.Subtract(s.config.From)
	if len(s.config.Members) == 0 {
		return nil
	}
	go func() {
		for clock.Sleep(s.ctx, scanNotice) == nil {
			s.config.Log.WithField("through", through).Info("reading the log for DDL, or waiting for the cluster to get as far as the source")
		}
	}()
	for left := wanted.Count(); left > 0; {
		item, err := s.Next()
		if err != nil {
			return err
		}
		// Only what is wanted counts. The log may have other transactions before the last of those.
		if wanted.Contains(item.GTID) {
			visit(&item)
			if !item.More {
				left--
			}
		}
	}
	return nil
}

// earlierDefinitions goes back from config.Catalog, which belongs to now, to config.From.
func earlierDefinitions(ctx context.Context, config Config, now gtid.Set) (*catalog.Catalog, error) {
	past := newRewind(config.Catalog)
	var later []*model.DDL
	config.DDLOnly = true
	err := Open(ctx, config).scan(now, func(item *Item) {
		if later = appendDDL(later, item); redefines(item.DDL, config.Schemas) {
			past.note(item.GTID, item.DDL)
		}
	})
	if err != nil || !past.changed() {
		return withProgramsBefore(config.Catalog, later), err
	}
	config.Catalog = withProgramsBefore(past.catalog(config.Schemas), later)
	// Whether what is known will do shows by going through the log as the job will.
	config.DDLOnly, config.PassUndefined = false, false
	rehearsal := Open(ctx, config)
	rehearsal.definesOnly = true
	err = rehearsal.scan(now, func(*Item) {})
	stopped, is := errors.AsType[*TransactionError](err)
	if !is {
		return config.Catalog, err
	} else if undefined, is := errors.AsType[UndefinedError](err); is {
		return nil, fmt.Errorf("cannot start that early: transaction %s changes rows of %s, whose definition at that time is not known (%s). "+
			"Start after that DDL, copy the tables with mode all, or leave this table out. A log that is written with binlog_row_metadata=FULL has no such limit",
			stopped.GTID, undefined.Table, undefined.Reason)
	}
	return config.Catalog, nil // the job itself stops there, with all before it applied
}
