package autofailover

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestTheDatabaseHealsItself(t *testing.T) {
	t.Parallel()
	f := start(t, testbed.ReplicaSetOptions{Linked: true})
	step(t, "the ports and the health routes lead to the right instances", f.testRoutes)
	step(t, "a stopped receiver is restarted", f.testStoppedReceiver)
	step(t, "broken appliers are reported, and reads fall back to the source", f.testBrokenAppliers)
	step(t, "a killed source is replaced, and comes back as a replica", f.testKilledSource)
	step(t, "a source that restarts within the cooldown is opened again", f.testRestartedSource)
	step(t, "a frozen source acknowledges nothing when it thaws, and is rebuilt", f.testFrozenSource)
	step(t, "binraft failover switches over to the best instance", f.testSwitchover)
	step(t, "no reply has a password", func(t *testing.T) { requireNoPassword(t, f.ReplicaSet) })
}

func (f *fixture) testRoutes(t *testing.T) {
	source, _ := f.settle(t)
	f.requireOnlyWritable(t, source)
	f.waitForHealth(t, "writable", source)
	f.waitForHealth(t, "readable?prefer=replicas", f.Except(source)...)
	for _, m := range f.Members {
		waitForPort(t, m.WriteAddr, source)
		waitForPort(t, m.ReadAddr, f.Except(source)...)
	}

	login := testbed.AppLogin()
	login.TLS = true
	conn := testbed.Connect(t, f.Follower(t).WriteAddr, login)
	require.NotEmpty(t, testbed.Query(t, conn, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0]["Value"])
	testbed.Query(t, conn, "INSERT INTO app.notes VALUES ('over TLS')")
}

func (f *fixture) testStoppedReceiver(t *testing.T) {
	source, mark := f.settle(t)
	replica := f.Except(source)[0]
	replica.Exec(t, "STOP REPLICA IO_THREAD")
	replica.WaitFor(t, source.Commit(t, "INSERT INTO app.notes VALUES ('while it was stopped')"))
	require.Equal(t, replica.Name, f.WaitForEvent(t, mark, types.EventReceiverStarted).Instance)
}

func (f *fixture) testBrokenAppliers(t *testing.T) {
	source, _ := f.settle(t)
	replicas, readPort := f.Except(source), f.Follower(t).ReadAddr
	// The row that a replica has by itself is in the way of the source's. The cluster fences a replica that it finds open, so this may take another try.
	tamper := func(replica *testbed.Instance, statement string) {
		testbed.Eventually(t, "a write on "+replica.Name, func() error {
			return replica.TryExec("SET sql_log_bin = 0", "SET GLOBAL super_read_only = OFF", statement, "SET GLOBAL super_read_only = ON")
		})
	}
	for i, left := range [][]*testbed.Instance{replicas[1:], {source}} {
		tamper(replicas[i], fmt.Sprintf("REPLACE INTO app.notes VALUES ('twice %d')", i))
		source.Exec(t, fmt.Sprintf("INSERT INTO app.notes VALUES ('twice %d')", i))
		waitForProblem(t, f.ReplicaSet, replicas[i], types.InstanceBroken, "Duplicate entry")
		waitForPort(t, readPort, left...)
		f.waitForHealth(t, "readable?prefer=replicas", left...)
	}
	policy := f.WaitForPolicy(t, "not to be ready", func(policy types.Policy) bool { return !policy.Ready })
	require.Contains(t, policy.ReadyReason, "its applier has stopped")

	for i, replica := range replicas {
		tamper(replica, fmt.Sprintf("DELETE FROM app.notes WHERE body = 'twice %d'", i))
		cli(t, f.ReplicaSet, "instance", "rejoin", replica.Name)
	}
	waitForPort(t, readPort, replicas...)
}

func (f *fixture) testKilledSource(t *testing.T) {
	// It may die with a commit that it has logged and not yet sent, and then needs a clone.
	f.SetPolicy(t, types.PolicyRequest{Rebuild: new(types.RebuildClone)})
	old, mark := f.settle(t)
	writers := f.StartWriters(t, 4, writePause)
	writers.WaitForMore(t, 20)

	old.Kill()
	source := f.WaitForNewSource(t, old)
	writers.WaitForCommitOn(t, source.MySQL)
	writers.RequireOn(t, source.MySQL)
	f.waitForHealth(t, "writable", source)
	require.GreaterOrEqual(t, len(f.WaitForEvent(t, mark, types.EventSourceDead).Evidence), 2, "the votes of a quorum")
	for _, kind := range []string{types.EventFailoverStarted, types.EventFailoverDone} {
		event := f.WaitForEvent(t, mark, kind)
		require.True(t, event.Automatic)
		require.Equal(t, []string{old.ClusterAddr, source.ClusterAddr}, []string{event.OldSource, event.NewSource})
		f.waitForHook(t, event)
	}

	old.Start(t)
	require.Equal(t, "1", old.Value(t, "SELECT @@super_read_only"), "single writer: the old source has started open")
	writers.Stop(t)
	f.RequireEqual(t)
	f.WaitUntilLossless(t)
	writers.RequireOn(t, old.MySQL)
}

