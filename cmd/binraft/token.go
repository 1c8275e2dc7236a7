package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func tokenCommand(c *cli) *cobra.Command {
	return group("token", "Manage the named tokens, and follow a rotation of the root token",
		tokenCreateCommand(c),
		callCommand(c, command("list", "List the named tokens, without their secrets", "binraft token list"), listTokens, showTokens),
		remoteCommand(c, command("revoke NAME", "End a named token, on every member", "binraft token revoke ci"),
			func(in invocation) (revoked, error) {
				return revoked{in.args[0]}, in.client.Fleet().RevokeToken(in.ctx, in.args[0])
			}, func(p *page, r revoked) { p.field("Revoked", r.Name) }),
		remoteCommand(c, command("root", "Show each member's place in a rotation of the root token", "binraft token root"),
			func(in invocation) ([]types.RootToken, error) { return in.client.Fleet().RootTokens(in.ctx) }, showRootTokens),
	)
}

type revoked struct {
	Name string `json:"revoked"`
}

func listTokens(client *apiclient.Client, ctx context.Context) ([]types.Token, error) {
	return client.Fleet().Tokens(ctx)
}

func tokenCreateCommand(c *cli) *cobra.Command {
	cmd := command("create NAME", "Create a token with a role, and print its secret once",
		"binraft token create ci --role operator --channel orders --expires 90d",
		"binraft token create grafana --role viewer --json | jq -r .secret > grafana.token")
	cmd.Long = `Create a token with a role, and print its secret once.

If --channel, BINRAFT_CHANNEL or the context names a channel, the token is for that one alone.`
	role := cmd.Flags().String("role", "", "its `ROLE`, from the weakest: "+strings.Join(types.Roles(), ", "))
	expires := cmd.Flags().String("expires", "", "`WHEN` it ends: after a duration such as 90d, or at a time with its zone (default: never)")
	markRequired(cmd, "role")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(types.Roles(), cobra.ShellCompDirectiveNoFileComp))
	return remoteCommand(c, cmd, func(in invocation) (types.Token, error) {
		return in.client.Fleet().CreateToken(in.ctx, types.TokenRequest{Name: in.args[0], Role: *role, Channel: in.channel, Expires: *expires})
	}, func(p *page, t types.Token) {
		p.field("Token", t.Name)
		p.field("Role", t.Role)
		p.field("Channel", cmp.Or(t.Channel, allChannels))
		p.field("Expires", expiry(t))
		p.field("Secret", t.Secret)
		p.field("Note", "the secret is shown only this once, so store it now")
	})
}

// allChannels has brackets, as a channel may be named "all".
const allChannels = "(all)"

func expiry(t types.Token) string {
	if t.Expires == nil {
		return "never"
	} else if t.Expired {
		return cellText(*t.Expires) + " (expired)"
	}
	return cellText(*t.Expires)
}

func showTokens(p *page, tokens []types.Token) {
	p.row("NAME", "ROLE", "CHANNEL", "CREATED", "BY", "EXPIRES")
	for _, t := range tokens {
		p.row(t.Name, t.Role, cmp.Or(t.Channel, allChannels), t.CreatedAt, t.CreatedBy, expiry(t))
	}
}

func showRootTokens(p *page, members []types.RootToken) {
	p.row("MEMBER", "USES", "ACCEPTS", "PROBLEM")
	for _, m := range members {
		p.row(m.Member, m.Uses, m.Accepts, m.Problem)
	}
}
