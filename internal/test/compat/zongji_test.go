//go:build compat

package compat

import (
	"encoding/json"
	"io"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const zongjiVersion = "0.9.0"

func TestZongji(t *testing.T) {
	t.Parallel()
	packages := testbed.Cached(t, "zongji-"+zongjiVersion, func(dir string) {
		testbed.MustRun(t, exec.Command("npm", "install", "--prefix", dir, "--save-exact", "--no-package-lock",
			"--ignore-scripts", "--no-audit", "--no-fund", "@vlasky/zongji@"+zongjiVersion))
	})
	top, member := startForCDC(t)
	host, port := testbed.SplitAddr(t, member.MySQLAddr)

	for _, by := range []string{"position", "GTID"} {
		t.Run("by "+by, func(t *testing.T) {
			requireChangesArrive(t, top, func(from start) <-chan change {
				options := map[string]any{"filename": from.at.file, "position": from.at.offset}
				if by == "GTID" {
					options = map[string]any{"gtidSet": from.has.String()}
				}
				settings, err := json.Marshal(map[string]any{"packages": packages, "options": options,
					"login": map[string]string{"host": host, "port": port, "user": cdcLogin().User, "password": cdcLogin().Password}})
				require.NoError(t, err)
				return printedChanges(t, exec.Command("node", "testdata/zongji.mjs", string(settings)))
			})
		})
	}
}

// printedChanges starts a program that prints changes as JSON.
func printedChanges(t *testing.T, command *exec.Cmd) <-chan change {
	t.Helper()
	printed, stdout := io.Pipe()
	command.Stdout, command.Stderr = stdout, t.Output()
	testbed.StartProcess(t, command)
	t.Cleanup(func() { printed.Close() })
	changes := make(chan change, 16)
	go func() {
		defer close(changes)
		for decoder := json.NewDecoder(printed); ; {
			var next change
			if decoder.Decode(&next) != nil {
				return
			}
			changes <- next
		}
	}()
	return changes
}
