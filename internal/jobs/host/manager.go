// Package host runs submitted jobs on the cluster's members. The leader assigns each job to a member by writing
// that into the registry, and moves it when the member falls silent. Every member runs a child process for each
// job that is assigned to it, and starts another after a retryable error.
//
// An assignment's number is the registry revision that made it. The leader refuses a checkpoint that comes with
// an older number, so a member that was cut off cannot overwrite the progress of its successor.
package host

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/internal/channel/backlog"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
	"binraft/raftnode"
)

// Host is the member that a manager belongs to.
type Host interface {
	store.Registry
	// Sync waits until this member has applied all that was committed before the call.
	Sync(ctx context.Context) error
	// InTouch fails while this member may not know of a change in the cluster.
	InTouch() error
	// AwaitJobs returns once the registry has a job or a subscription, or ctx has ended.
	AwaitJobs(ctx context.Context)
	OpenPrivatePort(child.Port) (binlog endpoint.URL, closePort func(), err error)
}

// Raft is the member's view of the cluster, and its way to the others.
type Raft interface {
	Status() raftnode.Status
	Post(ctx context.Context, peerURL, path string, request, reply any) error
}

// Config is what a manager needs.
type Config struct {
	Host Host
	Raft Raft
	// Name is this member's. Dir is its directory for the files of jobs, or empty.
	Name, Dir string
	// Channel is the manager's own. HasChannel tells whether the cluster has one of a name.
	Channel     string
	HasChannel  func(name string) bool
	MemoryLimit int64
	Backlog     *backlog.Meter
	// Patience is how long a member may be silent before its jobs move.
	Patience time.Duration
	Logger   logrus.FieldLogger
}

// Manager serves the API's job calls, and places jobs while its member leads. A change fails with types.ErrNotLeader on a follower.
type Manager struct {
	config Config
	cache  specCache
	// deleting has the names of the jobs whose deletion is under way on this leader.
	deleting sync.Map
	worker   *worker
}

// New returns a manager that runs nothing before Work and Lead.
func New(config Config) *Manager {
	m := &Manager{config: config}
	m.worker = &worker{config: config, specs: m.specs, askLeader: m.askLeader, runProcess: child.Parent.Run, runs: map[string]*run{},
		asking: semaphore.NewWeighted(mostAsking)}
	return m
}

// Work runs the jobs that are assigned to this member until ctx ends, and then lets each save.
func (m *Manager) Work(ctx context.Context) { m.worker.work(ctx) }
