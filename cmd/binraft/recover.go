package main

import (
	"errors"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/offline"
)

func recoverCommand(c *cli) *cobra.Command {
	cmd := command("recover DIR", "Make a stopped member a cluster of its own, after the quorum is lost for good",
		"binraft recover /var/lib/binraft --dry-run", "binraft recover /var/lib/binraft --yes",
		"binraft recover /var/lib/binraft --channel orders --dry-run")
	cmd.Long = `Make a stopped member a cluster of its own, after the quorum is lost for good.

It drops every other member, and with them whatever only they hold. Run it on
the survivor with the highest last term, and among those on the one with the
highest last index. --dry-run shows both. A longer log with a lower term is that
of a deposed leader, and may lack commits.

With --channel it recovers that channel alone, and the cluster keeps its members.
BINRAFT_CHANNEL and contexts do not count here.`
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would be dropped, and change nothing")
	yes := cmd.Flags().Bool("yes", false, "confirm that the other members are to be dropped for good")
	return localCommand(c, cmd, func(args []string) (offline.RecoverReport, error) {
		if !*yes && !*dryRun {
			return offline.RecoverReport{}, errors.New("recover drops every other member for good: preview it with --dry-run, then confirm with --yes")
		}
		only, err := c.channelFlag()
		if err != nil {
			return offline.RecoverReport{}, err
		}
		return offline.Recover(args[0], only, *dryRun)
	}, showRecovered)
}

func showRecovered(p *page, first offline.RecoverReport) {
	dropped, next := "Dropped:", "start this member, then add others with --join and empty data directories"
	if first.DryRun {
		dropped, next = "Would drop:", "recover the survivor with the highest last term, and among those the highest last index"
	} else if first.Channel != types.DefaultChannel {
		next = "start the member that has this copy, then place the channel with `binraft channel move`"
	}
	for i, r := range append([]offline.RecoverReport{first}, first.Channels...) {
		channelHeading(p, i, r.Channel, len(first.Channels))
		p.field("Member", r.Member)
		p.field("Last term", r.LastTerm)
		p.field("Last index", r.LastIndex)
		p.field("Executed GTID set", r.ExecutedGTIDSet)
		p.row(dropped, r.DroppedMembers)
	}
	if len(first.Channels) > 0 {
		p.row()
	}
	p.field("Next", next)
}
