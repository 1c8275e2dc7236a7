package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestNothingIsPurgedToAFolderThatOnlyTheLeaderSees(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	// Each member runs in a folder of its own, so one path leads to three places, as on three machines.
	cluster := testbed.NewCluster(testbed.ClusterOptions{Flags: []string{"--archive", "file:///proc/self/cwd/archive"}})
	var peers, homes []string
	for range 3 {
		m := cluster.NewMember(t)
		peers, homes = append(peers, m.Name+"="+m.PeerURL), append(homes, t.TempDir())
	}
	for i, m := range cluster.Members {
		program := filepath.Join(homes[i], "binraft")
		require.NoError(t, os.WriteFile(program, fmt.Appendf(nil, "#!/bin/sh\ncd '%s' && exec '%s' \"$@\"\n", homes[i], testbed.Binary(t)), 0o700))
		m.Flags = append(m.Flags, "--initial-cluster", strings.Join(peers, ","))
		m.LaunchProgram(t, program)
	}
	cluster.Start(t)
	cluster.Follow(t, source.Addr)
	source.Exec(t, "FLUSH BINARY LOGS")
	requireFlowing(t, source, cluster)
	awaitArchive := func(what string, ok func(types.Archive) bool) {
		testbed.Eventually(t, what, func() error {
			if archive := testbed.MustCall(t, cluster, (*apiclient.Client).Retention).Archive; archive == nil || !ok(*archive) {
				return fmt.Errorf("the archive is %+v", archive)
			}
			return nil
		})
	}

	awaitArchive("the refusal", func(a types.Archive) bool { return strings.Contains(a.LastError, "mount the same one") })
	files := testbed.MustCall(t, cluster, (*apiclient.Client).BinlogFiles)
	require.Empty(t, runJSON[types.PurgeResult](t, cluster.Leader(t), "binlog", "purge", "--force", "--to", files[len(files)-1].Name).Files)

	shared := t.TempDir()
	for _, home := range homes {
		testbed.Eventually(t, "the shared folder to take the place of the own", func() error {
			_ = os.RemoveAll(filepath.Join(home, "archive")) // the leader may make it again
			return os.Symlink(shared, filepath.Join(home, "archive"))
		})
	}
	awaitArchive("the upload", func(a types.Archive) bool { return a.PendingFiles == 0 && a.LastFile != "" })
	require.FileExists(t, filepath.Join(shared, files[0].Name))
}