func (f *fixture) testRestartedSource(t *testing.T) {
	source, mark := f.Source(t), f.LastEventID(t)
	writers := f.StartWriters(t, 2, writePause)
	writers.WaitForMore(t, 5)

	source.Kill()
	require.Contains(t, f.WaitForEvent(t, mark, types.EventFailoverRefused).Message, "cooldown")
	source.Start(t)
	writers.WaitForCommitOn(t, source.MySQL)
	require.Equal(t, source.Name, f.WaitForEvent(t, mark, types.EventSourceOpened).Instance)
	f.WaitUntilLossless(t)
	f.requireNoFailover(t, mark)
	writers.Stop(t)
	writers.RequireOn(t, source.MySQL)
}

func (f *fixture) testFrozenSource(t *testing.T) {
	f.SetPolicy(t, types.PolicyRequest{Cooldown: duration(0), Rebuild: new(types.RebuildNever)})
	old, _ := f.settle(t)
	const clients = 4
	outcomes := make(chan error, clients)
	var commits []func()
	for i := range clients {
		conn := old.Connect(t)
		commits = append(commits, func() {
			_, err := conn.Execute(fmt.Sprintf("INSERT INTO app.notes VALUES ('unacknowledged %d')", i))
			outcomes <- err
		})
	}
	// One commit waits for its ACK when the server freezes. The others reach it as it thaws.
	old.Link.Blackhole(testbed.ToClient)
	go commits[0]()
	testbed.Eventually(t, "a commit to wait", func() error {
		if waiting := old.SemiSyncStatus(t, "wait_sessions"); waiting != "1" {
			return fmt.Errorf("%s sessions wait", waiting)
		}
		return nil
	})
	old.Freeze(t)
	for _, commit := range commits[1:] {
		go commit()
	}
	source := f.WaitForNewSource(t, old)
	testbed.Query(t, testbed.Connect(t, f.Follower(t).WriteAddr, testbed.AppLogin()), "INSERT INTO app.notes VALUES ('after the freeze')")

	old.Thaw(t)
	old.Link.Heal()
	for range clients {
		require.Error(t, testbed.Receive(t, "a commit to end", outcomes), "durable: a commit that the new source lacks returned")
	}
	diverged := f.WaitForInstance(t, old.Name, "to have its errant transactions saved", func(i types.Instance) bool {
		return i.State == types.InstanceDiverged && len(i.ErrantFiles) > 0 && i.ErrantFiles[len(i.ErrantFiles)-1].GTIDSet == i.ErrantGTIDSet
	})
	require.Equal(t, old.Executed(t).Subtract(source.Executed(t)).String(), diverged.ErrantGTIDSet)
	f.requireOnlyWritable(t, source)

	saved := f.readErrantFile(t, old)
	extra := old.Query(t, "SELECT body FROM app.notes WHERE body LIKE 'unacknowledged%'")
	require.Contains(t, extra, testbed.Row{"body": "unacknowledged 0"})
	require.Equal(t, len(extra), strings.Count(saved, "### INSERT INTO"), saved)
	for _, row := range extra {
		require.Contains(t, saved, row["body"])
	}

	cli(t, f.ReplicaSet, "instance", "rejoin", old.Name, "--clone")
	f.RequireEqual(t)
	require.Equal(t, saved, f.readErrantFile(t, old), "the file outlasts the clone")
}

// readErrantFile fetches an instance's latest errant file, and returns what mysqlbinlog makes of it.
func (f *fixture) readErrantFile(t *testing.T, instance *testbed.Instance) string {
	t.Helper()
	var content strings.Builder
	require.NoError(t, f.Follower(t).API.ErrantFile(t.Context(), instance.Name, "", &content))
	path := filepath.Join(t.TempDir(), "errant")
	require.NoError(t, os.WriteFile(path, []byte(content.String()), 0o600))
	return testbed.MustRun(t, exec.Command(testbed.Tool(t, instance.Options.Version, "mysqlbinlog"),
		"--no-defaults", "--verify-binlog-checksum", "--verbose", "--base64-output=decode-rows", path))
}

func (f *fixture) testSwitchover(t *testing.T) {
	old, mark := f.settle(t)
	best := f.Except(old)[1]
	f.SetInstance(t, f.Except(old)[0].Name, types.InstanceRequest{Priority: new(0)})
	writers := f.StartWriters(t, 4, writePause)
	writers.WaitForMore(t, 20)

	printed := cli(t, f.ReplicaSet, "failover")
	require.Regexp(t, `(?s)approach.*fence.*catch_up.*semi_sync.*repoint.*open`, printed)
	require.Equal(t, best.Name, f.Source(t).Name)
	writers.WaitForCommitOn(t, best.MySQL)
	writers.Stop(t)
	writers.RequireOn(t, best.MySQL)
	done := f.WaitForEvent(t, mark, types.EventFailoverDone)
	require.False(t, done.Automatic)
	f.waitForHook(t, done)
	f.RequireEqual(t)
	f.requireOnlyWritable(t, best)
	require.Contains(t, cli(t, f.ReplicaSet, "events"), done.Message)
}
