package jobs

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func (b *bed) testLag(t *testing.T) {
	const name = "late"
	b.schema(t, name)
	proxy := testbed.StartProxy(t, b.target.Addr)
	b.submit(t, name, b.file(t, name, strings.Replace(b.target.URL(), b.target.Addr, proxy.Addr, 1), ""))
	awaitInSync := func() {
		b.awaitApplied(t, name)
		b.await(t, name, "to have no lag", func(job types.Job) bool { return job.LagSeconds != nil && *job.LagSeconds == 0 })
	}
	// awaitGrowth waits for one more second of lag. A report is a moment old, so the lag may seem to fall by that.
	awaitGrowth := func(why string, from float64) float64 {
		return *b.await(t, name, "to lag as "+why, func(job types.Job) bool {
			require.NotNil(t, job.LagSeconds, why)
			require.Greater(t, *job.LagSeconds, from-1, "the lag has fallen")
			return *job.LagSeconds > from+1
		}).LagSeconds
	}
	awaitInSync()
	child := childOf(t, b.awaitApplied(t, name), name)

	proxy.Cut()
	b.source.Exec(t, "INSERT INTO late.heap VALUES (1)")
	lag := awaitGrowth("its target is down", 0)
	lag = awaitGrowth("its target stays down", lag)
	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	awaitGrowth("its new process cannot load the checkpoint", lag)
	proxy.Heal()
	awaitInSync()

	b.cli(t, "job", "pause", name)
	b.source.Exec(t, "INSERT INTO late.heap VALUES (2)")
	awaitGrowth("it is paused", 0)
	require.Equal(t, new(100.0), b.awaitState(t, name, types.JobPaused).CopyPercent)
}
