package main

import (
	"cmp"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func userCommand(c *cli) *cobra.Command {
	return group("user", "Manage the accounts that replicas log in with",
		callCommand(c, command("list", "List the accounts of all channels, or of the chosen one", "binraft user list"), (*apiclient.Client).Users, showUsers),
		userSetCommand(c),
		deleteCommand(c, command("delete NAME", "Delete an account, and close its connections", "binraft user delete replica"),
			(*apiclient.Client).DeleteUser),
	)
}

func userSetCommand(c *cli) *cobra.Command {
	cmd := command("set NAME", "Create or change an account, on every member",
		"binraft user set replica --password secret",
		"binraft user set legacy --password-file pw.txt --auth-plugin mysql_native_password",
		"binraft user set cdc --channel orders --password secret --hosts 10.0.0.0/8,192.168.1.7 --require-tls")
	addPasswordFlags(cmd, "password", "the account")
	plugin := cmd.Flags().String("auth-plugin", "", "the login `METHOD`: "+types.AuthCachingSHA2+" or "+types.AuthNative)
	passthrough := cmd.Flags().Bool("passthrough", false, "send this user's reads to the source, as CDC tools need; --passthrough=false ends that")
	hosts := cmd.Flags().StringSlice("hosts", []string{}, "the `ADDRESSES` and networks that it may log in from; --hosts '' allows all again")
	requireTLS := cmd.Flags().Bool("require-tls", false, "refuse its logins without TLS; --require-tls=false ends that")
	return remoteCommand(c, cmd, func(in invocation) (types.User, error) {
		password, err := c.password(cmd, "password")
		if err != nil {
			return types.User{}, err
		}
		return in.client.SetUser(in.ctx, in.args[0], types.UserRequest{
			Password:    password,
			AuthPlugin:  given(cmd, "auth-plugin", *plugin),
			Passthrough: given(cmd, "passthrough", *passthrough),
			Hosts:       given(cmd, "hosts", *hosts),
			RequireTLS:  given(cmd, "require-tls", *requireTLS),
		})
	}, func(p *page, user types.User) { showUsers(p, []types.User{user}) })
}

func showUsers(p *page, users []types.User) {
	p.row("NAME", "AUTH PLUGIN", "PASSTHROUGH", "CHANNEL", "HOSTS", "NEEDS TLS")
	for _, u := range users {
		p.row(u.Name, u.AuthPlugin, u.Passthrough, cmp.Or(u.Channel, types.DefaultChannel), cmp.Or(cellText(u.Hosts), "any"), u.RequireTLS)
	}
}
