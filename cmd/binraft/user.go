package main

import (
	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func userCommand(c *cli) *cobra.Command {
	return group("user", "Manage the accounts that replicas log in with",
		&cobra.Command{
			Use:     "list",
			Short:   "List the accounts",
			Example: "  binraft user list",
			Args:    takes(),
			RunE:    remote(c, func(in invocation) ([]types.User, error) { return in.client.Users(in.ctx) }, showUsers),
		},
		userSetCommand(c),
		&cobra.Command{
			Use:     "delete NAME",
			Short:   "Delete an account, and close its connections",
			Example: "  binraft user delete replica",
			Args:    takes("NAME"),
			RunE:    deleteByName(c, (*apiclient.Client).DeleteUser),
		},
	)
}

func userSetCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create or change an account, on every member",
		Example: `  binraft user set replica --password secret
  binraft user set legacy --password-file pw.txt --auth-plugin mysql_native_password`,
		Args: takes("NAME"),
	}
	addPasswordFlags(cmd, "password", "the account")
	plugin := cmd.Flags().String("auth-plugin", "", "the login `METHOD`: "+types.AuthCachingSHA2+" or "+types.AuthNative)
	passthrough := cmd.Flags().Bool("passthrough", false, "send this user's reads to the source, as CDC tools need; --passthrough=false ends that")
	cmd.RunE = remote(c, func(in invocation) (types.User, error) {
		password, err := c.password(cmd, "password")
		if err != nil {
			return types.User{}, err
		}
		return in.client.SetUser(in.ctx, in.args[0], types.UserRequest{
			Password:    password,
			AuthPlugin:  given(cmd, "auth-plugin", *plugin),
			Passthrough: given(cmd, "passthrough", *passthrough),
		})
	}, func(p *page, user types.User) { showUsers(p, []types.User{user}) })
	return cmd
}

func showUsers(p *page, users []types.User) {
	p.row("NAME", "AUTH PLUGIN", "PASSTHROUGH")
	for _, u := range users {
		p.row(u.Name, u.AuthPlugin, u.Passthrough)
	}
}
