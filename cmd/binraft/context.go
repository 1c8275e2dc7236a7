package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/config"
)

func contextCommand(c *cli) *cobra.Command {
	editing := func(cmd *cobra.Command, edit func(stored *contextFile, name string) error) *cobra.Command {
		return localCommand(c, cmd, func(args []string) ([]listedContext, error) {
			return listContexts(c.editContexts(func(stored *contextFile) error { return edit(stored, args[0]) }))
		}, showContexts)
	}
	cmd := group("context", "Keep the URLs and tokens of several clusters under names",
		editing(command("set NAME", "Create or change a context, from --admin-url, --token or --token-file, --tls-ca and --channel",
			"binraft context set prod --admin-url http://10.0.0.1:9595 --token-file prod.token",
			"binraft context set prod --channel ''"), c.setContext),
		editing(command("use NAME", "Make a context the current one", "binraft context use prod"), useContext),
		localCommand(c, command("list", "List the contexts, without their tokens", "binraft context list"),
			func([]string) ([]listedContext, error) { return listContexts(c.loadContexts()) }, showContexts),
		editing(command("delete NAME", "Forget a context", "binraft context delete prod"), deleteContext),
	)
	cmd.Long = `Keep the URLs and tokens of several clusters under names, in binraft/contexts.json
of the user's configuration directory.

Flags win over the context that --context or BINRAFT_CONTEXT names, that over the
other variables, and those over the current context. A context is left out as a
whole when the admin URL comes from elsewhere. "binraft serve" uses none.`
	return cmd
}

// setContext takes flags only, as the variables may be those of another cluster. An empty flag clears its setting.
func (c *cli) setContext(stored *contextFile, name string) (err error) {
	if err := types.CheckMemberName(name); err != nil {
		return fmt.Errorf("the context's name: %w", err)
	}
	t, given := stored.Contexts[name], c.given
	if c.isGiven("admin-url") {
		if t.AdminURL, err = address.CanonicalURL(given.AdminURL); err != nil {
			return fmt.Errorf("--admin-url: %w", err)
		}
	} else if t.AdminURL == "" {
		return errors.New("a new context needs --admin-url")
	}
	if c.isGiven("token") || c.isGiven("token-file") {
		_, unusable := given.secret()
		t.Token = given.Token
		if t.TokenFile, err = absolute(given.TokenFile); cmp.Or(unusable, err) != nil {
			return cmp.Or(unusable, err)
		}
	}
	if c.isGiven("tls-ca") {
		_, unusable := config.ClientTLS(given.TLSCA)
		if t.TLSCA, err = absolute(given.TLSCA); cmp.Or(unusable, err) != nil {
			return cmp.Or(unusable, err)
		}
	}
	if c.isGiven("channel") {
		if t.Channel, err = c.channelFlag(); err != nil && given.Channel != "" {
			return err
		}
	}
	stored.Contexts[name] = t
	return nil
}

// absolute lets a path serve from any directory. An empty one stays empty.
func absolute(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

func useContext(stored *contextFile, name string) error {
	_, err := stored.find(name)
	stored.Current = name
	return err
}

func deleteContext(stored *contextFile, name string) error {
	_, err := stored.find(name)
	if delete(stored.Contexts, name); stored.Current == name {
		stored.Current = ""
	}
	return err
}

// listedContext has no place for a token.
type listedContext struct {
	Name      string `json:"name"`
	Current   bool   `json:"current"`
	AdminURL  string `json:"admin_url"`
	Channel   string `json:"channel"`
	HasToken  bool   `json:"has_token"`
	TokenFile string `json:"token_file"`
	TLSCA     string `json:"tls_ca"`
}

func listContexts(stored contextFile, err error) ([]listedContext, error) {
	list := []listedContext{}
	for _, name := range slices.Sorted(maps.Keys(stored.Contexts)) {
		t := stored.Contexts[name]
		list = append(list, listedContext{
			Name: name, Current: name == stored.Current, AdminURL: t.AdminURL, Channel: t.Channel,
			HasToken: t.Token != "" || t.TokenFile != "", TokenFile: t.TokenFile, TLSCA: t.TLSCA,
		})
	}
	return list, err
}

func showContexts(p *page, list []listedContext) {
	p.row("NAME", "CURRENT", "ADMIN URL", "CHANNEL", "TOKEN", "TLS CA")
	for _, l := range list {
		p.row(l.Name, l.Current, l.AdminURL, l.Channel, cmp.Or(l.TokenFile, cellText(l.HasToken)), l.TLSCA)
	}
}
