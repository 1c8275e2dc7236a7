package router

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/raftnode"
)

// cluster is routers whose Raft is made up, and whose requests go straight to each other. The first one leads.
type cluster struct {
	t       testing.TB
	state   *state.State
	members []*member

	mu       sync.Mutex
	version  int
	route    Route
	rerouted chan struct{}
	cutOff   map[uint64]bool
	posts    int
}

type member struct {
	*Router
	cluster *cluster
	id      uint64
}

func newCluster(t testing.TB, size int, route Route) *cluster {
	c := &cluster{t: t, state: state.New(), version: raftnode.Version3, route: route, rerouted: make(chan struct{}), cutOff: map[uint64]bool{}}
	quiet, _ := test.NewNullLogger()
	for id := range uint64(size) {
		m := &member{cluster: c, id: id + 1}
		g := &group.Group{Raft: memberRaft{member: m}, State: c.state, Self: fmt.Sprint("n", m.id), ElectionTimeout: time.Second}
		m.Router = New(Config{Group: g, Route: c.currentRoute, Wait: time.Minute, Logger: logrus.NewEntry(quiet)})
		c.members = append(c.members, m)
	}
	return c
}

func (c *cluster) start() *cluster {
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() { c.members[0].Lead(c.t.Context(), 1) })
	for _, m := range c.members {
		running.Go(func() { m.Run(c.t.Context()) })
	}
	return c
}

func (c *cluster) currentRoute() (Route, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.route, c.rerouted
}

func (c *cluster) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *cluster) reroute(route Route) {
	c.locked(func() {
		close(c.rerouted)
		c.route, c.rerouted = route, make(chan struct{})
	})
}

func (c *cluster) apply(command state.Command) {
	data, err := command.Encode()
	require.NoError(c.t, err)
	index, _ := c.state.Applied()
	refused, err := c.state.Apply([]*raftpb.Entry{{Index: new(index + 1), Data: data}})
	require.NoError(c.t, err)
	require.Empty(c.t, refused)
}

func (c *cluster) addInstance() {
	c.apply(state.Command{SetTopology: &state.Topology{Instances: []state.Instance{{Name: "source"}}}})
}

// fence starts the cluster's first failover, a planned one.
func (c *cluster) fence() {
	c.apply(state.Command{SetFailover: &state.Failover{FailoverSupervision: state.FailoverSupervision{Fences: 1}}})
	c.reroute(fenced(1))
}

type memberRaft struct {
	group.Raft
	member *member
}

func (r memberRaft) Status() raftnode.Status {
	c := r.member.cluster
	status := raftnode.Status{ID: r.member.id, Leader: 1, Term: 1}
	if status.ID == 1 {
		status.Leading = 1
	}
	c.locked(func() { status.Membership.ClusterVersion = c.version })
	for _, m := range c.members {
		status.Membership.Members = append(status.Membership.Members, raftnode.Member{ID: m.id, Name: m.config.Group.Self, PeerURL: fmt.Sprint(m.id)})
	}
	return status
}

// reach waits in vain if one of the members is cut off.
func (c *cluster) reach(ctx context.Context, from, to uint64) error {
	var lost bool
	c.locked(func() { lost = c.cutOff[from] || c.cutOff[to] })
	if lost {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (r memberRaft) ConfirmLeading(ctx context.Context, _ uint64) error {
	return r.member.cluster.reach(ctx, 1, 1)
}

func (r memberRaft) Post(ctx context.Context, peerURL, path string, request, reply any) error {
	c := r.member.cluster
	to := c.members[peerURL[0]-'1']
	c.locked(func() { c.posts++ })
	body, err := json.Marshal(request)
	if err := errors.Join(err, c.reach(ctx, r.member.id, to.id)); err != nil {
		return err
	}
	answer := httptest.NewRecorder()
	to.ServePeer(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(body)))
	return json.Unmarshal(answer.Body.Bytes(), reply)
}

// pass lets time pass in a synctest bubble.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestOnlyAClusterWithUseForLeasesAsksForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, routeTo("a", 0)).start()
		pass(time.Minute)
		c.reroute(routeTo("b", 0))
		pass(time.Minute)
		assert.Zero(t, c.posts)
		assert.Contains(t, c.members[1].Status().WaitReason, "no instances")

		c.addInstance()
		pass(0)
		assert.Equal(t, "b", c.members[1].Status().Source)
	})
}

func TestAnOlderClusterSaysWhomToUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, routeTo("a", 0))
		c.version = raftnode.Version2
		c.start().addInstance()
		pass(time.Second)
		assert.Zero(t, c.posts)
		assert.Contains(t, c.members[1].Status().WaitReason, "needs cluster version 3, and the cluster is at 2: upgrade and start n1, n2")
		require.NoError(t, c.members[0].AwaitClosed(t.Context(), 1))
	})
}

func TestAwaitClosed(t *testing.T) {
	const age = time.Minute
	for name, c := range map[string]struct{ termAge, cutOffFor, want time.Duration }{
		"all confirm":                  {termAge: age},
		"all confirm in a new term":    {termAge: 100 * ms},
		"a member has just been lost":  {age, 50 * ms, leaseBound - 50*ms},
		"a member has long been dead":  {age, 30 * time.Second, 0},
		"one that an earlier term had": {300 * ms, 300 * ms, leaseBound - 300*ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newCluster(t, 3, routeTo("a", 0)).start()
			pass(c.termAge - c.cutOffFor)
			cluster.locked(func() { cluster.cutOff[3] = c.cutOffFor == c.termAge })
			cluster.addInstance()
			pass(0)
			cluster.locked(func() { cluster.cutOff[3] = c.cutOffFor > 0 })
			pass(c.cutOffFor)
			cluster.fence()
			start := time.Now()
			require.NoError(t, cluster.members[0].AwaitClosed(t.Context(), 1))
			assert.Equal(t, c.want, time.Since(start), name)
			for _, m := range cluster.members {
				assert.Empty(t, m.Status().Source, name)
			}
			require.ErrorIs(t, cluster.members[1].AwaitClosed(t.Context(), 1), raftnode.ErrNotLeader)
		})
	}
}

func TestALeaderWithoutAQuorumGrantsNoLeaseEvenToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, routeTo("a", 0)).start()
		c.addInstance()
		pass(time.Second)
		c.locked(func() { c.cutOff[1] = true })
		pass(Lease)
		assert.Contains(t, c.members[0].Status().WaitReason, "no lease")
	})
}

func TestTheHealthRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := routeTo("a", 0)
		route.Replicas, route.Lagging = []Target{{"db2", "b"}}, []Target{{"db3", "c"}}
		c := newCluster(t, 2, held(route)).start()
		m := c.members[1]
		c.addInstance()
		pass(ms)
		require.ErrorContains(t, m.Writable("source"), "does not answer", "it has never been open")

		c.reroute(route)
		pass(0)
		require.NoError(t, errors.Join(m.Writable("source"), m.Readable("source", false), m.Readable("db2", true)))
		require.ErrorContains(t, m.Writable("db2"), "not the source")
		require.ErrorContains(t, m.Readable("source", true), "a replica is readable")
		require.ErrorContains(t, m.Readable("db3", false), "lags")
		require.ErrorContains(t, m.Readable("db9", false), "neither")

		c.reroute(held(route))
		pass(time.Second)
		require.NoError(t, m.Writable("source"), "a short hold")
		pass(time.Second)
		require.Error(t, m.Writable("source"))

		c.reroute(routeTo("a", 0))
		pass(0)
		c.locked(func() { c.cutOff[2] = true })
		pass(2 * time.Second)
		require.NoError(t, errors.Join(m.Writable("source"), m.Readable("source", true)), "an election")
		pass(time.Second)
		require.ErrorContains(t, m.Writable("source"), "no lease")
		require.ErrorContains(t, m.Readable("source", false), "no lease")

		c.locked(func() { c.cutOff[2] = false })
		pass(Renewal)
		require.NoError(t, m.Writable("source"))
		c.fence()
		pass(0)
		require.ErrorContains(t, m.Writable("source"), "a failover is under way")
	})
}

func TestABadMessageIsRefused(t *testing.T) {
	m := newCluster(t, 1, Route{}).members[0]
	for body, want := range map[string]int{"": 400, "{}": 400, `{"lease":{},"push":{}}`: 400, `{"lease":{"member":9}}`: 503} {
		answer := httptest.NewRecorder()
		m.ServePeer(answer, httptest.NewRequest(http.MethodPost, PeerPath, bytes.NewBufferString(body)))
		assert.Equal(t, want, answer.Code, body)
	}
}
