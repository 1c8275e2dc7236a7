package host

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/mysql/gtid"
	"binraft/raftnode"
)

// Jobs lists the jobs that this member knows of, with progress from the members that run them.
func (m *Manager) Jobs(ctx context.Context) ([]types.Job, error) {
	specs := maps.Clone(m.specs())
	maps.DeleteFunc(specs, func(_ string, s spec) bool { return s.mayUse(ctx) != nil })
	return m.describe(ctx, specs), nil
}

// Job describes one job.
func (m *Manager) Job(ctx context.Context, name string) (types.Job, error) {
	s, exists := m.specs()[name]
	if !exists {
		return types.Job{}, errNoJob(name)
	} else if err := s.mayUse(ctx); err != nil {
		return types.Job{}, err
	}
	return m.describe(ctx, map[string]spec{name: s})[0], nil
}

func (m *Manager) describe(ctx context.Context, specs map[string]spec) []types.Job {
	busy := map[string]bool{}
	for _, s := range specs {
		busy[s.Member] = busy[s.Member] || s.Assignment != 0
	}
	members := slices.DeleteFunc(slices.Clone(m.config.Raft.Status().Membership.Members), func(member raftnode.Member) bool { return !busy[member.Name] })
	replies, errs := m.askAll(ctx, members, askTimeout, request{Op: opProgress})

	jobs := []types.Job{}
	for _, name := range namesOf(specs) {
		s := specs[name]
		job := types.Job{Name: name, State: cmp.Or(s.Halted, types.JobPending), Member: s.Member, Members: s.Members, Sources: s.Sources, Targets: s.Targets, JobProgress: s.Last}
		if s.Home != "" {
			job.Members = []string{s.Home}
		}
		// The lag with which an assignment ended says nothing of now.
		if job.LagSeconds, job.StreamLagSeconds = nil, nil; s.Assignment != 0 {
			job.JobProgress = withoutCopyFigures(job.JobProgress)
		}
		switch i := slices.IndexFunc(members, func(member raftnode.Member) bool { return member.Name == s.Member }); {
		case s.Assignment == 0 || i < 0:
		case errs[i] != nil:
			job.LastError = errs[i].Error()
		case replies[i].Runs[name].Assignment == s.Assignment:
			r := replies[i].Runs[name]
			if r.Live || r.Progress.LastError != "" {
				job.JobProgress = r.Progress
			}
			if r.Live && !s.Stopping {
				job.State = types.JobRunning
			}
		}
		// A copy that goes well has no lag to tell yet.
		if job.State == types.JobDone || job.Phase == checkpoint.Copying && job.State == types.JobRunning && job.LastError == "" {
			job.LagSeconds = nil
		} else if job.LagSeconds == nil || *job.LagSeconds == 0 {
			// A job that is still reading a large transaction has nothing to apply yet, and is behind all the same.
			job.LagSeconds = cmp.Or(m.lagInLog(ctx, job), job.LagSeconds)
		}
		countResyncs(&job.JobProgress)
		jobs = append(jobs, job)
	}
	return jobs
}

// countResyncs tells the two lags apart. A table that waits for its resync grows older whether or not the job runs.
func countResyncs(progress *types.JobProgress) {
	if progress.ResyncingTables == 0 || progress.StreamLagSeconds == nil {
		progress.StreamLagSeconds = progress.LagSeconds
	}
	for _, resync := range progress.Resyncs {
		if age := time.Since(resync.Since).Round(time.Millisecond).Seconds(); !resync.Since.IsZero() && (progress.LagSeconds == nil || age > *progress.LagSeconds) {
			progress.LagSeconds = new(max(age, 0))
		}
	}
}

// withoutCopyFigures drops an earlier assignment's copy figures, which a later one may have passed, so that a copy never seems to go backwards.
func withoutCopyFigures(progress types.JobProgress) types.JobProgress {
	if progress.Phase == checkpoint.Copying {
		progress.CopyPercent, progress.Tables = nil, nil
	}
	return progress
}

// lagInLog is the lag of a job by its position, if it follows this cluster's log.
func (m *Manager) lagInLog(ctx context.Context, job types.Job) *float64 {
	hold, held := m.config.Host.Registry().Holds[job.Name]
	reported, err := gtid.Parse(job.ExecutedGTIDSet)
	if err != nil || !held || len(job.Sources) != 1 || !hold.Submitted && reported.Intersect(hold.Position).Empty() {
		return nil
	}
	return m.config.Backlog.LagSeconds(ctx, hold.Position.Union(reported), job.Phase != checkpoint.Streaming)
}
