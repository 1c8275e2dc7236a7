//go:build bench

package bench

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/trust"
)

const idleWindow = 10 * time.Second

// idleCost is what a fleet of one size costs. The first three are of the member that needs most.
type idleCost struct {
	memoryMB, corePercent, diskMB float64
	leads                         []int
	election, restart             time.Duration
}

// measureFleetIdle grows one cluster from the small size to the large one.
func measureFleetIdle(t *testing.T, results *table) {
	const growth = 10
	few := scaledChannels(t, 20)
	names := channelNames("quiet", growth*few)
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true, Flags: []string{"--max-connections=2000"}})
	source.Exec(t, "CREATE DATABASE quiet") // so that each channel has a binlog file
	f := startFleet(t)
	costWith := func(added []string) (cost idleCost) {
		f.add(t, added...)
		f.follow(t, plainRequest(source), added...)
		f.awaitHeld(t, source.Executed(t), added...)
		cost.leads = f.settle(t)
		cost.memoryMB, cost.corePercent, cost.diskMB = f.watchIdle(t)
		cost.election, cost.restart = f.crashBusiest(t)
		t.Logf("with %d channels: %+v", len(f.channels), cost)
		return cost
	}
	small, large := costWith(names[:few]), costWith(names[few:])

	limit := func(measure, unit string, ours, bound float64) {
		results.add(result{
			measure: fmt.Sprintf("%d idle channels: %s", len(names), measure), unit: unit, ours: ours,
			target: fmt.Sprintf("under %g %s", bound, unit), holds: ours < bound,
		})
	}
	limit("resident memory of a member", "MB", large.memoryMB, 512)
	limit("processor time of a member", "% of a core", large.corePercent, 5)
	limit("disk of a member", "MB", large.diskMB, 2*gigabyte/megabyte)
	limit("from kill -9 of the member that leads most until all have a leader", "ms", milliseconds(large.election), 3000)
	spread := slices.Max(large.leads) - slices.Min(large.leads)
	results.add(result{
		measure: fmt.Sprintf("%d idle channels: gap between the members, which lead %d", len(names), large.leads),
		unit:    "channels", ours: float64(spread), aim: "at most 1", reached: spread <= 1,
	})
	grows := func(measure, unit string, before, after float64) {
		results.add(result{
			measure: fmt.Sprintf("From %d to %d channels: %s", few, len(names), measure), unit: unit,
			ours: after, peer: before, peerName: fmt.Sprintf("with %d", few),
			target: fmt.Sprintf("at most %d×", growth), holds: after <= growth*before,
		})
	}
	grows("resident memory", "MB", small.memoryMB, large.memoryMB)
	grows("idle processor time", "% of a core", small.corePercent, large.corePercent)
	grows("restart until all list the member without problems", "ms", milliseconds(small.restart), milliseconds(large.restart))
}

// watchIdle makes no call during the window, but for a profile if BENCH_PROFILE asks for one.
func (f *fleet) watchIdle(t *testing.T) (memoryMB, corePercent, diskMB float64) {
	t.Helper()
	time.Sleep(12 * time.Second) // for the checkpoints that follow the last change
	var before, memory, processor, disk []float64
	start := time.Now()
	for _, m := range f.Members {
		before = append(before, cpuSeconds(t, m.Process().PID()))
	}
	if folder := os.Getenv("BENCH_PROFILE"); folder != "" {
		saveProfile(t, f.Members[0], filepath.Join(folder, fmt.Sprintf("fleet-idle-%d.pprof", len(f.channels))))
	}
	time.Sleep(idleWindow - time.Since(start))
	for i, m := range f.Members {
		processor = append(processor, 100*(cpuSeconds(t, m.Process().PID())-before[i])/time.Since(start).Seconds())
		memory = append(memory, residentBytes(t, m.Process().PID())/megabyte)
	}
	for _, m := range f.Members {
		disk = append(disk, allocatedBytes(t, m.DataDir)/megabyte)
	}
	t.Logf("each member with %d channels: %.0f MB resident, %.1f %% of a core, %.1f MB of disk", len(f.channels), memory, processor, disk)
	return slices.Max(memory), slices.Max(processor), slices.Max(disk)
}

// crashBusiest kills the member that leads most. It starts it again only once the others
// have taken over, as the election's timeout would hide how the restart grows.
func (f *fleet) crashBusiest(t *testing.T) (election, restart time.Duration) {
	t.Helper()
	leads := f.settle(t)
	victim := f.Members[slices.Index(leads, slices.Max(leads))]
	witness := f.Others(victim)[0]

	start := time.Now()
	victim.Kill()
	f.awaitAll(t, witness, "to have another leader", func(c types.Channel) bool { return c.Leader != "" && c.Leader != victim.Name })
	election = time.Since(start)
	f.awaitAll(t, witness, "to follow its source again", func(c types.Channel) bool { return c.Connected || c.Name == types.DefaultChannel })
	t.Logf("all sources were connected %v after the kill", time.Since(start))

	start = time.Now()
	victim.Launch(t)
	f.awaitAll(t, witness, "to list "+victim.Name+" without problems", f.sound)
	return election, time.Since(start)
}

// saveProfile takes idleWindow to profile the member's processor time.
func saveProfile(t *testing.T, m *testbed.Member, path string) {
	t.Helper()
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", m.AdminURL(), idleWindow.Seconds())
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+fleetToken)
	dialer := &trust.Dialer{Authority: trust.NewAuthority(fleetToken)}
	client := &http.Client{Transport: dialer.Transport(testbed.Patience), Timeout: testbed.Patience}
	defer client.CloseIdleConnections()
	reply, err := client.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	profile, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, reply.StatusCode, "%s", profile)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, profile, 0o644))
}

func residentBytes(t *testing.T, pid int) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	match := regexp.MustCompile(`VmRSS:\s+(\d+) kB`).FindSubmatch(status)
	require.NotNil(t, match, "/proc gave no VmRSS")
	return 1024 * number(t, string(match[1]))
}

// allocatedBytes counts blocks, as a file's size says nothing of holes or of space reserved past its end.
func allocatedBytes(t *testing.T, dir string) (total float64) {
	t.Helper()
	const blockBytes = 512
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		total += blockBytes * float64(stat.Blocks)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the member runs, and may replace a file
		}
		return err
	}))
	return total
}
