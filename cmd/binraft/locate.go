package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"binraft/api/types"
)

func locateCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locate",
		Short: "Find a transaction's file and position, and the GTID set before it",
		Example: `  binraft binlog locate --time 2026-01-31T08:00:00Z
  binraft binlog locate --gtid 3e11fa47-71ca-11e1-9e33-c80aa9429562:23
  binraft binlog locate --after "$GTID_EXECUTED"`,
		Args: takes(),
	}
	cmd.Flags().String("gtid", "", "the transaction with this `GTID`")
	cmd.Flags().String("time", "", "the first transaction that committed at or after this `TIME`, which needs its zone")
	cmd.Flags().String("after", "", "the first transaction outside this `GTID_SET`")
	cmd.Flags().String("position", "", "the transaction at `FILE:POSITION`")
	cmd.RunE = remote(c, func(in invocation) (types.Location, error) {
		query := givenFlags(cmd, "gtid", "time", "after", "position")
		if len(query) != 1 {
			return types.Location{}, fmt.Errorf("give one of --gtid, --time, --after and --position, for example:\n%s", firstExample(cmd))
		}
		return in.client.Locate(in.ctx, query)
	}, func(p *page, at types.Location) {
		p.field("File", at.File)
		p.field("Position", at.Position)
		if at.GTID == "" {
			p.field("GTID", "none yet: this is the end of the log")
		} else {
			p.field("GTID", at.GTID)
			p.field("Committed", at.Time.Format(time.RFC3339Nano))
		}
		p.field("GTID set before it", at.GTIDSet)
	})
	return cmd
}
