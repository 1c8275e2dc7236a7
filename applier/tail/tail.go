// Package tail prints the row changes and DDL of a log as they happen, as text for people or as JSON lines.
package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Options say what to print, and how.
type Options struct {
	// Source gives the definitions, and may be zero. Binlog lists the members.
	Source, Binlog endpoint.URL
	// Tables and StartFrom are as in a job file.
	Tables    []string
	StartFrom string
	// Until, if set, ends the run once all of it has been seen.
	Until *gtid.Set
	Skip  gtid.Set
	Style Style
	Log   logrus.FieldLogger
}

// Run prints to out until ctx ends, or Until is reached.
func Run(ctx context.Context, options Options, out io.Writer) error {
	for _, pattern := range options.Tables {
		if schema, table, _ := strings.Cut(pattern, "."); schema == "" || table == "" {
			return fmt.Errorf("--tables: %q is no SCHEMA.TABLE pattern, such as shop.orders or shop.*", pattern)
		}
	}
	job := &jobfile.Job{Name: "tail", Tables: options.Tables, Sources: []jobfile.Source{{URL: options.Source, Binlog: options.Binlog}}}
	selection, err := rules.New(ctx, job, 0)
	if err != nil {
		return err
	}
	defer selection.Close()
	config := binlog.Config{Members: options.Binlog.Endpoints(), Schemas: selection.SelectsSchema, Selects: selection.Selects, Skip: options.Skip, Log: options.Log}
	if !options.Source.IsZero() {
		config.Server = options.Source.Endpoints()[0]
	}
	if err := findStart(ctx, options, &config, selection, rules.NewNameCheck(job, nil)); err != nil {
		return explain(err)
	}
	options.Log.WithField("after", config.From).Info("following the log")
	changes := binlog.Open(ctx, config)
	defer changes.Close()
	p, shown := newPrinter(out, options.Style), &filter{selection: selection, tables: config.Catalog}
	for seen := config.From.Clone(); options.Until == nil || !seen.ContainsSet(*options.Until); {
		item, err := changes.Next()
		if err != nil {
			return explain(err)
		}
		for _, write := range item.Unlogged {
			for _, table := range write.Tables {
				if selection.Selects(table) {
					options.Log.WithField("gtid", item.GTID).Warnf("cannot show the rows of %s: %s", table, write.Cause)
				}
			}
		}
		if item.DDL != nil {
			item.DDL = shown.apply(item.DDL)
		}
		shown.tables = cmp.Or(item.Catalog, shown.tables)
		if err := p.print(&item.Transaction); err != nil {
			return err
		}
		item.AddTo(&seen)
	}
	return nil
}

// findStart sets the position and the definitions of a stream. With a source, it refuses a name that matches nothing.
func findStart(ctx context.Context, options Options, config *binlog.Config, selection *rules.Rules, jobNames *rules.NameCheck) error {
	// A stream would wait for ever for members that are not there.
	info, err := cluster.Describe(ctx, config.Members)
	if err != nil {
		return err
	}
	from, err := cluster.Start(ctx, config.Members, options.StartFrom)
	if err != nil {
		return err
	}
	if options.Source.IsZero() {
		if config.From = info.Executed; from != nil {
			config.From = *from
		}
		// The log does not tell how the source compares names, and to miss a table is worse than to show its twin.
		config.Catalog = catalog.New(nil)
		selection.IgnoreCase(true)
		return nil
	}
	conn, err := client.ConnectBulk(ctx, options.Source.Endpoints()[0])
	if err != nil {
		return err
	}
	defer conn.Quit()
	if _, err := jobNames.CountServer(selection, conn); err != nil {
		return err
	}
	if config.Catalog, config.From, err = binlog.Definitions(ctx, conn, *config, from); err != nil {
		return err
	}
	if jobNames.Count(selection, config.Catalog.Listing()); jobNames.Err() != nil && from != nil {
		if err := binlog.TableChanges(ctx, *config, info.Executed, func(change model.TableChange) {
			jobNames.CountTable(selection, cmp.Or(change.After, change.Before).Name)
		}); err != nil {
			return err
		}
	}
	if err := jobNames.Err(); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "`tables`", "--tables"))
	}
	return nil
}

// explain names flags where errors name the keys of a job file.
func explain(err error) error {
	if unanswered, is := errors.AsType[cluster.UnansweredError](err); is {
		return fmt.Errorf("no member in --binlog answers: %w", unanswered.Causes)
	}
	stopped, is := errors.AsType[*binlog.TransactionError](err)
	if !is {
		return err
	}
	if undefined, is := errors.AsType[binlog.UndefinedError](err); is {
		return fmt.Errorf("transaction %s changes rows of %s, whose definition is not known (%s); give --source, "+
			"set binlog_row_metadata=FULL on the source, or leave the table out of --tables", stopped.GTID, undefined.Table, undefined.Reason)
	}
	return fmt.Errorf("transaction %[1]s: %[2]w. To go on without it, add --skip %[1]s", stopped.GTID, stopped.Cause)
}
