// Package host runs submitted jobs. The leader gives each a turn on a member by writing that into
// the registry, and every member runs a child process for each turn that it finds there under its name.
package host

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/internal/channel/backlog"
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
	// OpenPrivatePort serves the log to one job, and lets it change its hold.
	OpenPrivatePort(job string) (binlog endpoint.URL, closePort func(), err error)
}

// Config is what a manager needs.
type Config struct {
	Host Host
	Raft *raftnode.Node
	// Name is this member's. Dir is its directory for the files of jobs, or empty.
	Name, Dir   string
	MemoryLimit int64
	Backlog     *backlog.Meter
	// Patience is how long a member may be silent before its jobs move.
	Patience time.Duration
	Logger   logrus.FieldLogger
}

// Manager has a member's part in the cluster's jobs. What changes them fails with admin.ErrNotLeader on a follower.
type Manager struct {
	config Config
	cache  specCache
	// deleting has the names of the jobs whose deletion is under way on this leader.
	deleting sync.Map

	mutex sync.Mutex
	// runs are this member's, by job. One stays until its process has ended and its turn is over.
	runs map[string]*run
	// working tells that Work takes turns.
	working bool
}

// New returns a manager that runs nothing before Work and Lead.
func New(config Config) *Manager { return &Manager{config: config, runs: map[string]*run{}} }
