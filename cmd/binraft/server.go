package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binraft/api/types"
)

func serverCommand(c *cli) *cobra.Command {
	return group("server", "Control the MySQL port of the member at --admin-url",
		serverStartCommand(c),
		&cobra.Command{
			Use:     "stop",
			Short:   "Close the MySQL port, also across restarts",
			Example: "  binraft server stop",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) (types.ServerStatus, error) { return in.client.StopServer(in.ctx) }, showServer),
		},
		&cobra.Command{
			Use:     "status",
			Short:   "Show this member's progress and replicas",
			Example: "  binraft server status --admin-url http://127.0.0.1:9596",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) (types.ServerStatus, error) { return in.client.ServerStatus(in.ctx) }, showServer),
		},
	)
}

func serverStartCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Open the MySQL port, or move it",
		Example: `  binraft server start
  binraft server start --addr 127.0.0.1:3391 --user replica --password secret`,
		Args: takes(),
	}
	var req types.ServerRequest
	cmd.Flags().StringVar(&req.Addr, "addr", "", "listen on this `HOST:PORT`, also after a restart (default: as before)")
	cmd.Flags().StringVar(&req.User, "user", "", "also add this `USER` to the cluster")
	addPasswordFlags(cmd, "password", "that user")
	cmd.RunE = remote(c, func(in invocation) (types.ServerStatus, error) {
		// BINRAFT_PASSWORD may be set for other commands: alone it asks for no user.
		if req.User != "" || cmd.Flags().Changed("password") || cmd.Flags().Changed("password-file") {
			password, err := c.password(cmd, "password")
			if err != nil {
				return types.ServerStatus{}, err
			}
			req.Password = valueOrEmpty(password)
		}
		return in.client.StartServer(in.ctx, req)
	}, showServer)
	return cmd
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
