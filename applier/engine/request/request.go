// Package request is the operator's side of a resync. It checks a request against a job's checkpoint, leaves it in
// the job's store for a runner to take up, and follows the answer. It claims nothing, and connects only to the store.
// A refusal is a *types.Error.
package request

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/resync"
	"binraft/applier/jobfile"
)

// Job is a job that an operator asks for resyncs. It must be closed.
type Job struct {
	File *jobfile.Job
	// Open opens the job's store, at first and after each failure.
	Open func() (endpoint.StoreParts, error)

	store endpoint.StoreParts
	// id is the ID of the checkpoint that the request was left beside.
	id string
}

// Close closes the store.
func (j *Job) Close() {
	if j.store.Store != nil {
		j.store.Close()
		j.store = endpoint.StoreParts{}
	}
}

func (j *Job) connect() error {
	if j.store.Store != nil {
		return nil
	}
	store, err := j.Open()
	if err == nil {
		j.store = store
	}
	return err
}

// Leave stores a request for the tables that the names stand for.
func (j *Job) Leave(ctx context.Context, names []string) (left types.Resync, err error) {
	if len(names) == 0 {
		return left, types.Invalid("name the tables to copy again")
	} else if err := resync.CheckAskable(j.File); err != nil {
		return left, types.Conflict("job %s cannot resync: %v", j.File.Name, err)
	} else if err := j.connect(); err != nil {
		return left, err
	}
	state, err := checkpoint.Load(ctx, j.store)
	if err != nil {
		return left, err
	} else if err := j.checkState(state); err != nil {
		return left, err
	}
	request := endpoint.ResyncRequest{ID: rand.Text()}
	if request.Tables, err = resolve(ctx, j.File, state, names); err != nil {
		return left, err
	}
	if err := j.store.Requests.AddRequest(ctx, request); errors.Is(err, endpoint.ErrQueueFull) {
		return left, types.Conflict("%v", err)
	} else if err != nil {
		return left, fmt.Errorf("storing the request: %w", err)
	}
	j.id, left = state.ID, types.Resync{Job: j.File.Name, ID: request.ID, State: types.ResyncQueued}
	for _, table := range request.Tables {
		left.Tables = append(left.Tables, table.String())
	}
	return left, nil
}

func (j *Job) checkState(state *checkpoint.State) error {
	switch name := j.File.Name; {
	case state == nil && j.File.StateFile != "" && !j.File.WritesToDatabase():
		return types.Conflict("job %s has no checkpoint in %s: its first run copies every table. If a cluster runs it, give its name and not its file", name, j.File.StoreURL())
	case state == nil:
		return types.Conflict("job %s has no checkpoint, so it has copied nothing yet: its first run copies every table", name)
	case state.Phase == checkpoint.CutOver:
		return types.Conflict("job %s has been cut over, so a resync would replace the target's new rows with the old source's", name)
	case len(state.Sources) != len(j.File.Sources) || state.Scope.TwoWay:
		return types.Conflict("the checkpoint of job %s is of other sources or directions than this file has: give the file that the job runs with", name)
	case j.store.Requests == nil:
		return types.Conflict("%s cannot keep a request: give the job another `checkpoint`", j.File.StoreURL())
	}
	return nil
}

// Look is the Look of a job by its store.
func (j *Job) Look(ctx context.Context) (sight Sight, err error) {
	defer func() {
		if err != nil {
			j.Close()
		}
	}()
	if err := j.connect(); err != nil {
		return sight, err
	}
	// This comes first, or a runner that answers and ends between the two would pass for one that never did.
	running := j.store.Running == nil
	if !running {
		if running, err = j.store.Running(ctx); err != nil {
			return sight, err
		}
	}
	state, err := checkpoint.LoadProgress(ctx, j.store)
	if err != nil {
		return sight, err
	} else if state == nil || state.ID != j.id && j.id != "" {
		return sight, types.Conflict("job %s has been reset, and the request with it", j.File.Name)
	}
	sight = Sight{Answers: progress.Answers(state), Phase: state.Phase, Resyncing: len(state.Resyncs) > 0, Unsure: j.store.Running == nil}
	if !running {
		sight.Stopped = "the job is not running, and does it when it runs again"
	}
	return sight, nil
}
