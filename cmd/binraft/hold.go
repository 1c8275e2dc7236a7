package main

import (
	"github.com/spf13/cobra"

	"binraft/api/types"
)

func holdCommand(c *cli) *cobra.Command {
	list := func(in invocation) ([]types.Hold, error) { return in.client.Holds(in.ctx) }
	setCmd := command("set NAME GTID_SET", "Keep all that comes after a position, as for a replica that is being restored",
		"binraft hold set db3-restore 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-4200")
	account := setCmd.Flags().String("account", "", "give the hold to the account of this `NAME`, which alone may then move it over the MySQL port")
	set := func(in invocation) error { return in.client.GiveHold(in.ctx, in.args[0], in.args[1], *account) }
	remove := func(in invocation) error { return in.client.DeleteHold(in.ctx, in.args[0]) }
	return group("hold", "Show and change the positions for which retention keeps history",
		remoteCommand(c, command("list", "List the holds, and how much history each keeps", "binraft hold list"), list, showHolds),
		remoteCommand(c, setCmd, after(set, list), showHolds),
		remoteCommand(c, command("delete NAME", "Remove a hold, such as that of an abandoned job", "binraft hold delete orders"),
			after(remove, list), showHolds),
	)
}

func showHolds(p *page, holds []types.Hold) {
	p.row("NAME", "MOVED", "FROM FILE", "KEEPS", "GTID SET", "MISSING", "ACCOUNT", "JOB'S CHECKPOINT")
	for _, h := range holds {
		p.row(h.Name, h.MovedAt, h.File, bytesText(h.Bytes), h.GTIDSet, h.Missing, h.Account, h.Checkpoint)
	}
}
