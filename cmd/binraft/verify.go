package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/offline"
)

func verifyCommand(c *cli) *cobra.Command {
	cmd := command("verify DIR", "Check the data directory of a stopped member", "binraft verify /var/lib/binraft",
		"binraft verify /var/lib/binraft --channel orders")
	cmd.Long = `Check the data directory of a stopped member: all its channels, or the one that
--channel names. BINRAFT_CHANNEL and contexts do not count here.`
	return localCommand(c, cmd, func(args []string) (offline.VerifyReport, error) {
		only, err := c.channelFlag()
		if err != nil {
			return offline.VerifyReport{}, err
		}
		return offline.Verify(args[0], only)
	}, showVerified)
}

func showVerified(p *page, first offline.VerifyReport) {
	for i, r := range append([]offline.VerifyReport{first}, first.Channels...) {
		channelHeading(p, i, r.Channel, len(first.Channels))
		showVerifiedChannel(p, r)
	}
}

// channelHeading begins the i-th part of a report. A directory with only the default channel needs none.
func channelHeading(p *page, i int, channel string, others int) {
	if i > 0 {
		p.row()
	}
	if others > 0 || channel != types.DefaultChannel {
		p.field("Channel", channel)
	}
}

func showVerifiedChannel(p *page, r offline.VerifyReport) {
	p.field("Member", r.Member)
	p.field("Segments", fmt.Sprintf("%d (%s)", r.Segments, bytesText(r.Bytes)))
	p.field("Entries", fmt.Sprintf("%d to %d, committed to %d", r.FirstIndex, r.LastIndex, r.CommitIndex))
	p.field("Binlog files", r.Files)
	p.field("Events", r.Events)
	p.field("Transactions", r.Transactions)
	p.field("Executed GTID set", r.ExecutedGTIDSet)
	if r.TornTail {
		p.field("Note", "the log ends in an unfinished write, which the next start cuts off")
	}
	p.field("Result", "ok")
}
