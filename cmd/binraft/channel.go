package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func channelCommand(c *cli) *cobra.Command {
	return group("channel", "Manage the channels, each of which follows one source",
		channelAddCommand(c),
		callCommand(c, command("list", "List the channels, the worst first", "binraft channel list"), listChannels, showChannels),
		remoteCommand(c, channelNamed(command("show NAME", "Describe a channel", "binraft channel show orders")),
			func(in invocation) (types.Channel, error) { return in.client.Fleet().Channel(in.ctx, in.args[0]) }, showChannel),
		channelMoveCommand(c),
		channelRemoveCommand(c),
	)
}

// channelNamed has a command refuse a NAME that no channel can have.
func channelNamed(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.MatchAll(cmd.Args, func(_ *cobra.Command, args []string) error {
		if err := types.CheckChannelName(args[0]); err != nil {
			return fmt.Errorf("the channel's name is %.80q: %w", args[0], err)
		}
		return nil
	})
	return cmd
}

// errNoMembers keeps an empty --members from meaning all, as it does to a member.
var errNoMembers = errors.New("--members is empty: name them, as in --members n1,n2,n3")

func listChannels(client *apiclient.Client, ctx context.Context) ([]types.Channel, error) {
	channels, err := client.Fleet().Channels(ctx)
	slices.SortStableFunc(channels, func(a, b types.Channel) int { return b.Badness() - a.Badness() })
	return channels, err
}

func channelAddCommand(c *cli) *cobra.Command {
	cmd := channelNamed(command("add NAME", "Add a channel, for one more source",
		"binraft channel add orders", "binraft channel add orders --members n1,n2,n3"))
	members := cmd.Flags().StringSlice("members", nil, "the `NAMES` of the members that are to hold it (default: all)")
	return remoteCommand(c, cmd, func(in invocation) (types.Channel, error) {
		if cmd.Flags().Changed("members") && len(*members) == 0 {
			return types.Channel{}, errNoMembers
		}
		return in.client.Fleet().SetChannel(in.ctx, in.args[0], types.ChannelRequest{Members: given(cmd, "members", *members), OnlyIf: types.IfNew})
	}, func(p *page, channel types.Channel) {
		showChannel(p, channel)
		p.field("Next", "binraft --channel "+channel.Name+" source start --mysql-addr HOST:PORT --mysql-user USER --mysql-password PASSWORD")
	})
}

func channelRemoveCommand(c *cli) *cobra.Command {
	cmd := channelNamed(command("remove NAME", "Remove a channel for good, with its history, accounts, tokens and jobs",
		"binraft channel remove orders", "binraft channel remove orders --yes"))
	yes := cmd.Flags().Bool("yes", false, "confirm that its history is to go; without this, a channel that has any stays, and the error describes it")
	return remoteCommand(c, cmd, func(in invocation) (types.Channel, error) {
		var req types.RemoveChannelRequest
		if *yes {
			req.Confirm = in.args[0]
		}
		return in.client.Fleet().RemoveChannel(in.ctx, in.args[0], req)
	}, func(p *page, channel types.Channel) {
		p.field("Removed", channel.Name)
		p.field("Gone", channel.Loss())
	})
}

func showChannels(p *page, channels []types.Channel) {
	p.row("CHANNEL", "HEALTH", "LEADER", "MEMBERS", "SOURCE", "LOSSLESS", "LAG", "HISTORY", "READERS", "JOBS")
	for _, c := range channels {
		p.row(c.Name, c.Health, c.Leader, c.Members, c.Source, c.Lossless, secondsText(c.LagSeconds), bytesText(c.HeldBytes), c.Readers, c.Jobs)
	}
	if slices.ContainsFunc(channels, func(c types.Channel) bool { return len(c.Problems) > 0 }) {
		p.row()
	}
	for _, c := range channels {
		for _, problem := range c.Problems {
			p.field(c.Name, problem)
		}
	}
}

func showChannel(p *page, c types.Channel) {
	p.field("Channel", c.Name)
	p.field("Health", c.Health)
	for _, problem := range c.Problems {
		p.field("Problem", problem)
	}
	p.field("Leader", c.Leader)
	p.field("Members", c.Members)
	p.field("Placement", cmp.Or(cellText(c.Placement), "all members"))
	if c.Source != "" {
		p.field("Source", c.Source)
		p.field("Running", c.Running)
		p.field("Connected", c.Connected)
		p.field("Semi-sync", c.SemiSync)
		p.field("Lossless", c.Lossless)
		p.field("Lag", secondsText(c.LagSeconds))
	}
	p.field("Executed GTID set", c.ExecutedGTIDSet)
	p.field("Binlog files", fmt.Sprintf("%d (%s)", c.Files, bytesText(c.HeldBytes)))
	p.field("Readers", c.Readers)
	p.field("Jobs", c.Jobs)
}
