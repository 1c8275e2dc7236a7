package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/tail"
	"binraft/internal/mysql/gtid"
)

func tailCommand(c *cli) *cobra.Command {
	cmd := command("tail", "Print row changes and DDL as they happen",
		"binraft tail --binlog mysql://replica@n1:3390,n2:3390 --source mysql://app@db1:3306 --tables 'shop.*'",
		"binraft tail --binlog mysql://replica@n1:3390 --start-from 2026-01-31T08:00:00Z --json")
	cmd.Long = `Print row changes and DDL as they happen. An update shows its key and the columns
that changed. Without --source, a table's columns must come from the log: from
its CREATE TABLE, or from a source with binlog_row_metadata=FULL.

The account in --binlog decides which channel's log that is. With --channel, the
cluster is first asked whether the account is that channel's.`
	flags := cmd.Flags()
	flags.String("binlog", "", "the `URL` of any members, or of one MySQL server: mysql://USER@HOST:PORT,HOST:PORT")
	addPasswordFlags(cmd, "binlog-password", "the user in --binlog")
	flags.String("source", "", "the `URL` of the MySQL server that gives the tables' definitions")
	addPasswordFlags(cmd, "source-password", "the user in --source")
	tables := flags.StringSlice("tables", []string{"*.*"}, "the tables to show, as SCHEMA.TABLE `PATTERNS`")
	startFrom := flags.String("start-from", "now", "where to `START`: now, earliest, a time with its zone, or after a GTID set")
	flags.String("until", "", "end once all of this `GTID_SET` has passed")
	flags.String("skip", "", "pass over the changes in this `GTID_SET`")
	markRequired(cmd, "binlog")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := c.tailOptions(cmd)
		if err != nil {
			return err
		}
		if err := c.checkAccountsChannel(cmd.Context(), options.Binlog.User); err != nil {
			return err
		}
		options.Tables, options.StartFrom = *tables, *startFrom
		options.Log = jobLogger(c, cmd.ErrOrStderr())
		ctx, stop := untilSignal(cmd.Context(), options.Log, os.Exit)
		defer stop()
		if err := tail.Run(ctx, options, cmd.OutOrStdout()); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

// checkAccountsChannel keeps --channel from showing another channel's rows. A variable or a context
// does not ask for that, as --binlog may name a server outside the cluster.
func (c *cli) checkAccountsChannel(ctx context.Context, account string) error {
	if !c.isGiven("channel") {
		return nil
	}
	client, channel, err := c.channelClient()
	if err != nil {
		return err
	} else if !c.namesCluster() {
		return errors.New("the account in --binlog decides the channel: leave --channel out, or pass --admin-url to have it checked")
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	users, err := client.Users(ctx)
	if err == nil && !slices.ContainsFunc(users, func(u types.User) bool { return u.Name == account }) {
		return fmt.Errorf("the channel %s has no account %q: put one of `binraft --channel %[1]s user list` in --binlog", channel, account)
	}
	return explainCallError(err)
}

func (c *cli) tailOptions(cmd *cobra.Command) (options tail.Options, err error) {
	if options.Binlog, err = c.mysqlURL(cmd, "binlog"); err != nil {
		return options, err
	}
	if cmd.Flags().Changed("source") {
		if options.Source, err = c.mysqlURL(cmd, "source"); err != nil {
			return options, err
		} else if len(options.Source.Hosts) != 1 {
			return options, errors.New("--source must name one server; list the members in --binlog")
		}
	}
	if options.Until, err = parsed(cmd, "until", gtid.Parse); err != nil {
		return options, err
	}
	if options.Skip, err = gtid.Parse(flagText(cmd, "skip")); err != nil {
		return options, fmt.Errorf("--skip: %w", err)
	}
	if c.json {
		options.Style = tail.JSON
	} else if isTerminal(cmd.OutOrStdout()) && c.getenv("NO_COLOR") == "" {
		options.Style = tail.Coloured
	}
	return options, nil
}

// mysqlURL reads the URL in a flag. If it has no password, that comes from the flag's password flags.
func (c *cli) mysqlURL(cmd *cobra.Command, name string) (endpoint.URL, error) {
	url, err := connector.ParseURL(flagText(cmd, name), endpoint.Origin{})
	if err != nil {
		return url, fmt.Errorf("--%s: %w", name, err)
	} else if !url.Can.Binlog {
		return url, fmt.Errorf("--%s must be a URL such as mysql://USER@HOST:PORT", name)
	}
	password, err := c.password(cmd, name+"-password")
	url.Password = cmp.Or(url.Password, valueOrEmpty(password))
	return url, err
}
