package supervisor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

// membersInterval is how often the leader asks the members for their MySQL ports.
const membersInterval = time.Second

// memberAddrs is the members' MySQL addresses, from which instances replicate.
type memberAddrs struct {
	mu sync.Mutex
	// all keeps a silent member's last address. serving has the healthy voters, or else the healthy learners.
	all, serving []string
}

func (m *memberAddrs) get() (all, serving []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.all, m.serving
}

// follow keeps the addresses current while there are instances, until ctx ends.
func (m *memberAddrs) follow(ctx context.Context, g *group.Group, monitor *health.Monitor) {
	var known map[uint64]string
	for g.State.AwaitSettings(ctx, func(s *state.Settings) bool { return len(s.Topology.Instances) > 0 }) != nil {
		members, now := g.Status().Membership.Members, map[uint64]string{}
		var voters, learners []string
		for i, report := range monitor.Reports(ctx, members) {
			member, addr := members[i], report.MySQLAddr
			if report.Received.IsZero() {
				addr = known[member.ID]
			}
			if addr == "" {
				continue
			}
			if now[member.ID] = addr; report.Problem == "" && member.Learner {
				learners = append(learners, addr)
			} else if report.Problem == "" {
				voters = append(voters, addr)
			}
		}
		if known = now; len(voters) == 0 {
			voters = learners
		}
		m.mu.Lock()
		m.all, m.serving = slices.Compact(slices.Sorted(maps.Values(known))), voters
		m.mu.Unlock()
		if clock.Sleep(ctx, membersInterval) != nil {
			return
		}
	}
}
