package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"binraft/internal/suggest"
)

func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %q: did you mean \"%s %s\"?", args[0], cmd.CommandPath(), suggest.Nearest(args[0], names))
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

// markRequired has a command refuse a command line that lacks the named flag.
func markRequired(cmd *cobra.Command, name string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed(name) {
			return nil
		}
		return fmt.Errorf("--%s is required, for example:\n%s", name, firstExample(cmd))
	}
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
	return fmt.Errorf("unknown flag --%s for %q: did you mean --%s?", name, cmd.CommandPath(), suggest.Nearest(name, names))
}
