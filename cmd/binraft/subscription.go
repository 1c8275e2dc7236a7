package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier/jobfile"
	"binraft/internal/jobs/subscription"
)

func subscriptionCommand(c *cli) *cobra.Command {
	return group("subscription", "Manage and consume the pull API's subscriptions",
		subscriptionSetCommand(c),
		&cobra.Command{
			Use:     "list",
			Short:   "List the subscriptions",
			Example: "  binraft subscription list",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) ([]types.Subscription, error) { return in.client.Subscriptions(in.ctx) }, showSubscriptions),
		},
		&cobra.Command{
			Use:     "status NAME",
			Short:   "Show a subscription's settings and progress",
			Example: "  binraft subscription status orders",
			Args:    takes("NAME"),
			RunE:    remote(c, readSubscription, showSubscription),
		},
		getCommand(c), ackCommand(c), rollbackCommand(c), workCommand("subscription", subscription.Work),
		&cobra.Command{
			Use:     "delete NAME",
			Short:   "Delete a subscription, its cursor and its hold",
			Example: "  binraft subscription delete orders",
			Args:    takes("NAME"),
			RunE:    deleteByName(c, (*apiclient.Client).DeleteSubscription),
		},
	)
}

func subscriptionSetCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create a subscription, or replace its settings",
		Example: `  binraft subscription set orders --source-url mysql://app@db1:3306 --mysql-password secret --tables 'shop.*'
  binraft subscription set paid --source-url mysql://app:secret@db1 --tables shop.orders --mode incremental \
    --format maxwell --rules '[{"table": "shop.orders", "where": "paid == 1"}]'`,
		Args: takes("NAME"),
	}
	var req types.SubscriptionRequest
	flags := cmd.Flags()
	flags.StringVar(&req.Source.URL, "source-url", "", "the mysql:// `URL` that gives the definitions and the copy")
	addPasswordFlags(cmd, "mysql-password", "the user in --source-url")
	flags.StringSliceVar(&req.Tables, "tables", nil, "the SCHEMA.TABLE `PATTERNS` to send")
	flags.StringSliceVar(&req.Exclude, "exclude", nil, "the `PATTERNS` to leave out")
	rules := flags.String("rules", "", "a job file's rules, as a `JSON` list")
	flags.StringVar(&req.Mode, "mode", "", "the `MODE`: all (the default), full or incremental")
	flags.StringVar(&req.StartFrom, "start-from", "", "in mode incremental, the `START`: now, earliest, a GTID set or a time")
	flags.StringVar(&req.Skip, "skip", "", "a GTID `SET` whose transactions are not sent")
	flags.StringSliceVar(&req.Accept, "accept", nil, "the `RISKS` to accept, as in a job file")
	flags.StringVar(&req.Format, "format", "", "the `FORMAT`: canal (the default), debezium or maxwell")
	cmd.RunE = remote(c, func(in invocation) (types.Subscription, error) {
		password, err := c.password(cmd, "mysql-password")
		if err = cmp.Or(requireFlags(cmd, "source-url"), err); err == nil {
			req.Source.URL, err = portableURL(req.Source.URL, password)
		}
		if req.Rules = json.RawMessage(*rules); err == nil && *rules != "" && !json.Valid(req.Rules) {
			err = errors.New(`--rules: want JSON, such as [{"table": "shop.orders", "where": "paid == 1"}]`)
		}
		if err != nil {
			return types.Subscription{}, err
		}
		return in.client.SetSubscription(in.ctx, in.args[0], req)
	}, showSubscription)
	return cmd
}

// portableURL gives a URL the password, unless it has its own, and the text of the certificates that it names.
func portableURL(text string, password *string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.User != nil && password != nil {
		if _, has := u.User.Password(); !has {
			u.User = url.UserPassword(u.User.Username(), *password)
			text = u.String()
		}
	}
	parsed, err := jobfile.ParseURL(text)
	if err != nil {
		return "", fmt.Errorf("--source-url: %w", err)
	}
	return strings.ReplaceAll(parsed.Raw, "$", "$$"), nil
}

func readSubscription(in invocation) (types.Subscription, error) {
	return in.client.Subscription(in.ctx, in.args[0])
}

func showSubscriptions(p *page, subscriptions []types.Subscription) {
	p.row("NAME", "STATE", "CONSUMER", "LAG", "UNACKED", "TABLES", "LAST ERROR")
	for _, s := range subscriptions {
		p.row(s.Name, s.State, s.Consumer, secondsOrUnknown(s.LagSeconds), s.UnackedMessages, s.Tables, s.LastError)
	}
}

func showSubscription(p *page, s types.Subscription) {
	p.field("Name", s.Name)
	p.field("State", s.State)
	p.field("Source", s.Source.URL)
	p.field("Tables", s.Tables)
	p.field("Exclude", s.Exclude)
	p.field("Rules", string(s.Rules))
	p.field("Mode", s.Mode)
	p.field("Format", s.Format)
	p.field("Consumer", s.Consumer)
	p.field("Executed GTID set", s.ExecutedGTIDSet)
	p.field("Lag", secondsOrUnknown(s.LagSeconds))
	if s.MemoryBytes > 0 {
		p.field("Memory", bytesText(s.MemoryBytes))
	}
	p.field("Unacknowledged", fmt.Sprintf("%d messages, with %d batches outstanding", s.UnackedMessages, s.OutstandingBatches))
	p.field("Last error", s.LastError)
}
