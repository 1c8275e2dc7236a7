package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
		if flag := switchBefore(cmd, args); flag != "" {
			return fmt.Errorf("--%s takes its value after an equals sign, as in --%[1]s=false", flag)
		}
		return fmt.Errorf("%q takes %s besides its flags, for example:\n%s",
			cmd.CommandPath(), cmp.Or(strings.Join(names, " and "), "no argument"), firstExample(cmd))
	}
}

// switchBefore names an on/off flag of the command line if one of the arguments looks like its value.
func switchBefore(cmd *cobra.Command, args []string) (name string) {
	isValue := func(arg string) bool {
		return slices.Contains([]string{"true", "false", "on", "off", "yes", "no"}, strings.ToLower(arg))
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.Type() == "bool" && f.Name != "json" && slices.ContainsFunc(args, isValue) {
			name = f.Name
		}
	})
	return name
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
