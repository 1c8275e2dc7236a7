package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
)

const movePollInterval = 500 * time.Millisecond

func channelMoveCommand(c *cli) *cobra.Command {
	cmd := channelNamed(command("move NAME", "Move a channel to other members, while it runs",
		"binraft channel move orders --members n2,n3,n4 --wait", "binraft channel move orders --all"))
	members := cmd.Flags().StringSlice("members", []string{}, "the `NAMES` of the members that are to hold it")
	all := cmd.Flags().Bool("all", false, "have every member hold it, also those that join later")
	wait := cmd.Flags().Bool("wait", false, "return only once it has moved, however long that takes")
	return remoteCommand(c, cmd, func(in invocation) (types.Channel, error) {
		if *all == cmd.Flags().Changed("members") {
			return types.Channel{}, errors.New("give one of --members and --all")
		} else if !*all && len(*members) == 0 {
			return types.Channel{}, errNoMembers
		}
		channel, err := in.client.Fleet().SetChannel(in.ctx, in.args[0], types.ChannelRequest{Members: members, OnlyIf: types.IfExists})
		if err != nil || !*wait {
			return channel, err
		}
		return awaitMove(cmd.Context(), in.client, in.args[0], *members, jobLogger(c, cmd.ErrOrStderr()).Infof)
	}, showChannel)
}

// awaitMove outlasts a member that does not answer, as the move does. It reports each change in what it waits for.
func awaitMove(ctx context.Context, client *apiclient.Client, name string, placement []string, report func(string, ...any)) (types.Channel, error) {
	for reported := ""; ; {
		channel, awaited, err := lookAtMove(ctx, client, name, placement)
		if isRefusal(err) || err == nil && awaited == "" {
			return channel, err
		} else if err != nil {
			awaited = err.Error()
		}
		if awaited != reported {
			report("waiting for the move: %s", printable(awaited))
			reported = awaited
		}
		if clock.Sleep(ctx, movePollInterval) != nil {
			return channel, errors.New("the wait was interrupted, and the move goes on")
		}
	}
}

// lookAtMove says what the move still waits for, or "" if it has ended.
func lookAtMove(ctx context.Context, client *apiclient.Client, name string, placement []string) (channel types.Channel, awaited string, err error) {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	if channel, err = client.Fleet().Channel(ctx, name); err != nil {
		return channel, "", err
	} else if !sameNames(channel.Placement, placement) {
		return channel, fmt.Sprintf("this member has the placement %q, so it lags or someone has moved the channel again", channel.Placement), nil
	}
	if len(placement) == 0 {
		members, err := client.Members(ctx)
		if err != nil {
			return channel, "", err
		}
		for _, member := range members {
			placement = append(placement, member.Name)
		}
	}
	if sameNames(channel.Members, placement) && channel.Health != types.ChannelMoving {
		return channel, "", nil
	}
	return channel, strings.Join(append([]string{"it is on " + cellText(channel.Members)}, channel.Problems...), "; "), nil
}

func sameNames(a, b []string) bool {
	return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
}
