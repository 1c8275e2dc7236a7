//go:build compat

package compat

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestAReleasedMemberReadsWhatAnUpgradedOneWrites(t *testing.T) {
	t.Parallel()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{})
	source.Exec(t, "CREATE DATABASE app", "CREATE TABLE app.notes (id INT AUTO_INCREMENT PRIMARY KEY)")
	cluster := startReleased(t)
	cluster.Follow(t, source.Addr)
	addFiles := func() {
		for range 3 {
			source.Exec(t, "FLUSH BINARY LOGS", "INSERT INTO app.notes VALUES ()")
		}
		cluster.WaitFor(t, source.Executed(t))
	}
	upgraded, released, behind := cluster.Members[0], cluster.Members[1], cluster.Members[2]
	requireSameFiles := func(m *testbed.Member) {
		testbed.Eventually(t, m.String()+" to list the same files", func() error {
			want, _ := released.API.BinlogFiles(t.Context())
			if got, err := m.API.BinlogFiles(t.Context()); len(want) == 0 || fmt.Sprint(got) != fmt.Sprint(want) {
				return fmt.Errorf("it has %v (%v), and not %v", got, err, want)
			}
			return nil
		})
	}
	addFiles()
	behind.Stop(t)
	upgraded.Stop(t)
	upgraded.Start(t)
	upgraded.WaitReady(t)
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) ([]types.Member, error) {
		return api.TransferLeader(ctx, upgraded.Name)
	})
	addFiles()
	files := testbed.MustCall(t, cluster, (*apiclient.Client).BinlogFiles)
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.PurgeResult, error) {
		return api.Purge(ctx, types.PurgeRequest{To: files[len(files)-2].Name})
	})
	addFiles()
	requireSameFiles(upgraded)
	testbed.Eventually(t, "the leader's snapshot", func() error {
		_, err := os.Stat(filepath.Join(upgraded.DataDir, "snapshot"))
		return err
	})

	t.Log("it takes the upgraded leader's snapshot")
	behind.LaunchProgram(t, testbed.ReleasedBinary(t))
	requireSameFiles(behind)
	require.Contains(t, behind.Log(t), "took the leader's snapshot")

	t.Log("it opens the upgraded member's directory")
	upgraded.Stop(t)
	require.FileExists(t, filepath.Join(upgraded.DataDir, "checkpoint-2"))
	upgraded.LaunchProgram(t, testbed.ReleasedBinary(t))
	upgraded.WaitReady(t)
	addFiles()
	requireSameFiles(upgraded)

	t.Log("and the upgrade can be made again")
	upgraded.Stop(t)
	upgraded.Start(t)
	addFiles()
	requireSameFiles(upgraded)
}
