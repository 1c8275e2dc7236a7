package main

import (
	"github.com/spf13/cobra"

	"binraft/api/types"
)

func holdCommand(c *cli) *cobra.Command {
	holds := func(in invocation) ([]types.Hold, error) { return in.client.Holds(in.ctx) }
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the holds, and how much history each keeps",
		Example: "  binraft hold list",
		Args:    takes(),
		RunE:    remote(c, holds, showHolds),
	}
	set := &cobra.Command{
		Use:     "set NAME GTID_SET",
		Short:   "Keep all that comes after a position, as for a replica that is being restored",
		Example: "  binraft hold set db3-restore 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-4200",
		Args:    takes("NAME", "GTID_SET"),
		RunE:    remote(c, after(func(in invocation) error { return in.client.SetHold(in.ctx, in.args[0], in.args[1]) }, holds), showHolds),
	}
	remove := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Remove a hold, such as that of an abandoned job",
		Example: "  binraft hold delete orders",
		Args:    takes("NAME"),
		RunE:    remote(c, after(func(in invocation) error { return in.client.DeleteHold(in.ctx, in.args[0]) }, holds), showHolds),
	}
	return group("hold", "Show and change the positions for which retention keeps history", list, set, remove)
}

func showHolds(p *page, holds []types.Hold) {
	p.row("NAME", "MOVED", "FROM FILE", "KEEPS", "GTID SET", "MISSING", "JOB'S CHECKPOINT")
	for _, h := range holds {
		p.row(h.Name, h.MovedAt, h.File, bytesText(h.Bytes), h.GTIDSet, h.Missing, h.Checkpoint)
	}
}
