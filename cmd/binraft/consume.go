package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/units"
)

// consumerCommand returns a command that a subscription takes only from the consumer with its lease.
func consumerCommand(verb string, consumer *string, short, example string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Example: example, Args: takes("NAME")}
	cmd.Flags().StringVar(consumer, "consumer", "cli", "the `NAME` under which to hold the lease")
	return cmd
}

func getCommand(c *cli) *cobra.Command {
	var req types.GetRequest
	cmd := consumerCommand("get", &req.Consumer, "Get the next batch, without acknowledging it",
		"  binraft subscription get orders --batch-size 10 --json")
	cmd.Flags().Uint32Var(&req.BatchSize, "batch-size", 0, "at most this `NUMBER` of messages (default 1000)")
	wait := cmd.Flags().Duration("wait", 5*time.Second, "wait this `LONG` for a first message")
	lease := cmd.Flags().Duration("lease", 30*time.Second, "stay the consumer for this `LONG` after each call")
	cmd.RunE = remote(c, func(in invocation) (types.Batch, error) {
		req.Wait, req.Lease = new(units.Duration(*wait)), units.Duration(*lease)
		return in.client.Get(in.ctx, in.args[0], req)
	}, func(p *page, batch types.Batch) {
		p.field("Batch", fmt.Sprintf("%d, with %d messages", batch.BatchID, len(batch.Messages)))
		for _, message := range batch.Messages {
			p.row(string(message))
		}
	})
	return cmd
}

func ackCommand(c *cli) *cobra.Command {
	var req types.AckRequest
	cmd := consumerCommand("ack", &req.Consumer, "Acknowledge the oldest outstanding batch",
		"  binraft subscription ack orders --batch-id 4711")
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "the `ID` that get gave")
	cmd.RunE = remote(c, after(func(in invocation) error {
		if err := requireFlags(cmd, "batch-id"); err != nil {
			return err
		}
		return in.client.Ack(in.ctx, in.args[0], req)
	}, readSubscription), showSubscription)
	return cmd
}

func rollbackCommand(c *cli) *cobra.Command {
	var req types.RollbackRequest
	cmd := consumerCommand("rollback", &req.Consumer, "Take outstanding batches back, so that their messages come again",
		"  binraft subscription rollback orders\n  binraft subscription rollback orders --consumer worker-1 --release")
	cmd.Flags().Int64Var(&req.BatchID, "batch-id", 0, "only the batch with this `ID`, and those after it")
	cmd.Flags().BoolVar(&req.Release, "release", false, "take all back and end the lease, so that another consumer can start")
	cmd.RunE = remote(c, after(func(in invocation) error { return in.client.Rollback(in.ctx, in.args[0], req) }, readSubscription), showSubscription)
	return cmd
}
