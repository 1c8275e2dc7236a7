package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/jobs/store"
	"binraft/raftnode"
)

const leadInterval = 200 * time.Millisecond

// memberHealth is the result of the leader's health checks of a member.
type memberHealth struct {
	// healthy is the latest result, which has not changed since the time in since.
	healthy bool
	since   time.Time
}

// Lead places and moves jobs until ctx ends.
func (m *Manager) Lead(ctx context.Context) {
	health := map[string]memberHealth{}
	for clock.Sleep(ctx, leadInterval) == nil {
		if len(m.specs()) == 0 {
			health = nil
			m.config.Host.AwaitJobs(ctx)
			continue
		}
		members, asked := m.config.Raft.Status().Membership.Members, time.Now()
		_, errs := m.askAll(ctx, members, askTimeout, request{Op: opHealth})
		former := health
		health = map[string]memberHealth{}
		for i, member := range members {
			s, known := former[member.Name]
			if healthy := errs[i] == nil; !known || healthy != s.healthy {
				s = memberHealth{healthy, asked}
			}
			health[member.Name] = s
		}
		for _, name := range namesOf(m.specs()) {
			m.reassign(ctx, name, members, health)
		}
	}
}

// reassign makes the one change, if any, that a job's assignment needs. What fails is tried again in the next round.
func (m *Manager) reassign(ctx context.Context, name string, members []raftnode.Member, health map[string]memberHealth) {
	specs := m.specs()
	job, log := specs[name], m.config.Logger.WithField("job", name)
	stable := func(member string) bool { return time.Since(health[member].since) > m.config.Patience }
	candidates := slices.DeleteFunc(job.allowed(members), func(member raftnode.Member) bool { return !health[member.Name].healthy })
	best, found := m.choose(candidates, specs, name)
	placeable := found && job.Halted == ""
	lost := job.Assignment != 0 && !health[job.Member].healthy && stable(job.Member)
	onLearner := slices.ContainsFunc(members, func(member raftnode.Member) bool { return member.Name == job.Member && member.StaysLearner() })

	change := func(what string, apply func(*spec, uint64)) {
		if m.edit(ctx, name, func(s *spec, assignment uint64) error {
			if s.Assignment != job.Assignment || s.Halted != job.Halted || s.Home != job.Home || !slices.Equal(s.Members, job.Members) {
				return types.Conflict("the job has changed")
			}
			apply(s, assignment)
			return nil
		}) == nil {
			log.Info(what)
		}
	}
	switch {
	case lost:
		change("the job is taken from "+job.Member+", which has failed", func(s *spec, _ uint64) {
			s.Last = withoutCopyFigures(s.Last)
			s.unassign()
		})
	case placeable && job.Assignment == 0:
		change("the job goes to "+best.Name, func(s *spec, assignment uint64) { s.Member, s.Assignment = best.Name, assignment })
	case placeable && !job.Stopping && !onLearner && best.StaysLearner() && stable(best.Name):
		change("the job leaves "+job.Member+" for a learner", func(s *spec, _ uint64) { s.stop() })
	}
}

// allowed returns those of the members that may run the job.
func (s *spec) allowed(members []raftnode.Member) []raftnode.Member {
	return slices.DeleteFunc(slices.Clone(members), func(member raftnode.Member) bool {
		return s.Home != "" && member.Name != s.Home || s.Members != nil && !slices.Contains(s.Members, member.Name)
	})
}

// choose prefers a learner, as commits wait on the voters; then the fewest jobs; then a member that does not lead.
func (m *Manager) choose(members []raftnode.Member, specs map[string]spec, name string) (raftnode.Member, bool) {
	if len(members) == 0 {
		return raftnode.Member{}, false
	}
	load := map[string]int{}
	for other, s := range specs {
		if other != name && s.Assignment != 0 {
			load[s.Member]++
		}
	}
	cost := map[bool]int{false: 0, true: 1}
	return slices.MinFunc(members, func(a, b raftnode.Member) int {
		return cmp.Or(cost[!a.StaysLearner()]-cost[!b.StaysLearner()], load[a.Name]-load[b.Name], cost[a.Name == m.config.Name]-cost[b.Name == m.config.Name])
	}), true
}

// assignedRegistry refuses every change once a job's assignment is over.
type assignedRegistry struct {
	manager    *Manager
	name       string
	assignment uint64
}

func (r assignedRegistry) Registry() *state.Registry { return r.manager.config.Host.Registry() }

func (r assignedRegistry) UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	return r.manager.config.Host.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		if r.assignment == 0 || r.manager.cache.of(registry)[r.name].Assignment != r.assignment {
			return nil, store.TakenOver()
		}
		return change(registry)
	})
}

// finish ends an assignment at its member's request. If the job was told to stop, its state stays as the user set it, unless it has cut over.
func (m *Manager) finish(ctx context.Context, req request) error {
	err := m.edit(ctx, req.Name, func(s *spec, _ uint64) error {
		if s.Assignment != req.Assignment {
			return store.TakenOver()
		}
		if phase := req.Last.Phase; phase != "" && (phase != applier.Checking || s.Last.Phase == "") {
			s.Last = req.Last
		}
		if s.Last.LastError = ""; !s.Stopping || req.Last.Phase == checkpoint.CutOver {
			s.Halted, s.Last.LastError = req.Halted, req.Last.LastError
		}
		s.unassign()
		return nil
	})
	if errors.Is(err, endpoint.ErrTakenOver) {
		return nil
	}
	return store.Classify(err)
}
