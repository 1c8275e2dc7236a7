package main

import (
	"fmt"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func serverCommand(c *cli) *cobra.Command {
	return group("server", "Control the MySQL port of the member at --admin-url",
		serverStartCommand(c),
		callCommand(c, command("stop", "Close the MySQL port, also across restarts", "binraft server stop"),
			(*apiclient.Client).StopServer, showServer),
		callCommand(c, command("status", "Show this member's progress and replicas", "binraft server status --admin-url http://127.0.0.1:9596"),
			(*apiclient.Client).ServerStatus, showServer),
	)
}

func serverStartCommand(c *cli) *cobra.Command {
	cmd := command("start", "Open the MySQL port, or move it",
		"binraft server start",
		"binraft server start --addr 127.0.0.1:3391 --user replica --password secret")
	var req types.ServerRequest
	cmd.Flags().StringVar(&req.Addr, "addr", "", "listen on this `HOST:PORT`, also after a restart (default: as before)")
	cmd.Flags().StringVar(&req.User, "user", "", "also add this `USER` to the cluster")
	addPasswordFlags(cmd, "password", "that user")
	return remoteCommand(c, cmd, func(in invocation) (types.ServerStatus, error) {
		// BINRAFT_PASSWORD may be set for other commands: alone it asks for no user.
		if req.User != "" || hasPasswordFlag(cmd, "password") {
			password, err := c.password(cmd, "password")
			if err != nil {
				return types.ServerStatus{}, err
			}
			req.Password = valueOrEmpty(password)
		}
		return in.client.StartServer(in.ctx, req)
	}, showServer)
}

func showServer(p *page, s types.ServerStatus) {
	p.field("Address", s.Addr)
	p.field("Status", s.Status)
	p.progress(s.Progress)
	p.field("Replicas", len(s.Slaves))
	showReplicas(p, s.Slaves)
}

func showReplicas(p *page, replicas []types.Slave) {
	if len(replicas) == 0 {
		return
	}
	p.row()
	p.row("SERVER ID", "HOST", "FROM", "USER", "TLS", "POSITION", "UNSENT", "SENT", "SINCE")
	for _, r := range replicas {
		if r.Job != "" {
			r.HostName = "job " + r.Job
		}
		p.row(r.ServerID, r.HostName, r.RemoteAddr, r.User, r.TLS, fmt.Sprintf("%s:%d", r.BinlogFile, r.BinlogPosition),
			bytesText(r.LagBytes), bytesText(r.SentBytes), r.ConnectTime)
	}
}
