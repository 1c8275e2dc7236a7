package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func failoverCommand(c *cli) *cobra.Command {
	cmd := command("failover", "Make one of the replicas the source",
		"binraft failover --mysql-addr db2:3306 --dry-run",
		"binraft failover --mysql-addr db2:3306 --admin-user root --admin-password-file root.txt")
	cmd.Long = `Make one of the replicas the source, and return when it is writable.

With a live source this is a planned switchover. The cluster carries on if this
command is interrupted: follow it with "binraft failover status".`
	cmd.Args = noUnknownCommand
	var req types.FailoverRequest
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&req.MySQLAddr, "mysql-addr", "", "the candidate's `HOST:PORT`")
	flags.StringVar(&req.MySQLUser, "mysql-user", "", "the `USER` to replicate from it as (default: the present one)")
	addPasswordFlags(cmd, "mysql-password", "that user")
	flags.StringVar(&req.AdminUser, "admin-user", "", "the `USER` that reconfigures both servers (default: the same login)")
	addPasswordFlags(cmd, "admin-password", "that user")
	addSourceTLSFlags(cmd)
	flags.BoolVar(&req.DryRun, "dry-run", false, "check both servers, print all that is missing or the plan, and change nothing")
	flags.BoolVar(&req.Force, "force", false, "accept the risks that a dry run without it lists")
	markRequired(cmd, "mysql-addr")

	remoteCommand(c, cmd, func(in invocation) (status types.FailoverStatus, err error) {
		for name, field := range map[string]*string{"mysql-password": &req.MySQLPassword, "admin-password": &req.AdminPassword} {
			password, err := c.password(cmd, name)
			if err != nil {
				return status, err
			}
			*field = valueOrEmpty(password)
		}
		if req.TLS, err = sourceTLS(cmd); err != nil {
			return status, err
		}
		// Not in.ctx: the candidate may have a long backlog to apply.
		status, err = in.client.Failover(cmd.Context(), req)
		if err == nil && status.State == types.FailoverAborted {
			err = errors.New(`the failover was aborted; see "binraft failover status"`)
		}
		return status, err
	}, showFailover)

	cmd.AddCommand(
		callCommand(c, command("status", "Show the running or the latest failover", "binraft failover status"),
			(*apiclient.Client).FailoverStatus, showFailover),
		callCommand(c, command("abort", "Abort the running failover", "binraft failover abort"),
			(*apiclient.Client).AbortFailover, showFailover),
	)
	return cmd
}

func showFailover(p *page, s types.FailoverStatus) {
	p.field("Failover", s.State)
	p.field("Step", s.Step)
	p.field("Old source", s.OldSource)
	p.field("Candidate", s.Candidate)
	p.field("Started", s.StartedAt)
	p.field("Finished", s.FinishedAt)
	for i, step := range s.Plan {
		p.field(fmt.Sprintf("Plan %d", i+1), step)
	}
	p.field("Last error", s.LastError)
	p.warnings(s.Warnings)
}
