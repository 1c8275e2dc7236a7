//go:build chaos

package autofailover

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// longerThanDetection is past the default detect_after.
const longerThanDetection = 4 * time.Second

// watchForNoFailover requires that none has begun since the mark, and that none does for a while.
func (f *fixture) watchForNoFailover(t *testing.T, mark uint64, while time.Duration) {
	t.Helper()
	until := time.Now().Add(while)
	testbed.Eventually(t, "the watch to end", func() error {
		if f.requireNoFailover(t, mark); time.Now().Before(until) {
			return errors.New("it goes on")
		}
		return nil
	})
}

// TestRepeatFullProcessorLoad is not parallel, as it would starve the others.
func TestRepeatFullProcessorLoad(t *testing.T) {
	f := start(t, testbed.ReplicaSetOptions{})
	source, mark := f.settle(t)
	writers := f.StartWriters(t, 4, 0)
	t.Run("a minute of it brings no failover", func(t *testing.T) {
		for range 4 * runtime.NumCPU() {
			testbed.StartProcess(t, exec.Command("sh", "-c", "while :; do :; done"))
		}
		f.watchForNoFailover(t, mark, time.Minute)
		writers.WaitForCommitOn(t, source.MySQL)
	})
	writers.Stop(t)
	f.RequireEqual(t)
	writers.RequireOn(t, source.MySQL)
}

func TestRepeatFaultsDuringAFailover(t *testing.T) {
	t.Parallel()
	f := start(t, testbed.ReplicaSetOptions{Policy: selfHealing()})
	step(t, "the source and the leader die together", f.testSourceAndLeaderKilled)
	step(t, "the candidate dies while it catches up", f.testCandidateLostWhileCatchingUp)
	step(t, "the candidate dies just before it would open", f.testCandidateLostBeforeOpening)
	step(t, "the hook fails", func(t *testing.T) { f.testBadHook(t, "echo no such zone >&2; exit 3", "no such zone") })
	step(t, "the hook hangs", func(t *testing.T) { f.testBadHook(t, "sleep 600", "5s") })
	step(t, "scheduled events move to the new source", f.testScheduledEvents)
}

// failOver kills the source under writers and calls meanwhile. It requires that another
// instance takes over with every acknowledged row, and starts all that has died again.
func (f *fixture) failOver(t *testing.T, before, meanwhile func(old *testbed.Instance)) (source *testbed.Instance) {
	t.Helper()
	old, _ := f.settle(t)
	writers := f.StartWriters(t, 4, writePause)
	writers.WaitForMore(t, 20)
	if before != nil {
		before(old)
		writers.WaitForMore(t, 20)
	}
	old.Kill()
	if meanwhile != nil {
		meanwhile(old)
	}
	source = f.WaitForNewSource(t, old)
	writers.WaitForCommitOn(t, source.MySQL)
	writers.Stop(t)
	writers.RequireOn(t, source.MySQL)
	return source
}

// revive starts whatever has been killed, and requires that all ends equal, with one source.
func (f *fixture) revive(t *testing.T) {
	t.Helper()
	f.Start(t)
	for _, instance := range f.Instances {
		if !instance.Running() {
			instance.Start(t)
		}
	}
	f.RequireEqual(t)
	f.requireOnlyWritable(t, f.Source(t))
}

// candidate waits for a failover to begin, and returns the instance that it has chosen.
func (f *fixture) candidate(t *testing.T, mark uint64) *testbed.Instance {
	t.Helper()
	name := f.WaitForEvent(t, mark, types.EventFailoverStarted).Instance
	return f.Instances[slices.IndexFunc(f.Instances, func(i *testbed.Instance) bool { return i.Name == name })]
}

func (f *fixture) testSourceAndLeaderKilled(t *testing.T) {
	leader := f.Leader(t)
	f.failOver(t, nil, func(*testbed.Instance) { leader.Kill() })
	f.revive(t)
}

