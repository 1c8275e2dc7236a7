// Command binraft runs a member of a Raft-replicated MySQL binlog server, and
// operates a cluster of them.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func main() {
	root := newRoot(os.Getenv)
	if cmd, err := root.ExecuteC(); err != nil {
		fmt.Fprintln(os.Stderr, "binraft:", errorText(err)+channelReminder(cmd, err))
		if exit, is := errors.AsType[exitError](err); is {
			os.Exit(exit.code)
		}
		os.Exit(1)
	}
}

// exitError is an error that ends the process with a code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// channelReminder keeps a command that an error suggests from being pasted as it is, which would aim it at the default channel.
func channelReminder(cmd *cobra.Command, err error) string {
	if flag := cmd.Flag("channel"); flag != nil && flag.Changed && strings.Contains(err.Error(), "`binraft ") && !strings.Contains(err.Error(), "--channel") {
		return " (again with --channel)"
	}
	return ""
}
