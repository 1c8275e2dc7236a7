package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
	"binraft/raftnode"
)

const (
	maxFileBytes = 256 << 10
	filesTimeout = 5 * time.Second
	stopTimeout  = 3 * child.StopGrace
	resetTimeout = 20 * time.Second
)

// SubmitJob creates a job or replaces its file, and lets it run. Submitting a running job unchanged does nothing.
func (m *Manager) SubmitJob(ctx context.Context, name string, file json.RawMessage) (types.Job, error) {
	if len(file) > maxFileBytes {
		return types.Job{}, types.Invalid("a submitted job is limited to %d KiB; use patterns for its tables", maxFileBytes>>10)
	}
	job, err := jobfile.ParseSubmitted(file, name, "/")
	if err != nil {
		return types.Job{}, types.Invalid("%v", err)
	}
	if job.HasUnrecordedTarget() && job.Checkpoint.Hosts != nil && len(job.Members) != 1 {
		return types.Job{}, types.Invalid("with its checkpoint outside its MySQL target, nothing shuts out a runner that was paused, so the job must not move: name one member under `members`")
	}
	next := spec{Members: job.Members}
	// This is the form in which the registry gives it back.
	if next.File, err = json.Marshal(file); err != nil {
		return types.Job{}, err
	}
	for _, source := range job.Sources {
		if next.Sources = append(next.Sources, source.URL.String()); source.Channel != "" {
			next.Channels = append(next.Channels, source.Channel)
		}
	}
	if err := next.mayUse(ctx); err != nil {
		return types.Job{}, err
	}
	for _, channel := range next.Channels {
		if !m.config.HasChannel(channel) {
			return types.Job{}, types.NoChannel(channel)
		}
	}
	for _, target := range job.Targets {
		for _, shard := range target.Shards {
			next.Targets = append(next.Targets, shard.String())
		}
	}
	members := m.config.Raft.Status().Membership.Members
	for _, named := range job.Members {
		if !slices.ContainsFunc(members, func(member raftnode.Member) bool { return member.Name == named }) {
			return types.Job{}, types.Invalid("members: the cluster has no member %s; `binraft member list` shows them", named)
		}
	}
	if len(job.Files()) > 0 {
		if next.Home, err = m.findHome(ctx, name, next.File, next.allowed(members)); err != nil {
			return types.Job{}, err
		}
	}
	return m.allowRun(ctx, name, func(s *spec) {
		if !bytes.Equal(s.File, next.File) || s.Home != next.Home {
			s.stop()
		}
		s.File, s.Sources, s.Targets, s.Members, s.Channels, s.Home = next.File, next.Sources, next.Targets, next.Members, next.Channels, next.Home
	})
}

// findHome chooses among the members that allow a job's files. A job that has a home keeps it, unless its members leave that out.
func (m *Manager) findHome(ctx context.Context, name string, file json.RawMessage, members []raftnode.Member) (string, error) {
	specs := m.specs()
	if i := slices.IndexFunc(members, func(member raftnode.Member) bool { return member.Name == specs[name].Home }); i >= 0 {
		members = members[i : i+1]
	}
	_, errs := m.askAll(ctx, members, filesTimeout, request{Op: opFiles, Name: name, File: file})
	var accepting []raftnode.Member
	var refusals []string
	for i, member := range members {
		if errs[i] == nil {
			accepting = append(accepting, member)
		} else {
			refusals = append(refusals, fmt.Sprintf("on %s, %v", member.Name, errs[i]))
		}
	}
	if home, found := m.choose(accepting, specs, name); found {
		return home.Name, nil
	}
	refuse := types.Invalid
	if !slices.ContainsFunc(errs, func(err error) bool { return !endpoint.IsRetryable(err) }) {
		refuse = types.Unavailable
	}
	return "", refuse("no member takes the job's files: %s", strings.Join(refusals, "; "))
}

// allowRun changes a job's spec, and in the same update lets the job run.
func (m *Manager) allowRun(ctx context.Context, name string, change func(*spec)) (types.Job, error) {
	if err := m.edit(ctx, name, func(s *spec, _ uint64) error {
		if _, busy := m.deleting.Load(name); busy {
			return errDeleting(name)
		}
		change(s)
		s.Halted, s.Last.LastError = "", ""
		return nil
	}); err != nil {
		return types.Job{}, err
	}
	return m.Job(ctx, name)
}

func errDeleting(name string) error {
	return types.Conflict("job %s is being deleted; try again in a moment", name)
}

// ResumeJob lets a job go on from its checkpoint.
func (m *Manager) ResumeJob(ctx context.Context, name string) (types.Job, error) {
	return m.allowRun(ctx, name, func(*spec) {})
}

// PauseJob returns once the job has stopped, or its member has failed. One that is done or has failed stays so.
func (m *Manager) PauseJob(ctx context.Context, name string) (types.Job, error) {
	var assignment uint64
	if err := m.edit(ctx, name, func(s *spec, _ uint64) error {
		if assignment = s.Assignment; s.Halted == "" {
			s.Halted = types.JobPaused
		}
		s.stop()
		return nil
	}); err != nil {
		return types.Job{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, stopTimeout+m.config.Patience)
	defer cancel()
	for assignment != 0 && m.specs()[name].Assignment == assignment {
		if clock.Sleep(waiting, workInterval/4) != nil {
			return types.Job{}, types.Unavailable("job %s is told to pause, and its member has not yet confirmed that; try again", name)
		}
	}
	return m.Job(ctx, name)
}

// DeleteJob removes a job, its holds and its checkpoint. A target that cannot
// be reached must not keep the job forever, so that gives only a warning.
func (m *Manager) DeleteJob(ctx context.Context, name string) (warning string, err error) {
	if _, busy := m.deleting.LoadOrStore(name, true); busy {
		return "", errDeleting(name)
	}
	defer m.deleting.Delete(name)
	if _, err := m.PauseJob(ctx, name); err != nil {
		return "", err
	}
	// The empty update proves that this member still leads, so no other leader has resumed the job.
	if err := m.config.Host.UpdateRegistry(ctx, func(*state.Registry) (*state.RegistryUpdate, error) { return &state.RegistryUpdate{}, nil }); err != nil {
		return "", err
	}
	s := m.specs()[name]
	if err := m.resetOn(ctx, name, s); err != nil {
		warning = fmt.Sprintf("the job's checkpoint, and its holds through `source.binlog`, may remain; `binraft job reset` removes them: %v", err)
		m.config.Logger.WithField("job", name).Warn(warning)
	}
	return warning, store.Open(m.config.Host, prefix+name).Delete(ctx, s.ownHolds(m.config.Host.Registry(), name)...)
}

func (m *Manager) resetOn(ctx context.Context, name string, s spec) error {
	ctx, cancel := context.WithTimeout(ctx, resetTimeout)
	defer cancel()
	_, err := m.askNearest(ctx, s, request{Op: opReset, Name: name, File: s.File})
	return err
}

// askNearest asks the member that last reached the job's targets, or else this one.
func (m *Manager) askNearest(ctx context.Context, s spec, req request) (reply, error) {
	to := raftnode.Member{Name: m.config.Name}
	members := s.allowed(m.config.Raft.Status().Membership.Members)
	_, errs := m.askAll(ctx, members, askTimeout, request{Op: opHealth})
	for i, member := range members {
		if member.Name == s.Home || errs[i] == nil && member.Name == s.Member {
			to = member
		}
	}
	if s.Home != "" && to.Name != s.Home {
		return reply{}, errors.New("its member has left the cluster")
	}
	return m.ask(ctx, to, req)
}
