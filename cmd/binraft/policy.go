package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/units"
)

func policyCommand(c *cli) *cobra.Command {
	cmd := command("policy", "Show or change whether and how the cluster replaces a dead source",
		"binraft failover policy",
		"binraft failover policy --auto --admin-user operator --admin-password-file operator.txt",
		"binraft failover policy --detect-after 5s --cooldown 1h --rebuild clone",
		"binraft failover policy --auto=false")
	cmd.Long = `Show whether and how the cluster replaces a dead source, and whether it would now.

With flags, change those settings and keep the others.`
	flags := cmd.Flags()
	flags.SortFlags = false
	auto := flags.Bool("auto", false, "replace a dead source without an operator; --auto=false ends that")
	user := flags.String("admin-user", "", "the `USER` with which the cluster changes the instances")
	addPasswordFlags(cmd, "admin-password", "that user")
	flags.String("detect-after", "", "take the source for dead after this `TIME` without an answer, from 500ms to 10m (at first 3s)")
	flags.String("cooldown", "", "the least `TIME` between two automatic failovers, up to 30d (at first 10m)")
	rebuild := flags.String("rebuild", "", "the `METHOD` that refills a diverged instance: never or clone (at first never)")
	flags.String("max-lag", "", "send no new reads to a replica that lags by more than this `TIME`, from 1s to 24h (at first 5s)")
	_ = cmd.RegisterFlagCompletionFunc("rebuild", // it fails only for an unknown flag
		cobra.FixedCompletions([]string{types.RebuildNever, types.RebuildClone}, cobra.ShellCompDirectiveNoFileComp))
	cmd.ValidArgsFunction = cobra.NoFileCompletions

	return remoteCommand(c, cmd, func(in invocation) (types.Policy, error) {
		req := types.PolicyRequest{Auto: given(cmd, "auto", *auto), AdminUser: given(cmd, "admin-user", *user), Rebuild: given(cmd, "rebuild", *rebuild)}
		var failures [4]error
		req.DetectAfter, failures[0] = parsed(cmd, "detect-after", units.ParseDuration)
		req.Cooldown, failures[1] = parsed(cmd, "cooldown", units.ParseDuration)
		req.MaxLag, failures[2] = parsed(cmd, "max-lag", units.ParseDuration)
		// BINRAFT_ADMIN_PASSWORD may be set for other commands: alone it changes nothing.
		if *user != "" || hasPasswordFlag(cmd, "admin-password") {
			req.AdminPassword, failures[3] = c.password(cmd, "admin-password")
		}
		if err := cmp.Or(failures[:]...); err != nil {
			return types.Policy{}, err
		}
		if req == (types.PolicyRequest{}) {
			return in.client.Policy(in.ctx)
		}
		return in.client.SetPolicy(in.ctx, req)
	}, showPolicy)
}

func showPolicy(p *page, policy types.Policy) {
	p.field("Automatic failover", readiness(policy))
	p.field("Admin user", cmp.Or(policy.AdminUser, "none, so the syncer's login is used"))
	p.field("Detect after", policy.DetectAfter)
	p.field("Cooldown", policy.Cooldown)
	p.field("Rebuild", policy.Rebuild)
	p.field("Max lag", policy.MaxLag)
}

func readiness(policy types.Policy) string {
	switch {
	case !policy.Auto:
		return "off"
	case !policy.Ready:
		return "on, but not ready: " + policy.ReadyReason
	}
	return "on, and ready"
}
