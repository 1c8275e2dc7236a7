package jobs

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/admin"
	"binraft/internal/testbed"
)

func (b *bed) testLag(t *testing.T) {
	const name = "late"
	b.schema(t, name)
	proxy := testbed.StartProxy(t, b.target.Addr)
	b.submit(t, name, b.file(t, name, strings.Replace(b.target.URL(), b.target.Addr, proxy.Addr, 1), ""))
	awaitInSync := func() {
		b.awaitApplied(t, name)
		b.await(t, name, "to have no lag", func(job admin.Job) bool { return job.LagSeconds != nil && *job.LagSeconds == 0 })
	}
	awaitLag := func(why string, above float64) float64 {
		return *b.await(t, name, "to lag as "+why, func(job admin.Job) bool {
			require.NotNil(t, job.LagSeconds, why)
			require.GreaterOrEqual(t, *job.LagSeconds, above-1, "the lag has fallen")
			return *job.LagSeconds > above
		}).LagSeconds
	}
	awaitInSync()
	child := childOf(t, b.awaitApplied(t, name), name)

	proxy.Cut()
	b.source.Exec(t, "INSERT INTO late.heap VALUES (1)")
	lag := awaitLag("its target is down", 1)
	lag = awaitLag("its target stays down", lag+1)
	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	awaitLag("its new process cannot load the checkpoint", lag+1)
	proxy.Heal()
	awaitInSync()

	b.cli(t, "job", "pause", name)
	b.source.Exec(t, "INSERT INTO late.heap VALUES (2)")
	awaitLag("it is paused", 0.5)
	require.Equal(t, new(100.0), b.awaitState(t, name, admin.JobPaused).CopyPercent)
}
