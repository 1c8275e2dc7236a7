// Command binraft runs a member of a Raft-replicated MySQL binlog server, and
// operates a cluster of them.
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	root := newRoot(os.Getenv)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "binraft:", errorText(err))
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
