package engine

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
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

// checkScope refuses a job file that is not an edit of the one which a checkpoint was made for.
func checkScope(job *jobfile.Job, was checkpoint.Scope) error {
	const fix = "undo that, give the rest a job of its own under another name, or start over with `binraft job reset`"
	scope := scopeOf(job)
	switch {
	case !slices.Equal(was.Ends, scope.Ends) || was.Log != scope.Log || was.TwoWay != scope.TwoWay:
		return fmt.Errorf("job %s has other sources, binlogs, targets, shards or directions than when it began: %s", job.Name, fix)
	case !rules.Overlap(scope.Tables, was.Tables):
		return fmt.Errorf("job %s selects none of the tables that it has so far, so its checkpoint may be that of another job: %s", job.Name, fix)
	}
	return nil
}

// checkResume refuses a job file that cannot go on from the checkpoint.
func (a *Attempt) checkResume(ctx context.Context, scope checkpoint.Scope) (err error) {
	was, phase := a.checkpoint.Scope, a.checkpoint.Phase
	switch err := checkScope(a.job, was); {
	case err != nil:
		return err
	case a.job.Mode == jobfile.ModeIncremental && a.job.OnGap != jobfile.GapResnapshot && (phase == checkpoint.Copying || phase == checkpoint.CatchingUp):
		return fmt.Errorf("the copy of job %s is not finished: run it with mode all or full first", a.job.Name)
	}
	if err := a.extendCatalogs(ctx); err != nil {
		return err
	} else if scope.Matched, err = recallNames(ctx, a.router, a.openReaders); err != nil {
		return err
	} else if was.Rules != scope.Rules {
		a.log.Info("the rules have changed")
	}
	scope.Mirror = scope.Mirror && was.Mirror
	// These stand until followEdits is through, whatever is saved before that.
	scope.Tables, scope.Exclude, scope.Rules, scope.Outline = was.Tables, was.Exclude, was.Rules, was.Outline
	a.checkpoint.Scope = scope
	return nil
}

// Two jobs of one name that write to one server meet in one checkpoint, and so have one ID.
// Only what they select and where they write it tells them apart.

// CheckScope fails if the job's store has a checkpoint of its name that its file does not fit.
// It claims nothing, and leaves a store that cannot be read to the run.
func CheckScope(ctx context.Context, job *jobfile.Job, connectors connector.Table) error {
	if job.StoreURL().IsZero() {
		return nil
	}
	store, err := connectors.OpenStore(ctx, job.StoreURL(), job.Name)
	if err != nil {
		return nil
	}
	defer store.Close()
	if state, _ := checkpoint.LoadProgress(ctx, store); state != nil {
		return checkScope(job, state.Scope)
	}
	return nil
}

// checkNotRunning refuses to reset a checkpoint that the job's file does not fit, while a runner works from it.
func checkNotRunning(ctx context.Context, job *jobfile.Job, store endpoint.StoreParts, state *checkpoint.State) error {
	if store.Running == nil || checkScope(job, state.Scope) == nil && !widens(job, state.Scope) {
		return nil
	}
	if running, err := store.Running(ctx); err != nil || !running {
		return err
	}
	return fmt.Errorf("a job named %s is running with other tables or ends than this file has: "+
		"if that is another job, give this one another name; if not, stop it, and reset again", job.Name)
}
