package jobs

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// These mostly wait for a member to be given up, so they run beside the others, on a cluster of their own.
func TestJobsOutliveMembers(t *testing.T) {
	t.Parallel()
	testJobsOutliveMembers(t, withoutToken)
}

func testJobsOutliveMembers(t *testing.T, token string) {
	b := startBed(t, token)
	t.Run("KilledLeader", b.testKilledLeader)
	t.Run("PausedMember", b.testPausedMember)
	t.Run("LostQuorum", b.testLostQuorum)
	b.requireNoSecretLogged(t)
}

func (b *bed) testKilledLeader(t *testing.T) {
	b.schema(t, "killed")
	b.submit(t, "killed", testbed.NewJob(t, "name: killed\nsource: {url: %q, binlog: %q}\ntables: ['killed.*']\ntarget: {url: %q}",
		b.source.URL(), b.cluster.BinlogURL(), b.target.URL()))
	stop := b.startLoad(t, "killed")
	member := b.awaitApplied(t, "killed")
	b.cli(t, "member", "leader", member.Name)
	b.await(t, "killed", "to have a rate", func(job types.Job) bool { return job.ChangesPerSecond > 0 })
	member.Kill()
	testbed.AwaitExit(t, childOf(t, member, "killed"))
	b.awaitApplied(t, "killed", member)
	b.cluster.Start(b.t)
	stop()
	b.requireEqual(t, "killed")
}

// testPausedMember moves two jobs: one whose target has its checkpoint, and one whose checkpoint is replicated.
func (b *bed) testPausedMember(t *testing.T) {
	var mutex sync.Mutex
	var received strings.Builder
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mutex.Lock()
		defer mutex.Unlock()
		received.Write(body)
	}))
	t.Cleanup(hook.Close)
	b.schema(t, "frozen")
	b.schema(t, "hooked")
	b.source.Exec(t, "INSERT INTO hooked.heap VALUES (1001)")
	// Both start on n1, as n2 is down.
	n1, n2 := b.cluster.Members[0], b.cluster.Members[1]
	n2.Stop(t)
	for name, target := range map[string]string{"frozen": b.target.URL(), "hooked": hook.URL} {
		testbed.MustRun(t, n1.CLI(t, "job", "submit", b.file(t, name, target, "members: [n1, n2]").Path))
	}
	b.awaitApplied(t, "hooked")
	b.source.Exec(t, "INSERT INTO hooked.heap VALUES (1002)")
	b.awaitApplied(t, "hooked")
	stop := b.startLoad(t, "frozen")
	b.cluster.Start(b.t)
	require.Equal(t, n1, b.awaitApplied(t, "frozen"))

	children := []int{childOf(t, n1, "frozen"), childOf(t, n1, "hooked")}
	for _, child := range children {
		require.NoError(t, syscall.Kill(child, syscall.SIGSTOP))
	}
	n1.Pause(t)
	b.source.Exec(t, "INSERT INTO hooked.heap VALUES (1003)")
	require.Equal(t, n2, b.awaitApplied(t, "frozen", n1))
	require.Equal(t, n2, b.awaitApplied(t, "hooked", n1))
	mutex.Lock()
	for _, value := range []string{`"1001"`, `"1002"`, `"1003"`} {
		require.Equal(t, 1, strings.Count(received.String(), value), value)
	}
	mutex.Unlock()

	// The children wake first, while their member cannot yet end them.
	successor := childOf(t, n2, "frozen")
	for _, child := range children {
		require.NoError(t, syscall.Kill(child, syscall.SIGCONT))
	}
	b.awaitApplied(t, "frozen")
	n1.Resume(t)
	for _, child := range children {
		testbed.AwaitExit(t, child)
	}
	stop()
	b.requireEqual(t, "frozen")
	require.Equal(t, successor, childOf(t, b.awaitApplied(t, "frozen"), "frozen"))
	require.Equal(t, n2, b.awaitApplied(t, "hooked"))
	b.cli(t, "job", "delete", "frozen")
	b.cli(t, "job", "delete", "hooked")
}

func (b *bed) testLostQuorum(t *testing.T) {
	b.schema(t, "alone")
	b.submit(t, "alone", b.file(t, "alone", b.target.URL(), ""))
	member := b.awaitApplied(t, "alone")
	child := childOf(t, member, "alone")
	for _, other := range b.cluster.Others(member) {
		other.Kill()
	}
	testbed.AwaitExit(t, child)
	b.source.Exec(t, "INSERT INTO alone.heap VALUES (1)")
	b.cluster.Start(b.t)
	b.requireEqual(t, "alone")
}
