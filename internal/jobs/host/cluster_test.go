package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/channel/state"
	"binraft/internal/jobs/child"
	"binraft/raftnode"
)

const patience = 3 * time.Second

// testCluster is real managers over one registry in memory. The first member leads. Time is synctest's.
type testCluster struct {
	*testing.T
	leader     *Manager
	membership raftnode.Membership
	members    map[string]*testMember
	// started gets each child process that a member starts.
	started chan *testProcess
	// resetErr is how a child that resets a job ends.
	resetErr chan error

	mutex    sync.Mutex
	registry *state.Registry
}

// testMember is the Host and the Raft of one manager.
type testMember struct {
	cluster *testCluster
	manager *Manager
	// silent keeps the member's requests, and those to it, from arriving.
	silent atomic.Bool
	// cutOff is what its Status reports, as a time.Duration.
	cutOff atomic.Int64
}

// testProcess stands in for a child. It runs until it gets its result, or is told to stop.
type testProcess struct {
	child.Parent
	member string
	at     time.Time
	result chan error
	exited atomic.Bool
}

func withCluster(t *testing.T, members []raftnode.Member, test func(*testCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &testCluster{T: t, members: map[string]*testMember{}, registry: &state.Registry{},
			started: make(chan *testProcess, 100), resetErr: make(chan error)}
		log, _ := logtest.NewNullLogger()
		for i, member := range members {
			member.ID, member.PeerURL = uint64(i+1), member.Name
			c.membership.Members = append(c.membership.Members, member)
			m := &testMember{cluster: c}
			m.manager = New(Config{Host: m, Raft: m, Name: member.Name, Patience: patience, Logger: log})
			m.manager.worker.runProcess = m.runProcess
			c.members[member.Name] = m
		}
		c.leader = c.members[members[0].Name].manager
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		for _, m := range c.members {
			running.Go(func() { m.manager.Work(t.Context()) })
		}
		running.Go(func() { c.leader.Lead(t.Context()) })
		test(c)
	})
}

func voters(names ...string) (members []raftnode.Member) {
	for _, name := range names {
		members = append(members, raftnode.Member{Name: name})
	}
	return members
}

func (m *testMember) runProcess(parent child.Parent, _, wanted context.Context, task child.Task) error {
	if task.Reset {
		return <-m.cluster.resetErr
	}
	p := &testProcess{Parent: parent, member: m.manager.config.Name, at: time.Now(), result: make(chan error)}
	defer p.exited.Store(true)
	parent.Progress(types.JobProgress{Phase: "checking"})
	m.cluster.started <- p
	select {
	case err := <-p.result:
		return err
	case <-wanted.Done():
		return endpoint.Retryable(errors.New("told to stop"))
	}
}

func (m *testMember) Registry() *state.Registry {
	m.cluster.mutex.Lock()
	defer m.cluster.mutex.Unlock()
	return m.cluster.registry
}

func (m *testMember) UpdateRegistry(_ context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	c := m.cluster
	if m.manager != c.leader {
		return types.ErrNotLeader
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	update, err := change(c.registry)
	if update != nil && err == nil {
		c.registry = c.registry.With(update)
	}
	return err
}

func (m *testMember) Sync(context.Context) error { return m.InTouch() }

func (m *testMember) InTouch() error {
	if m.silent.Load() {
		return errors.New("no answer")
	}
	return nil
}

func (m *testMember) AwaitJobs(context.Context) {}

func (m *testMember) OpenPrivatePort(child.Port) (endpoint.URL, func(), error) {
	return endpoint.URL{}, nil, errors.New("a test's process needs no port")
}

func (m *testMember) Status() raftnode.Status {
	return raftnode.Status{Leader: 1, Membership: m.cluster.membership, CutOff: time.Duration(m.cutOff.Load())}
}

func (m *testMember) Post(ctx context.Context, peerURL, path string, request, reply any) error {
	to := m.cluster.members[peerURL]
	body, err := json.Marshal(request)
	if err := errors.Join(err, m.InTouch(), to.InTouch()); err != nil {
		return err
	}
	recorder := httptest.NewRecorder()
	to.manager.ServePeer(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(body)))
	return json.Unmarshal(recorder.Body.Bytes(), reply)
}

// jobFile returns a job with more keys, each with a comma before it. Nothing connects to its URLs.
func jobFile(more string) json.RawMessage {
	return []byte(`{"source":{"url":"mysql://app@127.0.0.1:1"},"target":{"url":"mysql://app@127.0.0.1:2"},"tables":["shop.*"]` + more + `}`)
}

// submit returns the job's next process.
func (c *testCluster) submit(name, more string) *testProcess {
	c.Helper()
	_, err := c.leader.SubmitJob(c.Context(), name, jobFile(more))
	require.NoError(c, err)
	return c.next()
}

func (c *testCluster) next() *testProcess {
	c.Helper()
	select {
	case p := <-c.started:
		return p
	case <-time.After(time.Minute):
		require.FailNow(c, "no process has started")
		return nil
	}
}

// requireNoStart lets more time pass than any pause or move takes.
func (c *testCluster) requireNoStart() {
	c.Helper()
	select {
	case p := <-c.started:
		require.FailNow(c, "a process has started on "+p.member)
	case <-time.After(longestBackoff + patience):
	}
}

func (c *testCluster) job(name string) types.Job {
	c.Helper()
	synctest.Wait()
	job, err := c.leader.Job(c.Context(), name)
	require.NoError(c, err)
	return job
}
