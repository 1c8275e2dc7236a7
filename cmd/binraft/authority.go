package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"binraft/internal/trust"
)

type printedAuthority struct {
	PEM string `json:"pem"`
}

func authorityCommand(c *cli) *cobra.Command {
	cmd := command("authority", "Print the certificate with which curl and browsers verify the members",
		`binraft authority --token "$TOKEN" > binraft-ca.pem`)
	cmd.Long = `Print the certificate of the authority that members derive from their token, as
PEM. It is the same for the same token, and the read token's serves as well. No
member is called, except with a named token, from which it cannot be derived.`
	return localCommand(c, cmd, func([]string) (a printedAuthority, err error) {
		token, err := c.givenToken()
		if err != nil {
			return a, err
		} else if token == "" {
			return a, errors.New("the authority comes from the cluster's token: pass --token, or set BINRAFT_TOKEN")
		}
		a.PEM, err = c.authorityPEM(cmd.Context(), token)
		return a, err
	}, func(p *page, a printedAuthority) {
		for line := range strings.Lines(a.PEM) {
			p.row(strings.TrimSpace(line))
		}
	})
}

// authorityPEM returns the certificate that the members' own come from. A named token's holder must ask for it.
func (c *cli) authorityPEM(ctx context.Context, token string) (string, error) {
	if _, named := trust.ParseNamed(token); !named {
		return trust.NewAuthority(token).PEM()
	}
	client, err := c.client()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	authority, err := client.Fleet().Authority(ctx)
	return authority.PEM, explainCallError(err)
}
