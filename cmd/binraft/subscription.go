package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/internal/jobs/subscription"
	"binraft/internal/units"
)

func subscriptionCommand(c *cli) *cobra.Command {
	return group("subscription", "Manage and consume the pull API's subscriptions",
		subscriptionSetCommand(c),
		callCommand(c, command("list", "List the subscriptions", "binraft subscription list"),
			(*apiclient.Client).Subscriptions, showSubscriptions),
		remoteCommand(c, command("status NAME", "Show a subscription's settings and progress", "binraft subscription status orders"),
			readSubscription, showSubscription),
		getCommand(c), ackCommand(c), rollbackCommand(c), workCommand("subscription", subscription.Work),
		deleteCommand(c, command("delete NAME", "Delete a subscription, its cursor and its hold", "binraft subscription delete orders"),
			(*apiclient.Client).DeleteSubscription),
	)
}

func subscriptionSetCommand(c *cli) *cobra.Command {
	cmd := command("set NAME", "Create a subscription, or replace its settings",
		"binraft subscription set orders --source-url mysql://app@db1:3306 --mysql-password secret --tables 'shop.*'",
		`binraft subscription set paid --source-url mysql://app:secret@db1 --tables shop.orders --mode incremental \
    --format maxwell --rules '[{"table": "shop.orders", "where": "paid == 1"}]'`)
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
	options := flags.String("options", "", "the keys of a job's target that shape messages, such as time_zone, as a `JSON` object")
	markRequired(cmd, "source-url")
	return remoteCommand(c, cmd, func(in invocation) (types.Subscription, error) {
		password, err := c.password(cmd, "mysql-password")
		if err == nil {
			req.Source.URL, err = portableURL(req.Source.URL, password)
		}
		if req.Rules = json.RawMessage(*rules); err == nil && *rules != "" && !json.Valid(req.Rules) {
			err = errors.New(`--rules: want JSON, such as [{"table": "shop.orders", "where": "paid == 1"}]`)
		}
		if req.Options = json.RawMessage(*options); err == nil && *options != "" && !json.Valid(req.Options) {
			err = errors.New(`--options: want JSON, such as {"time_zone": "Asia/Shanghai"}`)
		}
		if err != nil {
			return types.Subscription{}, err
		}
		return in.client.SetSubscription(in.ctx, in.args[0], req)
	}, showSubscription)
}

// portableURL returns a URL that any member can use: with the password, unless it has its own, and with the
// certificates in place of their paths. It doubles each $, which a job file would read as a variable.
func portableURL(text string, password *string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.User != nil && password != nil {
		if _, has := u.User.Password(); !has {
			u.User = url.UserPassword(u.User.Username(), *password)
			text = u.String()
		}
	}
	parsed, err := connector.ParseURL(text, endpoint.Origin{})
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
	p.field("Options", string(s.Options))
	p.field("Consumer", s.Consumer)
	p.field("Canal filter", s.CanalFilter)
	p.field("Executed GTID set", s.ExecutedGTIDSet)
	p.field("Lag", secondsOrUnknown(s.LagSeconds))
	if s.MemoryBytes > 0 {
		p.field("Memory", bytesText(s.MemoryBytes))
	}
	p.field("Unacknowledged", fmt.Sprintf("%d messages, with %d batches outstanding", s.UnackedMessages, s.OutstandingBatches))
	p.field("Last error", s.LastError)
}

// consumerCommand returns a command that a subscription takes only from the consumer with its lease.
func consumerCommand(verb string, consumer *string, short string, examples ...string) *cobra.Command {
	cmd := command(verb+" NAME", short, examples...)
	cmd.Flags().StringVar(consumer, "consumer", "cli", "the `NAME` under which to hold the lease")
	return cmd
}

func getCommand(c *cli) *cobra.Command {
	var req types.GetRequest
	cmd := consumerCommand("get", &req.Consumer, "Get the next batch, without acknowledging it",
		"binraft subscription get orders --batch-size 10 --json")
	cmd.Flags().Uint32Var(&req.BatchSize, "batch-size", 0, "at most this `NUMBER` of messages (default 1000)")
	wait := cmd.Flags().Duration("wait", 5*time.Second, "wait this `LONG` for a first message")
	lease := cmd.Flags().Duration("lease", 30*time.Second, "stay the consumer for this `LONG` after each call")
	return remoteCommand(c, cmd, func(in invocation) (types.Batch, error) {
		req.Wait, req.Lease = new(units.Duration(*wait)), units.Duration(*lease)
		return in.client.Get(in.ctx, in.args[0], req)
	}, func(p *page, batch types.Batch) {
		p.field("Batch", fmt.Sprintf("%d, with %d messages", batch.BatchID, len(batch.Messages)))
		for _, message := range batch.Messages {
			p.row(string(message))
		}
	})
}

func ackCommand(c *cli) *cobra.Command {
	var req types.AckRequest
	cmd := consumerCommand("ack", &req.Consumer, "Acknowledge the oldest outstanding batch",
		"binraft subscription ack orders --batch-id 4711")
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "the `ID` that get gave")
	markRequired(cmd, "batch-id")
	return remoteCommand(c, cmd, after(func(in invocation) error { return in.client.Ack(in.ctx, in.args[0], req) }, readSubscription), showSubscription)
}

func rollbackCommand(c *cli) *cobra.Command {
	var req types.RollbackRequest
	cmd := consumerCommand("rollback", &req.Consumer, "Take outstanding batches back, so that their messages come again",
		"binraft subscription rollback orders",
		"binraft subscription rollback orders --consumer worker-1 --release")
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "only the batch with this `ID`, and those after it")
	cmd.Flags().BoolVar(&req.Release, "release", false, "take all back and end the lease, so that another consumer can start")
	return remoteCommand(c, cmd, after(func(in invocation) error { return in.client.Rollback(in.ctx, in.args[0], req) }, readSubscription), showSubscription)
}
