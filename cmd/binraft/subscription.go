package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"binraft/applier/jobfile"
	"binraft/internal/admin"
)

type deletedSubscription struct {
	Deleted string `json:"deleted"`
}

func subscriptionCommand(c *cli) *cobra.Command {
	return group("subscription", "Manage and consume the pull API's subscriptions",
		subscriptionSetCommand(c),
		&cobra.Command{
			Use:     "list",
			Short:   "List the subscriptions",
			Example: "  binraft subscription list",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) ([]admin.Subscription, error) { return in.client.Subscriptions(in.ctx) }, showSubscriptions),
		},
		&cobra.Command{
			Use:     "status NAME",
			Short:   "Show a subscription's settings and progress",
			Example: "  binraft subscription status orders",
			Args:    takes("NAME"),
			RunE:    remote(c, func(in invocation) (admin.Subscription, error) { return in.client.Subscription(in.ctx, in.args[0]) }, showSubscription),
		},
		getCommand(c), ackCommand(c), rollbackCommand(c),
		&cobra.Command{
			Use:     "delete NAME",
			Short:   "Delete a subscription, its cursor and its hold",
			Example: "  binraft subscription delete orders",
			Args:    takes("NAME"),
			RunE: remote(c, func(in invocation) (deletedSubscription, error) {
				return deletedSubscription{in.args[0]}, in.client.DeleteSubscription(in.ctx, in.args[0])
			}, func(p *page, s deletedSubscription) { p.field("Deleted", s.Deleted) }),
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
	var req admin.SubscriptionRequest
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
	cmd.RunE = remote(c, func(in invocation) (admin.Subscription, error) {
		password, err := c.password(cmd, "mysql-password")
		if err = cmp.Or(requireFlags(cmd, "source-url"), err); err == nil {
			req.Source.URL, err = portableURL(req.Source.URL, password)
		}
		if req.Rules = json.RawMessage(*rules); err == nil && *rules != "" && !json.Valid(req.Rules) {
			err = errors.New(`--rules: want JSON, such as [{"table": "shop.orders", "where": "paid == 1"}]`)
		}
		if err != nil {
			return admin.Subscription{}, err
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

func addConsumerFlag(cmd *cobra.Command, consumer *string) {
	cmd.Flags().StringVar(consumer, "consumer", "cli", "the `NAME` under which to hold the lease")
}

func getCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get NAME",
		Short:   "Get the next batch, without acknowledging it",
		Example: "  binraft subscription get orders --batch-size 10 --json",
		Args:    takes("NAME"),
	}
	var req admin.GetRequest
	addConsumerFlag(cmd, &req.Consumer)
	cmd.Flags().Uint32Var(&req.BatchSize, "batch-size", 0, "at most this `NUMBER` of messages (default 1000)")
	wait := cmd.Flags().Duration("wait", 5*time.Second, "wait this `LONG` for a first message")
	lease := cmd.Flags().Duration("lease", 30*time.Second, "stay the consumer for this `LONG` after each call")
	cmd.RunE = remote(c, func(in invocation) (admin.Batch, error) {
		req.Wait, req.Lease = new(admin.Duration(*wait)), admin.Duration(*lease)
		return in.client.Get(in.ctx, in.args[0], req)
	}, func(p *page, batch admin.Batch) {
		p.field("Batch", fmt.Sprintf("%d, with %d messages", batch.BatchID, len(batch.Messages)))
		for _, message := range batch.Messages {
			p.row(string(message))
		}
	})
	return cmd
}

func ackCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ack NAME",
		Short:   "Acknowledge the oldest outstanding batch",
		Example: "  binraft subscription ack orders --batch-id 4711",
		Args:    takes("NAME"),
	}
	var req admin.AckRequest
	addConsumerFlag(cmd, &req.Consumer)
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "the `ID` that get gave")
	cmd.RunE = changeSubscription(c, func(in invocation) error {
		if err := requireFlags(cmd, "batch-id"); err != nil {
			return err
		}
		return in.client.Ack(in.ctx, in.args[0], req)
	})
	return cmd
}

func rollbackCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rollback NAME",
		Short:   "Take outstanding batches back, so that their messages come again",
		Example: "  binraft subscription rollback orders\n  binraft subscription rollback orders --consumer worker-1 --release",
		Args:    takes("NAME"),
	}
	var req admin.RollbackRequest
	addConsumerFlag(cmd, &req.Consumer)
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "only the batch with this `ID`, and those after it")
	cmd.Flags().BoolVar(&req.Release, "release", false, "take all back and end the lease, so that another consumer can start")
	cmd.RunE = changeSubscription(c, func(in invocation) error { return in.client.Rollback(in.ctx, in.args[0], req) })
	return cmd
}

// changeSubscription returns a RunE that makes a change, and shows the subscription after it.
func changeSubscription(c *cli, change func(invocation) error) func(*cobra.Command, []string) error {
	return remote(c, func(in invocation) (admin.Subscription, error) {
		if err := change(in); err != nil {
			return admin.Subscription{}, err
		}
		return in.client.Subscription(in.ctx, in.args[0])
	}, showSubscription)
}

func showSubscriptions(p *page, subscriptions []admin.Subscription) {
	p.row("NAME", "STATE", "CONSUMER", "UNACKED", "TABLES", "LAST ERROR")
	for _, s := range subscriptions {
		p.row(s.Name, s.State, s.Consumer, s.UnackedMessages, s.Tables, s.LastError)
	}
}

func showSubscription(p *page, s admin.Subscription) {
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
	p.field("Unacknowledged", fmt.Sprintf("%d messages, with %d batches outstanding", s.UnackedMessages, s.OutstandingBatches))
	p.field("Last error", s.LastError)
}
