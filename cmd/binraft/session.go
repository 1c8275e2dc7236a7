package main

import (
	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func sessionCommand(c *cli) *cobra.Command {
	return group("session", "List and end the connections to a channel's log",
		callCommand(c, command("list", "List the connections", "binraft session list"), (*apiclient.Client).Sessions, showSessions),
		nameCommand(c, command("end ID", "Close a connection; its account may log in again", "binraft session end 17"),
			(*apiclient.Client).EndSession, func(p *page, s types.Session) {
				p.row("Ended:")
				showSessions(p, []types.Session{s})
			}),
	)
}

func showSessions(p *page, sessions []types.Session) {
	p.row("ID", "MEMBER", "VIA", "USER", "FROM", "TLS", "DUMPING", "CONNECTED")
	for _, s := range sessions {
		p.row(s.ID, s.Member, s.Via, s.User, s.RemoteAddr, s.TLS, s.Dumping, s.ConnectTime)
	}
}
