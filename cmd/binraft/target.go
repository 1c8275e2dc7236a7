package main

import (
	"cmp"
	"errors"
	"fmt"

	"binraft/api/types"
	"binraft/internal/config"
)

// target is which cluster and channel a command concerns, and how to be let in. Flags, variables and contexts each give one.
type target struct {
	AdminURL  string `json:"admin_url"`
	Token     string `json:"token,omitempty"`
	TokenFile string `json:"token_file,omitempty"`
	TLSCA     string `json:"tls_ca,omitempty"`
	Channel   string `json:"channel,omitempty"`
}

// over fills what t leaves open from a weaker target. A token and a token file are one setting.
func (t target) over(weaker target) target {
	if t.Token == "" && t.TokenFile == "" {
		t.Token, t.TokenFile = weaker.Token, weaker.TokenFile
	}
	t.AdminURL, t.TLSCA, t.Channel = cmp.Or(t.AdminURL, weaker.AdminURL), cmp.Or(t.TLSCA, weaker.TLSCA), cmp.Or(t.Channel, weaker.Channel)
	return t
}

// target merges the flags, a context that is named, the variables and the current context, the strongest first.
// A context counts only if the admin URL is its own, so that its token never goes to another cluster.
func (c *cli) target() (target, error) {
	if _, err := c.channelFlag(); err != nil {
		return target{}, err
	}
	variable := func(flag string) string { return c.getenv(config.EnvName(flag)) }
	merged := c.given
	if name := cmp.Or(c.context, variable("context")); name != "" || c.isGiven("context") {
		named, err := c.namedContext(name)
		if err != nil {
			return target{}, err
		} else if merged.AdminURL == "" {
			merged = merged.over(named)
		}
	}
	merged = merged.over(target{
		AdminURL: variable("admin-url"), Token: variable("token"), TokenFile: variable("token-file"), TLSCA: variable("tls-ca"), Channel: variable("channel"),
	})
	if merged.AdminURL == "" {
		stored, err := c.loadContexts()
		if err != nil {
			return target{}, err
		}
		merged = merged.over(stored.Contexts[stored.Current])
	}
	if err := types.CheckChannelName(merged.Channel); merged.Channel != "" && err != nil {
		return target{}, fmt.Errorf("the channel in BINRAFT_CHANNEL or the context is %.80q: %w", merged.Channel, err)
	}
	return merged, nil
}

// channelFlag returns --channel alone. An empty one is refused: a script's unset variable must not pick the default channel, or all.
func (c *cli) channelFlag() (string, error) {
	if err := types.CheckChannelName(c.given.Channel); c.isGiven("channel") && err != nil {
		return "", fmt.Errorf("--channel is %.80q: %w", c.given.Channel, err)
	}
	return c.given.Channel, nil
}

// namesCluster tells whether anything gives an admin URL. It is true for a mistake, which the call then reports.
func (c *cli) namesCluster() bool {
	t, err := c.target()
	return err != nil || t.AdminURL != ""
}

// secret returns the token, or "" for none.
func (t target) secret() (string, error) {
	if t.Token != "" && t.TokenFile != "" {
		return "", errors.New("--token and --token-file are both set, by flag or variable: keep one")
	} else if t.TokenFile != "" {
		tokens, err := config.ReadTokens(t.TokenFile)
		if err != nil {
			return "", err
		}
		return tokens[0], nil
	}
	token, err := config.ParseToken(t.Token)
	if err != nil {
		return "", fmt.Errorf("--token: %w", err)
	}
	return token, nil
}
