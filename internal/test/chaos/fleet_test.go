//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// judged is the channel that a fleet's run holds to the promises.
const judged = "orders"

const (
	moveAway      action = "move the channel off a member"
	moveBack      action = "move the channel back to a member that lacks it"
	addChannel    action = "add a channel"
	removeChannel action = "remove a channel"
)

// movingProblem tells a copy that is not whole yet from the troubles of a source.
var movingProblem = regexp.MustCompile(`catching up|members are changing|lacks the channel|does not answer|^on n\d`)

// fleetRun is a run on a named channel. Beside it, the default channel follows the first standby, and idle ones come and go.
type fleetRun struct {
	*run
	mirrored *testbed.MySQL
	idle     []string
	added    int
}

// planFleet begins each round of a plain schedule with a change to the channels, which then goes on among that round's faults.
func planFleet(seed uint64) (steps schedule) {
	random, plain := rand.New(rand.NewPCG(seed, 2)), plan(seed)
	for len(plain) > 0 {
		round := plain[:1+slices.IndexFunc(plain, func(s step) bool { return s.action == heal })]
		change := step{action: pick(random, moveAway, moveAway, moveBack, addChannel, removeChannel), target: target(random.IntN(fewestMembers))}
		// A lost disk would take the quorum of a channel that is down to two members, and one that leaves must not be named.
		if slices.ContainsFunc(round, func(s step) bool { return s.action == replace || s.action == remove || s.action == join }) {
			change.action = pick(random, addChannel, removeChannel)
		}
		steps, plain = append(append(steps, change), round...), plain[len(round):]
	}
	return steps
}

func startFleetRun(t *testing.T, program string, seed uint64, servers pair) *fleetRun {
	var scope string
	c := startFaultyCluster(t, program, seed, testbed.ClusterOptions{Prepare: func(m *testbed.Member) { m.API = m.API.In(scope) }})
	f := &fleetRun{mirrored: servers[1], idle: []string{"idle-a", "idle-b"}}
	c.cluster.Follow(t, f.mirrored.Addr)
	for _, name := range append(f.idle, judged) {
		c.cluster.Place(t, name)
	}
	testbed.MustCall(t, c.cluster, func(api *apiclient.Client, ctx context.Context) (any, error) {
		return nil, api.DeleteUser(ctx, testbed.User)
	})
	c.cluster.In(judged).SetUser(t, testbed.User, types.UserRequest{Password: new(testbed.Password)})
	scope = judged
	for _, m := range c.members {
		m.API = m.API.In(scope)
	}
	f.run = c.startLoad(c.cluster.In(judged), seed, servers)
	return f
}

func (f *fleetRun) do(s step) {
	switch s.action {
	case moveAway:
		staying := f.allBut(s.target)
		f.move(testbed.Names(staying...))
		f.pending = append(f.pending, func() {
			f.awaitOn(judged, staying)
			f.cluster.Place(f.t, judged)
		})
	case moveBack:
		f.cluster.Place(f.t, judged, f.allBut(s.target)...)
		f.awaitOn(judged, f.allBut(s.target))
		f.move([]string{})
	case addChannel:
		f.added++
		name := fmt.Sprint("idle-", f.added)
		f.idle = append(f.idle, name)
		f.operate("adding "+name, func(ctx context.Context, api *apiclient.Client) error {
			_, err := api.Fleet().SetChannel(ctx, name, types.ChannelRequest{})
			return err
		})
	case removeChannel:
		f.removeIdle()
	case heal:
		f.heal()
		for _, name := range append(f.idle, judged) {
			f.awaitOn(name, f.members)
		}
	default:
		f.run.do(s)
	}
}

func (f *fleetRun) allBut(who target) []*testbed.Member {
	return slices.Delete(slices.Clone(f.members), int(who), int(who)+1)
}

func (f *fleetRun) move(to []string) {
	f.operate(fmt.Sprint("moving the channel to ", to), func(ctx context.Context, api *apiclient.Client) error {
		_, err := api.Fleet().SetChannel(ctx, judged, types.ChannelRequest{Members: &to})
		return err
	})
}

func (f *fleetRun) removeIdle() {
	if len(f.idle) == 0 {
		return
	}
	name := f.idle[0]
	f.idle = f.idle[1:]
	f.operate("removing "+name, func(ctx context.Context, api *apiclient.Client) error {
		if _, err := api.Fleet().RemoveChannel(ctx, name, types.RemoveChannelRequest{Confirm: name}); types.StatusOf(err) != http.StatusNotFound {
			return err
		}
		return nil // an earlier try worked
	})
}

// awaitOn waits until exactly these members have a channel, each with a vote.
func (f *fleetRun) awaitOn(name string, members []*testbed.Member) {
	f.cluster.In(name).WaitForChannel(f.t, fmt.Sprint("to be on ", testbed.Names(members...)), func(c types.Channel) bool {
		return c.Leader != "" && slices.Equal(c.Members, testbed.Names(members...)) &&
			!slices.ContainsFunc(c.Problems, func(problem string) bool { return movingProblem.MatchString(problem) })
	})
}

// verify also requires that the default channel has all that its own source has, and nothing else.
func (f *fleetRun) verify() {
	if f.standby != nil {
		testbed.RequireEqual(f.t, f.source, f.standby)
	}
	if f.mirrored.Running() {
		want := f.mirrored.Executed(f.t).String()
		f.cluster.WaitForSyncer(f.t, "to hold "+want, func(status types.SyncerStatus) bool { return status.ExecutedGTIDSet == want })
	}
	f.verifyMembers(judged, f.source.Executed(f.t))
}

func TestFleet(t *testing.T) {
	first, count := chosenSeeds(t)
	program, pool := testbed.BuildProgram(t, memberPackage), startPairs(t, int(min(count, sideBySide)))
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			steps := planFleet(seed)
			explainFailure(t, steps, fmt.Sprint("make chaos RUN=Fleet SEED=", seed))
			f := startFleetRun(t, program, seed, borrow(t, pool))
			f.follow(steps, f.do)
			history := f.finish()
			t.Log(f.summary(history))
			for _, breach := range promise.Judge(history) {
				assert.NoError(t, breach)
			}
			f.verify()
		})
	}
}
