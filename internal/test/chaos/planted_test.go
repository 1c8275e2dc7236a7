//go:build chaos

package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// plantedBug is a defect in the real member, with a schedule under which it must break a promise.
type plantedBug struct {
	name, breaks string
	patch        testbed.Patch
	// guards are patches that take out what would stop the bug before a checker sees it.
	guards []testbed.Patch
	steps  schedule
}

func plantedBugs() []plantedBug {
	const moment = 400 * time.Millisecond
	healed := step{action: heal, target: nobody}
	calm := schedule{{heal, nobody, 0, moment}}
	return []plantedBug{{
		name: "early ACK", breaks: "durable",
		patch: testbed.Patch{File: "syncer/acks.go", Old: "a.due(tail.Index)", New: "a.due(1 << 62)"},
		// What the leader acknowledges alone goes with its disk and the source.
		steps: schedule{{kill, 1, 0, 0}, {kill, 2, 0, moment}, {crashSource, nobody, 0, 0}, {replace, leader, 0, 0}, healed},
	}, {
		name: "skipped fsync", breaks: "durable",
		patch:  testbed.Patch{File: "raftnode/append.go", Old: "err := w.log.Sync()", New: "err := error(nil)"},
		guards: []testbed.Patch{{File: "raftnode/starts.go", Old: "h.Starts.contradicts(m)", New: "h.Starts.contradicts(m) && false"}},
		// The large transaction seals a segment, so the cluster's settings outlive the power cut.
		steps: schedule{
			{large, nobody, 40, 0}, healed, {stallStandby, nobody, 0, moment}, {powerCut, everyone, 100, 0}, {crashSource, nobody, 0, 0}, healed,
		},
	}, {
		name: "torn transaction served", breaks: "atomic",
		patch: testbed.Patch{File: "internal/channel/state/ingest.go", Old: "s.head.Abandoned || s.head.Open.Index != 0", New: "false"},
		steps: schedule{{tear, nobody, 40, 5 * moment}, healed},
	}, {
		name: "timestamp changed", breaks: "ordered",
		patch: testbed.Patch{File: "syncer/framer.go", Old: "f.mover.Move(piece)", New: "if first { piece[0]++ }; f.mover.Move(piece)"},
		steps: calm,
	}, {
		name: "held transactions sent again", breaks: "unique",
		patch: testbed.Patch{File: "binlogserver/dump.go", Old: "d.skipping = d.request.have.Contains(transaction.GTID)", New: "d.skipping = false"},
		steps: calm,
	}, {
		name: "purged history passed over", breaks: "complete",
		patch: testbed.Patch{File: "internal/channel/history/history.go", Old: "return !reached(onDisk[i])", New: "return i > 0 && !reached(onDisk[i])"},
		// After the failover no standby holds the purge back.
		steps: schedule{{crashSource, nobody, 0, 0}, healed, {purge, nobody, 100, 0}, healed},
	}, {
		name: "position off by one event", breaks: "resumable",
		patch: testbed.Patch{File: "binlogserver/dump.go", Old: "if d.offset <= d.startAt {", New: "if d.offset < d.startAt {"},
		steps: calm,
	}}
}

// A member that is cut off with the source passes on the OK that a clean stop gives to a waiting commit.
func TestPlantedWritePort(t *testing.T) {
	patch := testbed.Patch{File: "internal/channel/router/holder.go", Old: "return h.RequestsUntil(epoch)", New: "return 1 << 62"}
	steps := schedule{{strand, 1, 0, 0}, {awaitSuccessor, nobody, 0, 0}, {stopStranded, nobody, 0, 0}, {heal, nobody, 0, 0}}
	pool := startTrios(t, 2)
	judge := func(t *testing.T, patches ...testbed.Patch) map[string]error {
		t.Parallel()
		return promise.Judge(startFailoverRun(t, testbed.BuildProgram(t, memberPackage, patches...), 1, borrow(t, pool)).play(steps))
	}
	t.Run("planted", func(t *testing.T) {
		broken := judge(t, patch)
		require.Contains(t, broken, "single writer", "the checker missed the bug, under:\n%s", steps)
		t.Logf("caught: %v", broken["single writer"])
	})
	t.Run("control", func(t *testing.T) { require.Empty(t, judge(t), "without the bug, under:\n%s", steps) })
}

func TestPlantedBugs(t *testing.T) {
	sound, pool := testbed.BuildProgram(t, memberPackage), startPairs(t, sideBySide)
	for _, bug := range plantedBugs() {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			judge := func(t *testing.T, program string) map[string]error {
				return promise.Judge(startRun(t, program, 1, borrow(t, pool)).play(bug.steps))
			}
			t.Run("planted", func(t *testing.T) {
				broken := judge(t, testbed.BuildProgram(t, memberPackage, append(bug.guards, bug.patch)...))
				require.Contains(t, broken, bug.breaks, "the checker of %q missed the bug, under:\n%s", bug.breaks, bug.steps)
				t.Logf("caught: %v", broken[bug.breaks])
			})
			t.Run("control", func(t *testing.T) { require.Empty(t, judge(t, sound), "without the bug, under:\n%s", bug.steps) })
		})
	}
}
