package applier

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
)

func scopeOf(job *jobfile.Job) checkpoint.Scope {
	scope := checkpoint.Scope{Tables: job.Tables, Exclude: job.Exclude, Log: job.HasLog(), Mirror: keepsMirror(job), TwoWay: !job.TwoWay.IsZero(),
		Rules: job.RulesDigest()}
	add := func(role string, url endpoint.URL) {
		end := role + " " + url.Scheme
		if url.Can.Tables {
			end += "/" + url.Database()
		}
		scope.Ends = append(scope.Ends, end)
	}
	for _, source := range job.Sources {
		add("source", source.URL)
	}
	for _, target := range job.Targets {
		for _, url := range target.Shards {
			add("target", url)
		}
	}
	return scope
}

// keepsMirror tells a job whose first target has the source's rows under the source's names, by whole transactions.
func keepsMirror(job *jobfile.Job) bool {
	target := job.Targets[0]
	return len(job.Sources) == 1 && len(job.Rules) == 0 && job.Consistency == jobfile.ByTransaction && job.TwoWay.IsZero() &&
		len(target.Shards) == 1 && target.Shards[0].Database() == "" && !slices.Contains(job.Accept, jobfile.AcceptLostCascades)
}

// checkScope refuses a job file that asks for rows which a checkpoint has passed over.
func checkScope(job *jobfile.Job, was checkpoint.Scope) error {
	const fix = "undo that, give the rest a job of its own under another name, or start over with `binraft job reset`"
	scope := scopeOf(job)
	within := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(pattern string) bool { return !slices.Contains(all, pattern) })
	}
	switch {
	case !slices.Equal(was.Ends, scope.Ends) || was.Log != scope.Log || was.TwoWay != scope.TwoWay:
		return fmt.Errorf("job %s has other sources, binlogs, targets, shards or directions than when it began: %s", job.Name, fix)
	case !within(scope.Tables, was.Tables) || !within(was.Exclude, scope.Exclude):
		return fmt.Errorf("job %s may select more tables than when it began, and would miss their rows: %s", job.Name, fix)
	}
	return nil
}

// checkResume refuses a job file that cannot go on from the checkpoint.
func (r *runner) checkResume(ctx context.Context, scope checkpoint.Scope) (err error) {
	was, phase := r.state.Scope, r.state.Phase
	switch err := checkScope(r.job, was); {
	case err != nil:
		return err
	case r.job.Mode == jobfile.ModeIncremental && r.job.OnGap != jobfile.GapResnapshot && (phase == checkpoint.Copying || phase == checkpoint.CatchingUp):
		return fmt.Errorf("the copy of job %s is not finished: run it with mode all or full first", r.job.Name)
	}
	if scope.Matched, err = recallNames(ctx, r); err != nil {
		return err
	} else if was.Rules != scope.Rules {
		r.log.Info("the rules have changed")
	}
	scope.Mirror = scope.Mirror && was.Mirror
	// These stand until checkEdits has passed, whatever is saved before that.
	scope.Rules, scope.Outline = was.Rules, was.Outline
	r.state.Scope = scope
	for i := range r.state.Sources {
		at := &r.state.Sources[i]
		at.Copies = slices.DeleteFunc(at.Copies, func(c *checkpoint.Copy) bool { return !r.inputs[i].rules.Selects(c.Table) })
	}
	return nil
}
