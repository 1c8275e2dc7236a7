package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"binraft/internal/trust"
)

type printedAuthority struct {
	PEM string `json:"pem"`
}

func authorityCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "authority",
		Short: "Print the certificate with which curl and browsers verify the members",
		Long: `Print the certificate of the authority that members derive from their token, as
PEM. It is the same for the same token, and the read token's serves as well. No
member is called.`,
		Example: `  binraft authority --token "$TOKEN" > binraft-ca.pem`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, err := c.givenToken()
			if err != nil {
				return err
			} else if token == "" {
				return errors.New("the authority comes from the cluster's token: pass --token, or set BINRAFT_TOKEN")
			}
			text, err := trust.NewAuthority(token).PEM()
			if err != nil {
				return err
			}
			return output(c, cmd, printedAuthority{text}, func(p *page, a printedAuthority) {
				for line := range strings.Lines(a.PEM) {
					p.row(strings.TrimSpace(line))
				}
			})
		},
	}
}
