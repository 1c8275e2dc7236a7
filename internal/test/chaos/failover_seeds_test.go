//go:build chaos

package chaos

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/api/types"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// failoversSideBySide is more than sideBySide, as these runs also wait for MySQL to stop and start.
const failoversSideBySide = 4

func TestFailovers(t *testing.T) {
	first, count := chosenSeeds(t)
	program, pool := testbed.BuildProgram(t, memberPackage), startTrios(t, int(min(count, failoversSideBySide)))
	var mu sync.Mutex
	var all []types.Event
	t.Cleanup(func() { fmt.Printf("In all, %d seeds had %s.\n", count, tally(all)) })
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			steps := planFailovers(seed)
			explainFailure(t, steps, fmt.Sprint("make chaos RUN=Failover SEED=", seed))
			r := startFailoverRun(t, program, seed, borrow(t, pool))
			history := r.play(steps)
			t.Logf("%d commits acknowledged; %s", len(history.Acknowledged), tally(r.events))
			mu.Lock()
			all = append(all, r.events...)
			mu.Unlock()
			for _, breach := range promise.Judge(history) {
				assert.NoError(t, breach)
			}
			r.verify()
		})
	}
}

// tally sums up what the cluster did, by its own account.
func tally(events []types.Event) string {
	count, planned := map[string]int{}, 0
	for _, event := range events {
		if count[event.Kind]++; event.Kind == types.EventFailoverDone && !event.Automatic {
			planned++
		}
	}
	return fmt.Sprintf("%d automatic failovers, %d planned, %d aborted and %d refused; %d changes of candidate; %d clones; %d sources opened again",
		count[types.EventFailoverDone]-planned, planned, count[types.EventFailoverAborted], count[types.EventFailoverRefused],
		count[types.EventCandidateChanged], count[types.EventCloneDone], count[types.EventSourceOpened])
}