func (f *fixture) testCandidateLostWhileCatchingUp(t *testing.T) {
	mark, locks := f.LastEventID(t), map[*testbed.Instance]*client.Conn{}
	source := f.failOver(t, func(old *testbed.Instance) {
		for _, replica := range f.Except(old) {
			locks[replica] = replica.Connect(t)
			testbed.Query(t, locks[replica], "LOCK TABLES writers.written READ")
		}
	}, func(old *testbed.Instance) {
		first := f.candidate(t, mark)
		first.Kill()
		testbed.Query(t, locks[f.Except(old, first)[0]], "UNLOCK TABLES")
	})
	require.Equal(t, source.Name, f.WaitForEvent(t, mark, types.EventCandidateChanged).Instance)
	f.revive(t)
}

func (f *fixture) testCandidateLostBeforeOpening(t *testing.T) {
	mark := f.LastEventID(t)
	// No source opens while the hook runs.
	f.setHook(t, "while grep -q while then; do sleep 0.05; done")
	source := f.failOver(t, nil, func(*testbed.Instance) {
		first := f.candidate(t, mark)
		f.WaitForSyncer(t, "to follow the candidate", func(status types.SyncerStatus) bool { return status.MySQLAddr == first.ClusterAddr })
		first.Kill()
		f.setHook(t, "")
	})
	require.Equal(t, source.Name, f.WaitForEvent(t, mark, types.EventCandidateChanged).Instance)
	f.revive(t)
}

func (f *fixture) testBadHook(t *testing.T, commands, report string) {
	mark := f.LastEventID(t)
	f.setHook(t, commands)
	f.failOver(t, nil, nil)
	f.setHook(t, "")
	failed := f.WaitForEvent(t, mark, types.EventHookFailed)
	require.Equal(t, f.WaitForEvent(t, mark, types.EventFailoverStarted).ID, failed.Cause)
	require.Contains(t, fmt.Sprint(failed.Message, failed.Evidence), report)
	f.revive(t)
}

func (f *fixture) testScheduledEvents(t *testing.T) {
	const enabled = "SELECT event_name AS name FROM information_schema.events WHERE status = 'ENABLED'"
	f.Source(t).Exec(t, "CREATE EVENT app.runs ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY DO SET @a = 1",
		"CREATE EVENT app.rests ON SCHEDULE EVERY 1 DAY DISABLE DO SET @a = 1")
	for range 2 {
		source := f.failOver(t, nil, nil)
		require.Equal(t, []testbed.Row{{"name": "runs"}}, source.Query(t, enabled))
		require.Equal(t, "ON", source.Value(t, "SELECT @@event_scheduler"))
		f.revive(t)
		for _, replica := range f.Except(source) {
			require.Empty(t, replica.Query(t, enabled), replica.Name)
		}
	}
}

func TestRepeatSourceThatIsNotReplaced(t *testing.T) {
	t.Parallel()
	f := start(t, testbed.ReplicaSetOptions{Policy: selfHealing(), LinkPerMember: true})
	step(t, "only the leader is cut off from it", f.testLeaderCutOff)
	step(t, "it is read-only", func(t *testing.T) {
		f.testSourceCannotCommit(t, "SET GLOBAL read_only = ON", "SET GLOBAL read_only = OFF")
	})
	step(t, "it is under a global read lock", func(t *testing.T) { f.testSourceCannotCommit(t, "FLUSH TABLES WITH READ LOCK", "UNLOCK TABLES") })
	step(t, "it is in maintenance", f.testMaintenance)
	step(t, "it was not lossless", f.testNotLossless)
	step(t, "it committed alone while all members were down", f.testUnwatched)
}

