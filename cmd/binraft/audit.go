package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"binraft/api/types"
)

func auditCommand(c *cli) *cobra.Command {
	cmd := command("audit", "Show who has changed, read or been refused what, the newest first",
		"binraft audit --since 24h", "binraft audit --channel orders --kind change --who ci --limit 20")
	flags := cmd.Flags()
	flags.String("kind", "", "only records of this `KIND`: "+strings.Join(types.AuditKinds(), ", "))
	flags.String("who", "", "only those of the token or account with this `NAME`")
	flags.String("since", "", "only those from this `TIME` on: a time with its zone, or an age such as 24h")
	flags.String("before", "", "only those before this `TIME`, in the same forms")
	limit := flags.Int("limit", 100, "the `NUMBER` of records to show at most")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(types.AuditKinds(), cobra.ShellCompDirectiveNoFileComp))
	return remoteCommand(c, cmd, func(in invocation) (types.Audit, error) {
		if *limit < 1 {
			return types.Audit{}, fmt.Errorf("--limit is %d: want 1 or more", *limit)
		}
		query := givenFlags(cmd, "kind", "who", "limit")
		for _, name := range []string{"since", "before"} {
			if moment, err := parsed(cmd, name, parseMoment); err != nil {
				return types.Audit{}, err
			} else if moment != nil {
				query.Set(name, moment.UTC().Format(time.RFC3339Nano))
			}
		}
		if in.channel != "" {
			query.Set("channel", in.channel)
		}
		return in.client.Fleet().Audit(in.ctx, query)
	}, showAudit)
}

func showAudit(p *page, audit types.Audit) {
	p.row("TIME", "MEMBER", "KIND", "CHANNEL", "WHO", "FROM", "STATUS", "WHAT")
	for _, r := range audit.Records {
		status := ""
		if r.Status != 0 {
			status = strconv.Itoa(r.Status)
		}
		if r.Via != "" {
			r.From += " via " + r.Via
		}
		if r.Count > 1 {
			r.What += fmt.Sprintf(" (%d times)", r.Count)
		}
		p.row(r.Time, r.Member, r.Kind, r.Channel, r.Who, r.From, status, r.What)
	}
	if len(audit.Missing) > 0 {
		p.row()
	}
	for _, missing := range audit.Missing {
		p.field("Missing", missing)
	}
}
