package chaos

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The steps of a run with automatic failover. An instance's fault lasts until returnInstances, or the next heal.
const (
	killSource    action = "kill -9 the source"
	freezeSource  action = "freeze the source"
	cutOffSource  action = "cut the source off"
	muteSource    action = "cut off what the source sends"
	stopSource    action = "stop the source cleanly"
	restartSource action = "kill -9 and restart the source"
	strand        action = "cut the source off, and a member whose client waits for a commit there"
	stopStranded  action = "stop the old source cleanly, with its replies reaching that member"

	holdAppliers action = "block the replicas' appliers"
	// These two wait for a failover to begin, and free the appliers. amount: the ms from then to the fault.
	killCandidate   action = "kill -9 the candidate"
	freezeCandidate action = "freeze the candidate"

	switchToBest action = "planned switchover"

	awaitSuccessor  action = "await a commit on a successor"
	awaitDecision   action = "await a commit on a successor, or the refusal to fail over"
	healMembers     action = "heal the members"
	returnInstances action = "bring the instances back"
)

// detectAfter is that of the policy.
const detectAfter = time.Second

// planFailovers draws two rounds, of which at least one has a fault of the source.
//
// No round stops the source cleanly just after it has lost the syncer, or disturbs a member during the stop.
// The source would answer OK to its waiting commits before the write ports hold its replies back.
func planFailovers(seed uint64) schedule {
	p := planner{Rand: rand.New(rand.NewPCG(seed, 2)), members: initialMembers}
	faulty := []func(){p.loseSource, p.loseSource, p.loseSourceAndLeader, p.loseCandidate, p.interruptSource, p.stopSource, p.strandSource, p.restartSource}
	rounds := []func(){pick(p.Rand, faulty...), pick(p.Rand, append(faulty, p.switchOver, p.switchOver, p.switchOver)...)}
	for _, i := range p.Perm(len(rounds)) {
		rounds[i]()
		p.add(heal, nobody, 0, 100)
	}
	return p.steps
}

func (p *planner) sourceFault() action {
	return pick(p.Rand, killSource, killSource, freezeSource, cutOffSource, muteSource)
}

// disturbMembers adds up to most faults or transfers, and tells whether it added any.
func (p *planner) disturbMembers(most int) bool {
	count := p.IntN(most + 1)
	for range count {
		if p.IntN(6) == 0 {
			p.add(transfer, target(1+p.IntN(p.members-1)), 0, 100)
		} else {
			p.addFault(pick(p.Rand, memberFaults()...))
		}
	}
	return count > 0
}

// awaitFailover accepts a refusal after faults of the members, which may have kept every voter from watching the source.
func (p *planner) awaitFailover(disturbed bool) {
	if disturbed {
		p.add(healMembers, nobody, 0, 0)
		p.add(awaitDecision, nobody, 0, 200)
	} else {
		p.add(awaitSuccessor, nobody, 0, 200)
	}
	p.rejoin()
}

// rejoin disturbs the members while they fence, compare and clone the old source.
func (p *planner) rejoin() {
	p.add(returnInstances, nobody, 0, 1000)
	p.disturbMembers(1)
}

func (p *planner) loseSource() {
	before := p.disturbMembers(1)
	if p.IntN(4) == 0 {
		p.add(large, nobody, pick(p.Rand, 1, 40), 100)
	}
	p.add(p.sourceFault(), nobody, 0, pick(p.Rand, 100, 1300))
	p.awaitFailover(p.disturbMembers(2) || before)
}

func (p *planner) loseSourceAndLeader() {
	both := []step{{action: p.sourceFault(), target: nobody}, {action: pick(p.Rand, kill, powerCut, pause, isolate), target: leader}}
	for _, i := range p.Perm(len(both)) {
		if both[i].action == powerCut {
			both[i].amount = 100
		}
		p.add(both[i].action, both[i].target, both[i].amount, 30)
	}
	p.awaitFailover(false)
}

func (p *planner) loseCandidate() {
	p.add(holdAppliers, nobody, 0, 0)
	p.add(p.sourceFault(), nobody, 0, 0)
	delay := pick(p.Rand, 0, 1+p.IntN(100))
	p.add(pick(p.Rand, killCandidate, killCandidate, freezeCandidate), nobody, delay, 100)
	// A late fault may hit a new source that no voter has yet seen lossless.
	p.awaitFailover(p.disturbMembers(1) || delay > 0)
}

// interruptSource brings the source back at about the time that it is taken for dead.
func (p *planner) interruptSource() {
	p.add(pick(p.Rand, freezeSource, cutOffSource, muteSource), nobody, 0, 0)
	p.steps[len(p.steps)-1].wait = detectAfter*3/4 + time.Duration(p.IntN(750))*time.Millisecond
	p.rejoin()
}

func (p *planner) stopSource() {
	p.add(stopSource, nobody, 0, 0)
	p.awaitFailover(p.disturbMembers(1))
}

func (p *planner) strandSource() {
	p.add(strand, p.anyMember(), 0, 0)
	p.add(awaitSuccessor, nobody, 0, 300)
	p.add(stopStranded, nobody, 0, 100)
	p.rejoin()
}

// restartSource keeps the members away half of the time, so that the source is back before it is replaced.
func (p *planner) restartSource() {
	if p.IntN(2) == 0 {
		p.add(pick(p.Rand, kill, pause), everyone, 0, 100)
	}
	p.add(restartSource, nobody, 0, 100)
	p.disturbMembers(1)
}

func (p *planner) switchOver() {
	p.add(switchToBest, nobody, 0, 150)
	p.disturbMembers(2)
}

func TestEachScheduleOfFailoversHasAFaultOfTheSource(t *testing.T) {
	ofSource := []action{killSource, freezeSource, cutOffSource, muteSource, stopSource, restartSource, strand}
	used := map[action]bool{}
	for seed := range uint64(100) {
		steps := planFailovers(seed + 1)
		require.Equal(t, steps, planFailovers(seed+1))
		require.True(t, slices.ContainsFunc(steps, func(s step) bool { return slices.Contains(ofSource, s.action) }), steps.String())
		for _, s := range steps {
			used[s.action] = true
		}
	}
	require.Subset(t, slices.Collect(maps.Keys(used)), slices.Concat(ofSource, memberFaults(), []action{
		stopStranded, killCandidate, freezeCandidate, switchToBest, transfer, large,
	}))
}
