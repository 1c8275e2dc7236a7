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
		"binraft failover --dry-run",
		"binraft failover --instance db2",
		"binraft failover --mysql-addr db2:3306 --admin-user root --admin-password-file root.txt")
	cmd.Long = `Make one of the replicas the source, and return when it is writable.

The candidate is the best instance, unless --instance or --mysql-addr names one.
With a live source this is a planned switchover. Each step is printed on standard
error. The cluster carries on if this command is interrupted: follow it with
"binraft failover status".`
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.SuggestionsMinimumDistance = 2; len(args) == 0 || len(cmd.SuggestionsFor(args[0])) > 0 {
			return noUnknownCommand(cmd, args)
		}
		// The nearest command may be abort, which is the opposite of what a candidate's name asks for.
		return fmt.Errorf("unknown command %q: failover has abort, policy and status; a candidate is named with --instance or --mysql-addr", args[0])
	}
	var req types.FailoverRequest
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&req.Instance, "instance", "", "the candidate's `NAME` (default: the best instance)")
	flags.StringVar(&req.MySQLAddr, "mysql-addr", "", "the candidate's `HOST:PORT`, which need not be an instance's")
	flags.StringVar(&req.MySQLUser, "mysql-user", "", "the `USER` to replicate from it as (default: the present one)")
	addPasswordFlags(cmd, "mysql-password", "that user")
	flags.StringVar(&req.AdminUser, "admin-user", "", "the `USER` that reconfigures both servers (default: the policy's, or else the same login)")
	addPasswordFlags(cmd, "admin-password", "that user")
	addSourceTLSFlags(cmd)
	flags.BoolVar(&req.DryRun, "dry-run", false, "check both servers, print all that is missing or the plan, and change nothing")
	flags.BoolVar(&req.Force, "force", false, "accept the risks that a dry run without it lists")
	cmd.PreRunE = func(*cobra.Command, []string) error { return checkCandidateFlags(cmd) }
	_ = cmd.RegisterFlagCompletionFunc("instance", offerInstances(c)) // it fails only for an unknown flag

	remoteCommand(c, cmd, func(in invocation) (status types.FailoverStatus, err error) {
		for name, field := range map[string]*string{"mysql-password": &req.MySQLPassword, "admin-password": &req.AdminPassword} {
			password, err := c.password(cmd, name)
			if err != nil {
				return status, err
			}
			*field = valueOrEmpty(password)
		}
		// The variable may be set for "failover policy", whose login the cluster then has.
		if req.AdminUser == "" && !hasPasswordFlag(cmd, "admin-password") {
			req.AdminPassword = ""
		}
		if req.TLS, err = sourceTLS(cmd); err != nil {
			return status, err
		}
		if !req.DryRun {
			defer reportSteps(cmd.Context(), in.client, cmd.ErrOrStderr())()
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
		policyCommand(c),
	)
	return cmd
}

// checkCandidateFlags refuses an empty value, as from a script's unset variable, which would promote whichever instance is best.
func checkCandidateFlags(cmd *cobra.Command) error {
	named := givenFlags(cmd, "instance", "mysql-addr")
	if len(named) > 1 {
		return errors.New("give --instance or --mysql-addr, not both")
	}
	for name := range named {
		if named.Get(name) == "" {
			return fmt.Errorf("--%s is empty: name the candidate, or leave the flag out for the best instance", name)
		}
	}
	return nil
}

func showFailover(p *page, s types.FailoverStatus) {
	p.field("Failover", s.State)
	if s.Automatic {
		p.field("Automatic", true)
	}
	p.field("Step", s.Step)
	if s.Progress != nil {
		p.field("Progress", describeCatchUp(*s.Progress))
	}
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
