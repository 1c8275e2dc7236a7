package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func memberCommand(c *cli) *cobra.Command {
	return group("member", "List and change the cluster's members",
		&cobra.Command{
			Use:     "list",
			Short:   "List the members",
			Example: "  binraft member list",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) ([]types.Member, error) { return in.client.Members(in.ctx) }, showMembers),
		},
		memberAddCommand(c),
		memberUpdateCommand(c),
		memberByName(c, "remove", "Remove a member for good; it then stops", (*apiclient.Client).RemoveMember),
		memberByName(c, "replace", "Let a member that lost its disk start again, empty", (*apiclient.Client).ReplaceMember),
		memberByName(c, "leader", "Hand leadership to a member", (*apiclient.Client).TransferLeader),
	)
}

func memberByName(c *cli, verb, short string, call func(*apiclient.Client, context.Context, string) ([]types.Member, error)) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NAME",
		Short:   short,
		Example: "  binraft member " + verb + " n2",
		Args:    takes("NAME"),
		RunE:    remote(c, func(in invocation) ([]types.Member, error) { return call(in.client, in.ctx, in.args[0]) }, showMembers),
	}
}

func memberAddCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Announce a member before it starts",
		Long: `Announce a member before it starts with --initial-cluster-state existing.

"binraft serve --join URL" does both in one step.`,
		Example: `  binraft member add n4 --peer-url http://10.0.0.4:9696
  binraft member add remote --peer-url http://10.8.0.1:9696 --learner`,
		Args: takes("NAME"),
	}
	var req types.JoinRequest
	cmd.Flags().StringVar(&req.PeerURL, "peer-url", "", "the new member's peer `URL`")
	cmd.Flags().StringVar(&req.AdminURL, "member-admin-url", "", "the new member's admin `URL`")
	cmd.Flags().BoolVar(&req.Learner, "learner", false, "the member never votes")
	cmd.RunE = remote(c, func(in invocation) ([]types.Member, error) {
		if err := requireFlags(cmd, "peer-url"); err != nil {
			return nil, err
		}
		req.Name = in.args[0]
		return in.client.AddMember(in.ctx, req)
	}, showMembers)
	return cmd
}

func memberUpdateCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a member's peer URL",
		Example: "  binraft member update n2 --new-peer-url http://10.0.0.7:9696",
		Args:    takes("NAME"),
	}
	url := cmd.Flags().String("new-peer-url", "", "the `URL` at which the others are to reach it")
	cmd.RunE = remote(c, func(in invocation) ([]types.Member, error) {
		if err := requireFlags(cmd, "new-peer-url"); err != nil {
			return nil, err
		}
		return in.client.UpdateMember(in.ctx, types.UpdateMemberRequest{Name: in.args[0], NewPeerURL: *url})
	}, showMembers)
	return cmd
}

func showMembers(p *page, members []types.Member) {
	p.row("NAME", "ID", "PEER URL", "ADMIN URL", "LEARNER")
	for _, m := range members {
		p.row(m.Name, strconv.FormatUint(m.ID, 16), m.PeerURLs, m.AdminURLs, m.Learner)
	}
}
