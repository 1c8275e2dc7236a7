package main

import (
	"strconv"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func memberCommand(c *cli) *cobra.Command {
	return group("member", "List and change the cluster's members",
		callCommand(c, command("list", "List the members", "binraft member list"), (*apiclient.Client).Members, showMembers),
		memberAddCommand(c),
		memberUpdateCommand(c),
		nameCommand(c, command("remove NAME", "Remove a member for good; it then stops", "binraft member remove n2"),
			(*apiclient.Client).RemoveMember, showMembers),
		nameCommand(c, command("replace NAME", "Let a member that lost its disk start again, empty", "binraft member replace n2"),
			(*apiclient.Client).ReplaceMember, showMembers),
		nameCommand(c, command("leader NAME", "Hand leadership to a member", "binraft member leader n2"),
			(*apiclient.Client).TransferLeader, showMembers),
	)
}

func memberAddCommand(c *cli) *cobra.Command {
	cmd := command("add NAME", "Announce a member before it starts",
		"binraft member add n4 --peer-url http://10.0.0.4:9696",
		"binraft member add remote --peer-url http://10.8.0.1:9696 --learner")
	cmd.Long = `Announce a member before it starts with --initial-cluster-state existing.

"binraft serve --join URL" does both in one step.`
	var req types.JoinRequest
	cmd.Flags().StringVar(&req.PeerURL, "peer-url", "", "the new member's peer `URL`")
	cmd.Flags().StringVar(&req.AdminURL, "member-admin-url", "", "the new member's admin `URL`")
	cmd.Flags().BoolVar(&req.Learner, "learner", false, "the member never votes")
	markRequired(cmd, "peer-url")
	return remoteCommand(c, cmd, func(in invocation) ([]types.Member, error) {
		req.Name = in.args[0]
		return in.client.AddMember(in.ctx, req)
	}, showMembers)
}

func memberUpdateCommand(c *cli) *cobra.Command {
	cmd := command("update NAME", "Change a member's peer URL", "binraft member update n2 --new-peer-url http://10.0.0.7:9696")
	url := cmd.Flags().String("new-peer-url", "", "the `URL` at which the others are to reach it")
	markRequired(cmd, "new-peer-url")
	return remoteCommand(c, cmd, func(in invocation) ([]types.Member, error) {
		return in.client.UpdateMember(in.ctx, types.UpdateMemberRequest{Name: in.args[0], NewPeerURL: *url})
	}, showMembers)
}

func showMembers(p *page, members []types.Member) {
	p.row("NAME", "ID", "PEER URL", "ADMIN URL", "LEARNER")
	for _, m := range members {
		p.row(m.Name, strconv.FormatUint(m.ID, 16), m.PeerURLs, m.AdminURLs, m.Learner)
	}
}
