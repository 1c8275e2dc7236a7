// Command binraft runs a member of a Raft-replicated MySQL binlog server, and
// operates a cluster of them.
package main

import (
	"fmt"
	"os"
)

func main() {
	root := newRoot(os.Getenv)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "binraft:", err)
		os.Exit(1)
	}
}
