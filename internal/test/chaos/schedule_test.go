package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// action is what a step does. A fault lasts until the next heal. An operation
// goes on in the background, among the faults, and the next heal waits for it.
type action string

const (
	kill         action = "kill -9"
	bounce       action = "kill -9 and restart"
	powerCut     action = "power cut" // amount: the percentage of unsynced sectors that is lost
	pause        action = "pause"
	isolate      action = "partition"
	mute         action = "partition outbound"
	deafen       action = "partition inbound"
	split        action = "partition from the next member"
	disconnect   action = "cut peer links"
	slow         action = "slow links" // amount: the delay in ms
	fillDisk     action = "full disk"
	cutSource    action = "cut source link"
	stallStandby action = "stop the standby's receiver"
	tear         action = "cut the source link inside a large transaction" // amount: its rows
	large        action = "large transaction"                              // amount: its rows

	transfer    action = "transfer leadership"
	join        action = "join"
	remove      action = "remove"
	replace     action = "lose the disk and replace"
	purge       action = "purge" // amount: the percentage of files
	switchOver  action = "planned failover"
	crashSource action = "kill -9 the source and fail over"

	heal action = "heal"
)

// target names members by their roles at the last heal: the leader, then the followers from 1 on.
type target int

const (
	nobody target = iota - 2
	everyone
	leader
)

func (t target) String() string {
	switch t {
	case nobody:
		return ""
	case everyone:
		return "all members"
	case leader:
		return "the leader"
	}
	return fmt.Sprint("follower ", int(t))
}

type step struct {
	action action
	target target
	amount int
	wait   time.Duration // before the next step
}

func (s step) String() string {
	text := string(s.action)
	if s.target != nobody {
		text += ": " + s.target.String()
	}
	if s.amount != 0 {
		text += fmt.Sprintf(" (%d)", s.amount)
	}
	return fmt.Sprintf("%s, then %v", text, s.wait)
}

type schedule []step

func (s schedule) String() string {
	var text strings.Builder
	for i, step := range s {
		fmt.Fprintf(&text, "%3d. %s\n", i+1, step)
	}
	return text.String()
}

const (
	initialMembers, fewestMembers, mostMembers = 3, 2, 5
	// faultTime counts each heal as healTime, about what the cluster takes to commit again.
	faultTime, healTime = 5 * time.Second, 500 * time.Millisecond
)

// planner draws rounds of overlapping faults, most around an operation.
type planner struct {
	*rand.Rand
	steps      schedule
	length     time.Duration
	members    int
	hasStandby bool
}

func plan(seed uint64) schedule {
	p := planner{Rand: rand.New(rand.NewPCG(seed, 0)), members: initialMembers, hasStandby: true}
	for p.length < faultTime {
		p.round()
	}
	return p.steps
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (p *planner) add(a action, who target, amount, longestWaitMillis int) {
	wait := time.Duration(p.IntN(longestWaitMillis+1)) * time.Millisecond
	p.steps, p.length = append(p.steps, step{a, who, amount, wait}), p.length+wait
}

func (p *planner) anyMember() target { return pick(p.Rand, leader, target(p.IntN(p.members))) }

func (p *planner) round() {
	operation := pick(p.Rand, p.operations()...)
	if p.IntN(3) == 0 {
		p.add(large, nobody, pick(p.Rand, 1, 40), 60)
	}
	switch operation {
	case transfer:
		p.add(transfer, target(1+p.IntN(p.members-1)), 0, 10)
	case remove, replace:
		p.add(operation, p.anyMember(), 0, 20)
	case purge:
		p.add(purge, nobody, 30+p.IntN(71), 150)
	case join, switchOver:
		p.add(operation, nobody, 0, 150)
	case crashSource:
		// A standby that keeps up would hide what the cluster loses.
		p.add(stallStandby, nobody, 0, 100)
	}
	for range 1 + p.IntN(3) {
		p.fault(operation != switchOver)
	}
	switch operation {
	case crashSource:
		p.add(crashSource, nobody, 0, 0)
		p.add(powerCut, pick(p.Rand, leader, everyone), 100, 100)
		p.hasStandby = false
	case join:
		p.members++
	case remove:
		p.members--
	}
	p.add(heal, nobody, 0, 100)
	p.length += healTime
}

// operations lists what the cluster's shape allows. A round may also have none.
func (p *planner) operations() []action {
	allowed := []action{"", "", transfer, purge, purge}
	if p.members < mostMembers {
		allowed = append(allowed, join)
	}
	if p.members > fewestMembers {
		allowed = append(allowed, remove, replace)
	}
	if p.hasStandby {
		allowed = append(allowed, switchOver, crashSource)
	}
	return allowed
}

func memberFaults() []action {
	return []action{kill, bounce, powerCut, powerCut, pause, isolate, mute, deafen, split, disconnect, slow, fillDisk}
}

// fault leaves the source's link alone in a planned failover, which would else take the source for dead.
func (p *planner) fault(mayCutSource bool) {
	faults := memberFaults()
	if mayCutSource {
		faults = append(faults, cutSource, tear)
	}
	p.addFault(pick(p.Rand, faults...))
}

func (p *planner) addFault(fault action) {
	const longestWait = 600 // twice the election timeout
	switch fault {
	case kill, bounce, fillDisk:
		p.add(fault, pick(p.Rand, p.anyMember(), p.anyMember(), everyone), 0, longestWait)
	case powerCut:
		p.add(fault, pick(p.Rand, p.anyMember(), everyone), pick(p.Rand, 100, 1+p.IntN(99)), longestWait/2)
	case slow:
		p.add(fault, pick(p.Rand, p.anyMember(), everyone), 5+p.IntN(150), longestWait)
	case cutSource:
		p.add(fault, nobody, 0, longestWait)
	case tear:
		p.add(fault, nobody, pick(p.Rand, 1, 40), longestWait/2)
	default:
		p.add(fault, p.anyMember(), 0, longestWait)
	}
}

func TestASeedFixesItsSchedule(t *testing.T) {
	require.Equal(t, plan(7), plan(7))
	require.NotEqual(t, plan(7), plan(8))
}

func TestAHundredSeedsUseEveryAction(t *testing.T) {
	used := map[action]bool{}
	for seed := range uint64(100) {
		for _, s := range plan(seed + 1) {
			used[s.action] = true
		}
	}
	require.ElementsMatch(t, []action{
		kill, bounce, powerCut, pause, isolate, mute, deafen, split, disconnect, slow, fillDisk, cutSource, stallStandby, tear, large,
		transfer, join, remove, replace, purge, switchOver, crashSource, heal,
	}, slices.Collect(maps.Keys(used)))
}