func (f *fixture) testLeaderCutOff(t *testing.T) {
	for name, cut := range map[string]func(*testbed.Link){
		"silently":     func(link *testbed.Link) { link.Blackhole(testbed.ToServer); link.Blackhole(testbed.ToClient) },
		"with a reset": (*testbed.Link).Cut,
	} {
		step(t, name, func(t *testing.T) {
			source, mark := f.settle(t)
			leader := f.Leader(t)
			writers := f.StartWriters(t, 3, writePause)
			writers.WaitForMore(t, 20)
			link := source.LinkFrom(t, leader)
			cut(link)
			require.Equal(t, leader.Name, f.WaitForEvent(t, mark, types.EventLeaderMoved).Member)
			f.Leader(t, f.Others(leader)...)
			writers.WaitForCommitOn(t, source.MySQL)
			f.watchForNoFailover(t, mark, longerThanDetection)
			link.Heal()
			writers.Stop(t)
			writers.RequireOn(t, source.MySQL)
		})
	}
}

func (f *fixture) testSourceCannotCommit(t *testing.T, block, unblock string) {
	source, mark := f.settle(t)
	writers := f.StartWriters(t, 1, writePause)
	conn := source.Connect(t)
	testbed.Query(t, conn, block)
	waitForProblem(t, f.ReplicaSet, source, types.InstanceBroken, "cannot commit")
	f.watchForNoFailover(t, mark, longerThanDetection)
	waitForProblem(t, f.ReplicaSet, source, types.InstanceBroken, "cannot commit")
	testbed.Query(t, conn, unblock)
	writers.WaitForCommitOn(t, source.MySQL)
	writers.Stop(t)
}

func (f *fixture) testMaintenance(t *testing.T) {
	source, mark := f.settle(t)
	replica, other := f.Except(source)[0], f.Except(source)[1]
	maintain := func(on bool) {
		for _, instance := range []*testbed.Instance{source, replica} {
			f.SetInstance(t, instance.Name, types.InstanceRequest{Maintenance: &on})
		}
	}
	maintain(true)
	waitForPort(t, f.Follower(t).ReadAddr, other)
	replica.Exec(t, "STOP REPLICA IO_THREAD")
	source.Stop(t)
	require.Contains(t, f.WaitForEvent(t, mark, types.EventFailoverRefused).Message, "maintenance")
	source.Start(t)
	f.watchForNoFailover(t, mark, longerThanDetection)
	require.Equal(t, "No", replica.ReplicaStatus(t)["Replica_IO_Running"])
	require.Equal(t, "1", source.Value(t, "SELECT @@super_read_only"))

	maintain(false)
	f.WaitForEvent(t, mark, types.EventSourceOpened)
	replica.WaitFor(t, source.Commit(t, "INSERT INTO app.notes VALUES ('after the maintenance')"))
	f.requireNoFailover(t, mark)
}

func (f *fixture) testNotLossless(t *testing.T) {
	source, mark := f.settle(t)
	source.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	f.WaitForPolicy(t, "to see that it is not lossless", func(policy types.Policy) bool {
		return !policy.Ready && strings.Contains(policy.ReadyReason, "not lossless")
	})
	source.Kill()
	require.Contains(t, f.WaitForEvent(t, mark, types.EventFailoverRefused).Message, "not lossless")
	source.Start(t)
	f.WaitForEvent(t, mark, types.EventSourceOpened)
	source.RequireSemiSyncAcks(t)
	f.requireNoFailover(t, mark)
}

func (f *fixture) testUnwatched(t *testing.T) {
	source, mark := f.settle(t)
	f.Kill()
	source.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF", "INSERT INTO app.notes VALUES ('only on the source')")
	source.Kill()
	f.Start(t)
	require.Contains(t, f.WaitForEvent(t, mark, types.EventFailoverRefused).Message, "no voter has watched")
	f.watchForNoFailover(t, mark, longerThanDetection)

	source.Start(t)
	f.RequireEqual(t)
	f.requireNoFailover(t, mark)
	require.Len(t, f.Except(source)[0].Query(t, "SELECT 1 FROM app.notes WHERE body = 'only on the source'"), 1)
}
