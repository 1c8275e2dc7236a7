package applier

import (
	"context"
	"fmt"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
)

// Two jobs of one name that write to one server meet in one checkpoint, and so have one ID.
// Only what they select and where they write it tells them apart.

// CheckScope fails if the job's store has a checkpoint of its name that its file does not fit.
// It claims nothing, and leaves a store that cannot be read to the run.
func CheckScope(ctx context.Context, job *jobfile.Job) error { return checkStoredScope(ctx, job, nil) }

func checkStoredScope(ctx context.Context, job *jobfile.Job, connectors connector.Table) error {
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

// spareNamesake refuses to reset a checkpoint that the job's file does not fit, while a runner works from it.
func spareNamesake(ctx context.Context, job *jobfile.Job, store endpoint.StoreParts, state *checkpoint.State) error {
	if store.Running == nil || checkScope(job, state.Scope) == nil {
		return nil
	}
	if running, err := store.Running(ctx); err != nil || !running {
		return err
	}
	return fmt.Errorf("a job named %s is running with other tables or ends than this file has: "+
		"if that is another job, give this one another name; if not, stop it, and reset again", job.Name)
}
