//go:build compat

package compat

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

// killSource kills the source once the cluster is ready for that, and requires
// that the writers go on at another instance, which has all their rows.
func killSource(t *testing.T, set *testbed.ReplicaSet, writers *testbed.Writers, lastAct func(*testing.T, *testbed.Instance)) (old, source *testbed.Instance) {
	t.Helper()
	set.WaitForState(t, types.InstanceOK, set.Instances...)
	set.WaitUntilReady(t)
	old = set.Source(t)
	writers.WaitForMore(t, 20)
	if lastAct != nil {
		lastAct(t, old)
	}
	old.Kill()
	source = set.WaitForNewSource(t, old)
	writers.WaitForCommitOn(t, source.MySQL)
	writers.RequireOn(t, source.MySQL)
	return old, source
}

// logUnsentCommit cuts the source off, and returns once it has a commit in its binlog that the cluster lacks.
func logUnsentCommit(t *testing.T, source *testbed.Instance) {
	t.Helper()
	source.Link.Blackhole(testbed.ToClient)
	go func() { _ = source.TryExec("CREATE TABLE app.unsent (n INT)") }() // it ends with the server
	testbed.Eventually(t, "the commit to be logged", func() error {
		files, err := filepath.Glob(filepath.Join(source.DataDir, "binlog.0*"))
		require.NoError(t, err)
		binlog, err := os.ReadFile(files[len(files)-1])
		if err == nil && !bytes.Contains(binlog, []byte("app.unsent")) {
			err = errors.New("it is not in the binlog")
		}
		return err
	})
}

func TestThreeAutomaticFailoversInARow(t *testing.T) {
	t.Parallel()
	for _, version := range []string{testbed.MySQL80, testbed.MySQL84, testbed.MySQL96} {
		t.Run(version, func(t *testing.T) {
			set := testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{
				MySQL:  testbed.MySQLOptions{Version: version, Supervised: true},
				Linked: true,
				Policy: types.PolicyRequest{Cooldown: new(units.Duration(time.Second)), Rebuild: new(types.RebuildClone)},
			})
			writers := set.StartWriters(t, 4, 10*time.Millisecond)
			// The second source dies with a commit that it could not send, so that each version has to clone.
			for _, lastAct := range []func(*testing.T, *testbed.Instance){nil, logUnsentCommit, nil} {
				old, _ := killSource(t, set, writers, lastAct)
				old.Link.Drop()
				old.Link.Heal()
				old.Start(t)
			}
			set.WaitForEvent(t, 0, types.EventCloneDone)
			writers.Stop(t)
			set.RequireEqual(t)
			writers.RequireOn(t, set.Source(t).MySQL)
		})
	}
}

func TestAutomaticFailoverPassesOverANewerVersion(t *testing.T) {
	t.Parallel()
	set := testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{Versions: []string{testbed.MySQL80, testbed.MySQL84, testbed.MySQL80}})
	newer, equal := set.Instances[1], set.Instances[2]
	set.SetInstance(t, newer.Name, types.InstanceRequest{Priority: new(types.MaxPriority)})
	writers := set.StartWriters(t, 4, 10*time.Millisecond)
	_, source := killSource(t, set, writers, nil)
	require.Equal(t, equal.Name, source.Name)
	writers.Stop(t)
	testbed.RequireEqual(t, equal.MySQL, newer.MySQL)
}

func TestAutomaticFailoverOn57(t *testing.T) {
	t.Parallel()
	set := testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{
		MySQL: testbed.MySQLOptions{Version: testbed.MySQL57}, Linked: true, Policy: types.PolicyRequest{Cooldown: new(units.Duration(time.Second))},
	})
	writers := set.StartWriters(t, 4, 10*time.Millisecond)
	_, err := set.Leader(t).API.SetPolicy(t.Context(), types.PolicyRequest{Rebuild: new(types.RebuildClone)})
	require.ErrorContains(t, err, "cannot clone")

	t.Log("it cannot persist, so the option file has to close it; a source that restarts so is opened again")
	first := set.Instances[0]
	set.SetInstance(t, first.Name, types.InstanceRequest{Maintenance: new(true)})
	first.Kill()
	first.Options.Flags = []string{"--super-read-only"}
	first.Start(t)
	set.SetInstance(t, first.Name, types.InstanceRequest{Maintenance: new(false)})
	writers.WaitForCommitOn(t, first.MySQL)
	set.WaitUntilLossless(t)

	t.Log("a dead source is replaced, and is a replica again if it holds nothing extra")
	writers.Stop(t)
	set.WaitUntilReady(t)
	first.Kill()
	set.WaitForNewSource(t, first)
	first.Start(t)
	set.RequireEqual(t)
	writers.RequireOn(t, set.Source(t).MySQL)

	t.Log("without that option an old source starts open, until it is fenced; if it has diverged, it stays so")
	writers = set.StartWriters(t, 4, 10*time.Millisecond)
	second, _ := killSource(t, set, writers, logUnsentCommit)
	second.Start(t)
	require.Equal(t, "0", second.Value(t, "SELECT @@read_only"))
	second.Link.Drop()
	second.Link.Heal()
	set.WaitForInstance(t, second.Name, "to have its errant transactions saved", func(i types.Instance) bool {
		return i.State == types.InstanceDiverged && len(i.ErrantFiles) > 0
	})
	require.Equal(t, "1", second.Value(t, "SELECT @@super_read_only"))
	_, err = set.Leader(t).API.RejoinInstance(t.Context(), second.Name, types.RejoinRequest{Clone: true})
	require.ErrorContains(t, err, "cannot clone")
}
