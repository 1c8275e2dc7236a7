package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binraft/internal/offline"
)

func verifyCommand(c *cli) *cobra.Command {
	cmd := command("verify DIR", "Check the data directory of a stopped member", "binraft verify /var/lib/binraft")
	return localCommand(c, cmd, func(args []string) (offline.VerifyReport, error) { return offline.Verify(args[0], "") }, showVerified)
}

func showVerified(p *page, r offline.VerifyReport) {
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
