package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/config"
	mysqlclient "binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/trust"
)

// callTimeout is longer than a member's own limit on a change, so that the
// member's error, which says more, comes first.
const callTimeout = 90 * time.Second

// client returns one whose calls on a source concern the chosen channel.
func (c *cli) client() (*apiclient.Client, error) {
	client, _, err := c.channelClient()
	return client, err
}

// channelClient also returns the chosen channel, or "" for none.
func (c *cli) channelClient() (*apiclient.Client, string, error) {
	t, err := c.target()
	if err != nil {
		return nil, "", err
	}
	client, err := c.clientOf(t)
	return client, t.Channel, err
}

func (c *cli) clientOf(t target) (*apiclient.Client, error) {
	url, err := address.CanonicalURL(cmp.Or(t.AdminURL, config.DefaultAdminURL))
	if err != nil {
		return nil, fmt.Errorf("--admin-url: %w", err)
	}
	token, err := t.secret()
	if err != nil {
		return nil, err
	}
	// The member would refuse the call, but only after a password in it had crossed the network.
	if addr, plain := strings.CutPrefix(url, "http://"); plain && token == "" && !address.IsLoopback(addr) {
		return nil, fmt.Errorf("the token is missing: %s is beyond loopback, so pass --token or --token-file, or set BINRAFT_TOKEN", url)
	}
	tlsConfig, err := config.ClientTLS(t.TLSCA)
	if err != nil {
		return nil, err
	}
	fallback, err := c.allowsPlainHTTP()
	if err != nil {
		return nil, err
	}
	dialer := &trust.Dialer{Authority: trust.NewAuthority(token), TLS: tlsConfig, MayFallBack: func(string) bool { return fallback }}
	return apiclient.New(url, token, dialer).In(t.Channel), nil
}

func (c *cli) givenToken() (string, error) {
	t, err := c.target()
	if err != nil {
		return "", err
	}
	return t.secret()
}

func (c *cli) allowsPlainHTTP() (bool, error) {
	name := config.EnvName("plain-http-fallback")
	allowed, err := config.ParseBool(cmp.Or(c.getenv(name), "false"))
	if err != nil {
		return false, fmt.Errorf("%s: %w", name, err)
	}
	return allowed || c.plainHTTPFallback, nil
}

// memberTLS returns how to secure a connection to a MySQL port that the client's cluster has named.
// A member that is not upgraded has no certificate from the token, and may be called only with an https URL or the fallback.
func (c *cli) memberTLS(ctx context.Context, client *apiclient.Client) (mysqlclient.TLS, error) {
	token, err1 := c.givenToken()
	fallback, err2 := c.allowsPlainHTTP()
	if err := cmp.Or(err1, err2); err != nil || token == "" || fallback || strings.HasPrefix(client.URL(), "https://") {
		return mysqlclient.TLS{Mode: sslmode.Required}, err
	}
	authority, err := c.authorityPEM(ctx, token)
	return mysqlclient.TLS{Mode: sslmode.VerifyIdentity, CA: authority, ServerName: trust.MemberName}, err
}

// isRefusal tells whether a member has answered that the call is wrong, so that repeating it is of no use.
func isRefusal(err error) bool {
	code := types.StatusOf(err)
	return code != 0 && code < http.StatusInternalServerError
}

// invocation is one run of a command that calls a member.
type invocation struct {
	ctx     context.Context // ends after callTimeout
	args    []string
	client  *apiclient.Client
	channel string // the chosen one, or ""
}

// remoteCommand has cmd call a member, and print the result.
func remoteCommand[T any](c *cli, cmd *cobra.Command, call func(invocation) (T, error), show func(*page, T)) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, channel, err := c.channelClient()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
		defer cancel()
		result, err := call(invocation{ctx: ctx, args: args, client: client, channel: channel})
		if err != nil {
			return explainCallError(err)
		}
		return output(c, cmd, result, show)
	}
	return cmd
}

// explainCallError adds the fix to an error of reaching a member.
func explainCallError(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("%w; start that member, or name another with --admin-url", err)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%w; name the authority's certificate with --tls-ca, or pass --token if the member has no --tls-cert", err)
	}
	return err
}

// callCommand is remoteCommand for a method of the client that takes no argument.
func callCommand[T any](c *cli, cmd *cobra.Command, call func(*apiclient.Client, context.Context) (T, error), show func(*page, T)) *cobra.Command {
	return remoteCommand(c, cmd, func(in invocation) (T, error) { return call(in.client, in.ctx) }, show)
}

// nameCommand is remoteCommand for a method of the client that takes the command's NAME.
func nameCommand[T any](c *cli, cmd *cobra.Command, call func(*apiclient.Client, context.Context, string) (T, error), show func(*page, T)) *cobra.Command {
	return remoteCommand(c, cmd, func(in invocation) (T, error) { return call(in.client, in.ctx, in.args[0]) }, show)
}

// after returns a call that makes a change, and then reads the state to show.
func after[T any](change func(invocation) error, read func(invocation) (T, error)) func(invocation) (T, error) {
	return func(in invocation) (result T, err error) {
		if err := change(in); err != nil {
			return result, err
		}
		return read(in)
	}
}

type deleted struct {
	Name string `json:"deleted"`
}

// deleteCommand is nameCommand for a method that deletes, and returns nothing.
func deleteCommand(c *cli, cmd *cobra.Command, call func(*apiclient.Client, context.Context, string) error) *cobra.Command {
	return remoteCommand(c, cmd, func(in invocation) (deleted, error) {
		return deleted{in.args[0]}, call(in.client, in.ctx, in.args[0])
	}, func(p *page, d deleted) { p.field("Deleted", d.Name) })
}
