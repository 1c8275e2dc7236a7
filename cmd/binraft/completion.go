package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// completionTimeout is how long a key press may wait for a member.
const completionTimeout = 2 * time.Second

func completionCommand() *cobra.Command {
	cmd := command("completion SHELL", "Print the completion script for bash, zsh or fish",
		"binraft completion bash > /etc/bash_completion.d/binraft",
		`binraft completion zsh > "${fpath[1]}/_binraft"`,
		"binraft completion fish > ~/.config/fish/completions/binraft.fish")
	cmd.Long = `Print the completion script for bash, zsh or fish.

It completes commands and flags, and asks the member at --admin-url for the
names of members, channels, tokens, instances, users, jobs, subscriptions and
holds. It also completes the names of contexts.`
	cmd.ValidArgs = []string{"bash", "zsh", "fish"}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch out := cmd.OutOrStdout(); args[0] {
		case "bash":
			return cmd.Root().GenBashCompletionV2(out, true)
		case "zsh":
			return cmd.Root().GenZshCompletion(out)
		case "fish":
			return cmd.Root().GenFishCompletion(out, true)
		}
		return fmt.Errorf("unknown shell %q: want bash, zsh or fish", args[0])
	}
	return cmd
}

// completeNames lets each command of the form "GROUP VERB NAME" offer the names that its group has.
func completeNames(c *cli, root *cobra.Command) {
	byGroup := map[string]cobra.CompletionFunc{
		"member":       offerNames(c, (*apiclient.Client).Members, func(m types.Member) string { return m.Name }),
		"instance":     offerInstances(c),
		"user":         offerNames(c, (*apiclient.Client).Users, func(u types.User) string { return u.Name }),
		"job":          offerNames(c, (*apiclient.Client).Jobs, func(j types.Job) string { return j.Name }),
		"subscription": offerNames(c, (*apiclient.Client).Subscriptions, func(s types.Subscription) string { return s.Name }),
		"hold":         offerNames(c, (*apiclient.Client).Holds, func(h types.Hold) string { return h.Name }),
		"channel":      offerNames(c, listChannels, func(c types.Channel) string { return c.Name }),
		"token":        offerNames(c, listTokens, func(t types.Token) string { return t.Name }),
		"context":      offerContexts(c),
	}
	for _, flag := range []string{"channel", "context"} {
		_ = root.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return byGroup[flag](cmd, nil, typed) // a flag may follow the arguments
		})
	}
	for _, parent := range root.Commands() {
		for _, cmd := range parent.Commands() {
			switch _, arguments, _ := strings.Cut(cmd.Use, " "); {
			case arguments == "" || arguments == "ID" || cmd.Name() == "add" || cmd.Name() == "create":
				cmd.ValidArgsFunction = cobra.NoFileCompletions
			case strings.HasPrefix(arguments, "FILE|NAME"):
				cmd.ValidArgsFunction = orFiles(byGroup[parent.Name()])
			case strings.HasPrefix(strings.TrimPrefix(arguments, "["), "NAME"):
				cmd.ValidArgsFunction = byGroup[parent.Name()]
			}
		}
	}
}

// orFiles lets the shell complete a file as the first argument, where no name fits what has been typed.
func orFiles(names cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		offered, directive := names(cmd, args, typed)
		if len(args) == 0 {
			directive = cobra.ShellCompDirectiveDefault
		}
		return offered, directive
	}
}

func offerInstances(c *cli) cobra.CompletionFunc {
	return offerNames(c, (*apiclient.Client).Instances, func(i types.Instance) string { return i.Name })
}

// offerNames offers nothing when no member answers: a shell has no place for the error.
func offerNames[T any](c *cli, list func(*apiclient.Client, context.Context) ([]T, error), nameOf func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		client, err := c.client()
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		items, _ := list(client, ctx)
		var names []string
		for _, item := range items {
			names = append(names, nameOf(item))
		}
		return fitting(names, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func offerContexts(c *cli) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		stored, err := c.loadContexts()
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return fitting(slices.Sorted(maps.Keys(stored.Contexts)), typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func fitting(names []string, typed string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || strings.ContainsFunc(name, specialToShell)
	})
}

// specialToShell keeps a user's or a hold's name from being expanded by the completion script.
func specialToShell(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-:@/+", r)
}
