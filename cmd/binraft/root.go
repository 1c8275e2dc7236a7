package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"binraft/internal/config"
)

// cli holds the global flags.
type cli struct {
	getenv  func(string) string
	flags   *pflag.FlagSet
	given   target // by flags alone
	context string
	json    bool

	plainHTTPFallback bool
}

// isGiven tells whether a global flag is on the command line, even if empty.
func (c *cli) isGiven(flag string) bool { return c.flags != nil && c.flags.Changed(flag) }

func newRoot(getenv func(string) string) *cobra.Command {
	c := &cli{getenv: getenv}
	root := group("binraft", "A Raft-replicated MySQL binlog server")
	root.Example = `  binraft serve
  binraft source start --mysql-addr db1:3306 --mysql-user repl --mysql-password secret
  binraft user set replica --password secret
  binraft status`
	root.Version = buildVersion().Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)

	// Examples read best after the flags that they use.
	const examples = "{{if .HasExample}}\n\nExamples:\n{{.Example}}{{end}}"
	root.SetUsageTemplate(strings.TrimSuffix(strings.Replace(root.UsageTemplate(), examples, "", 1), "\n") + examples + "\n")

	flags := root.PersistentFlags()
	c.flags = flags
	flags.StringVar(&c.given.AdminURL, "admin-url", "", "the `URL` of any member (or BINRAFT_ADMIN_URL; default "+config.DefaultAdminURL+")")
	flags.StringVar(&c.given.Token, "token", "", "the `SECRET` of the cluster or of a named token (or BINRAFT_TOKEN)")
	flags.StringVar(&c.given.TokenFile, "token-file", "", "read that secret from the first line of this `FILE` (or BINRAFT_TOKEN_FILE)")
	flags.StringVar(&c.given.Channel, "channel", "", "the `NAME` of the channel, in a cluster with several sources (or BINRAFT_CHANNEL)")
	flags.StringVar(&c.context, "context", "", "take the URL, token and channel from the context of this `NAME` (or BINRAFT_CONTEXT)")
	flags.StringVar(&c.given.TLSCA, "tls-ca", "", "trust the authority in this PEM `FILE` for an https URL (or BINRAFT_TLS_CA)")
	flags.BoolVar(&c.plainHTTPFallback, "plain-http-fallback", false, "send the token in clear to a member without TLS (or BINRAFT_PLAIN_HTTP_FALLBACK)")
	flags.BoolVar(&c.json, "json", false, "print JSON, for scripts")

	root.AddCommand(statusCommand(c), sourceCommand(c), serverCommand(c), memberCommand(c),
		userCommand(c), instanceCommand(c), failoverCommand(c), eventsCommand(c), routerCommand(c),
		binlogCommand(c), holdCommand(c), subscriptionCommand(c), versionCommand(c),
		tailCommand(c), authorityCommand(c), channelCommand(c), tokenCommand(c), sessionCommand(c), auditCommand(c), contextCommand(c),
		jobCommand(c), serveCommand(c), verifyCommand(c), recoverCommand(c))
	root.AddCommand(completionCommand())
	completeNames(c, root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  binraft help source start"
	return root
}

// command returns a command that takes exactly the arguments that use names, as in "set NAME GTID_SET".
func command(use, short string, examples ...string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Example: "  " + strings.Join(examples, "\n  "), Args: takes(strings.Fields(use)[1:]...)}
}

// localCommand has cmd print what run returns for its arguments.
func localCommand[T any](c *cli, cmd *cobra.Command, run func(args []string) (T, error), show func(*page, T)) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := run(args)
		if err != nil {
			return err
		}
		return output(c, cmd, result, show)
	}
	return cmd
}

// group returns a command that only holds others, and shows their examples.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  noUnknownCommand,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var examples []string
	for _, sub := range commands {
		examples = append(examples, firstExample(sub))
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.AddCommand(commands...)
	return cmd
}

func firstExample(cmd *cobra.Command) string {
	line, _, _ := strings.Cut(cmd.Example, "\n")
	return line
}
