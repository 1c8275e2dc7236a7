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
	"binraft/internal/jobs/child"
	jobstore "binraft/internal/jobs/store"
	"binraft/raftnode"
)

const leadInterval = 200 * time.Millisecond

// standing is what the leader knows of a member.
type standing struct {
	// fit is the member's latest answer, which it has given in every round since since.
	fit   bool
	since time.Time
}

// Lead places and moves jobs until ctx ends.
func (m *Manager) Lead(ctx context.Context) {
	standings := map[string]standing{}
	for clock.Sleep(ctx, leadInterval) == nil {
		if len(m.specs()) == 0 {
			standings = nil
			continue
		}
		members, asked := m.config.Raft.Status().Membership.Members, time.Now()
		_, errs := m.survey(ctx, members, surveyTimeout, request{Op: opHealth})
		former := standings
		standings = map[string]standing{}
		for i, member := range members {
			s, known := former[member.Name]
			if fit := errs[i] == nil; !known || fit != s.fit {
				s = standing{fit, asked}
			}
			standings[member.Name] = s
		}
		for _, name := range namesOf(m.specs()) {
			m.tend(ctx, name, members, standings)
		}
	}
}

// tend makes the one change, if any, that a job's assignment needs. What fails is tried again in the next round.
func (m *Manager) tend(ctx context.Context, name string, members []raftnode.Member, standings map[string]standing) {
	specs := m.specs()
	job, log := specs[name], m.config.Logger.WithField("job", name)
	settled := func(member string) bool { return time.Since(standings[member].since) > m.config.Patience }
	fit := slices.DeleteFunc(job.allowed(members), func(member raftnode.Member) bool { return !standings[member.Name].fit })
	best, found := m.choose(fit, specs, name)
	placeable := found && job.Halted == ""
	lost := job.Turn != 0 && !standings[job.Member].fit && settled(job.Member)
	onLearner := slices.ContainsFunc(members, func(member raftnode.Member) bool { return member.Name == job.Member && staysLearner(member) })

	change := func(what string, apply func(*spec, uint64)) {
		if m.edit(ctx, name, func(s *spec, turn uint64) error {
			if s.Turn != job.Turn || s.Halted != job.Halted || s.Home != job.Home || !slices.Equal(s.Members, job.Members) {
				return types.Conflict("the job has changed")
			}
			apply(s, turn)
			return nil
		}) == nil {
			log.Info(what)
		}
	}
	switch {
	case lost:
		change("the job is taken from "+job.Member+", which has failed", func(s *spec, _ uint64) {
			s.Last = outdated(s.Last)
			s.endTurn()
		})
	case placeable && job.Turn == 0:
		change("the job goes to "+best.Name, func(s *spec, turn uint64) { s.Member, s.Turn = best.Name, turn })
	case placeable && !job.Stopping && !onLearner && staysLearner(best) && settled(best.Name):
		change("the job leaves "+job.Member+" for a learner", func(s *spec, _ uint64) { s.stop() })
	}
}

func staysLearner(member raftnode.Member) bool { return member.Learner && !member.Promote }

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
		if other != name && s.Turn != 0 {
			load[s.Member]++
		}
	}
	cost := func(applies bool) int {
		if applies {
			return 1
		}
		return 0
	}
	return slices.MinFunc(members, func(a, b raftnode.Member) int {
		return cmp.Or(cost(!staysLearner(a))-cost(!staysLearner(b)), load[a.Name]-load[b.Name], cost(a.Name == m.config.Name)-cost(b.Name == m.config.Name))
	}), true
}

// turnRegistry refuses every change once a job's turn is over.
type turnRegistry struct {
	manager *Manager
	name    string
	turn    uint64
}

func (l turnRegistry) Registry() *state.Registry { return l.manager.config.Host.Registry() }

func (l turnRegistry) UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	return l.manager.config.Host.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		if l.turn == 0 || l.manager.cache.of(registry)[l.name].Turn != l.turn {
			return nil, jobstore.TakenOver()
		}
		return change(registry)
	})
}

// store claims or saves a checkpoint that the cluster keeps.
func (m *Manager) store(ctx context.Context, req request) (epoch int64, err error) {
	store := jobstore.Open(turnRegistry{m, req.Name, req.Turn}, prefix+req.Name)
	if req.Call.Op == child.Claim {
		return store.Claim(ctx, 0)
	}
	return 0, store.Under(req.Call.Epoch).Save(ctx, req.Call.Documents)
}

// finish ends a turn at its member's word. The outcome of one that was told to stop does not count.
func (m *Manager) finish(ctx context.Context, req request) error {
	err := m.edit(ctx, req.Name, func(s *spec, _ uint64) error {
		if s.Turn != req.Turn {
			return jobstore.TakenOver()
		}
		if phase := req.Last.Phase; phase != "" && (phase != applier.Checking || s.Last.Phase == "") {
			s.Last = req.Last
		}
		if s.Last.LastError = ""; !s.Stopping || req.Last.Phase == checkpoint.CutOver {
			s.Halted, s.Last.LastError = req.Halted, req.Last.LastError
		}
		s.endTurn()
		return nil
	})
	if errors.Is(err, endpoint.ErrTakenOver) {
		return nil
	}
	return jobstore.Classify(err)
}
