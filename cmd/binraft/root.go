package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"binraft/internal/admin"
	"binraft/internal/config"
)

// callTimeout outlasts a member's own limit on a change, so that its answer,
// which says more, comes first.
const callTimeout = 90 * time.Second

// cli holds the global flags.
type cli struct {
	getenv   func(string) string
	adminURL string
	token    string
	tlsCA    string
	json     bool
}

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
	flags.StringVar(&c.adminURL, "admin-url", "", "the `URL` of any member (or BINRAFT_ADMIN_URL; default "+config.DefaultAdminURL+")")
	flags.StringVar(&c.token, "token", "", "the cluster's `SECRET` (or BINRAFT_TOKEN)")
	flags.StringVar(&c.tlsCA, "tls-ca", "", "trust the authority in this PEM `FILE` for an https URL (or BINRAFT_TLS_CA)")
	flags.BoolVar(&c.json, "json", false, "print JSON, for scripts")

	root.AddCommand(statusCommand(c), sourceCommand(c), serverCommand(c), memberCommand(c),
		userCommand(c), failoverCommand(c), binlogCommand(c), holdCommand(c), subscriptionCommand(c), versionCommand(c),
		tailCommand(c),
		jobCommand(c), serveCommand(c), verifyCommand(c), recoverCommand(c))
	root.AddCommand(completionCommand())
	completeNames(c, root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  binraft help source start"
	return root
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

func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %q: did you mean \"%s %s\"?", args[0], cmd.CommandPath(), admin.Nearest(args[0], names))
}

// takes wants exactly the named arguments. It never shows a stray one, which
// may be part of a password.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == len(names) {
			return nil
		}
		return fmt.Errorf("%q takes %s besides its flags, for example:\n%s",
			cmd.CommandPath(), cmp.Or(strings.Join(names, " and "), "no argument"), firstExample(cmd))
	}
}

// requireFlags refuses a command line that lacks one of the named flags.
func requireFlags(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if !cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is required, for example:\n%s", name, firstExample(cmd))
		}
	}
	return nil
}

func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	// pflag's own message would show all of "-pSECRET".
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		return fmt.Errorf("unknown flag -%.1s: flags start with two dashes; see \"%s --help\"", letters, cmd.CommandPath())
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	name := unknown.GetSpecifiedName()
	return fmt.Errorf("unknown flag --%s for %q: did you mean --%s?", name, cmd.CommandPath(), admin.Nearest(name, names))
}

func (c *cli) client() (*admin.Client, error) {
	url, err := admin.CanonicalURL(cmp.Or(c.adminURL, c.getenv(config.EnvName("admin-url")), config.DefaultAdminURL))
	if err != nil {
		return nil, fmt.Errorf("--admin-url: %w", err)
	}
	token, err := config.ParseToken(cmp.Or(c.token, c.getenv(config.EnvName("token"))))
	if err != nil {
		return nil, fmt.Errorf("--token: %w", err)
	}
	tlsConfig, err := config.ClientTLS(cmp.Or(c.tlsCA, c.getenv(config.EnvName("tls-ca"))))
	if err != nil {
		return nil, err
	}
	return admin.NewClient(url, token, tlsConfig), nil
}

// invocation is one run of a command that calls a member.
type invocation struct {
	ctx    context.Context // ends after callTimeout
	cmd    *cobra.Command
	args   []string
	client *admin.Client
}

// remote returns a RunE that makes a call and prints its result.
func remote[T any](c *cli, call func(invocation) (T, error), show func(*page, T)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := c.client()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
		defer cancel()
		result, err := call(invocation{ctx: ctx, cmd: cmd, args: args, client: client})
		if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
			return fmt.Errorf("%w; start that member, or name another with --admin-url", err)
		}
		if err != nil {
			return err
		}
		return output(c, cmd, result, show)
	}
}
