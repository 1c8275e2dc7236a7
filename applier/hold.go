package applier

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// A hold belongs to the job whose checkpoint has the same ID. The ID is saved before a hold names
// it, so a crash leaves at worst a checkpoint without a hold, which the next run takes.

const holdInterval = 3 * time.Second

// holds returns the job's holds, by source. The sources of a job that only copies have none.
func (r *runner) holds() (holds []jobHold) {
	for i := 0; r.job.HasLog() && i < len(r.job.Sources); i++ {
		if hold := r.options.Connectors.OpenChanges(endpoint.ChangeSettings{Job: r.job.Name, URL: r.job.Sources[i].Binlog, Source: i}).Hold; hold != nil {
			holds = append(holds, jobHold{hold, i})
		}
	}
	return holds
}

// jobHold is a job's hold on the log of one of its sources.
type jobHold struct {
	endpoint.Hold
	source int
}

// checkpointPlace names the job's store, or is "" for a checkpoint that a cluster keeps.
func checkpointPlace(job *jobfile.Job) string {
	url := job.StoreURL()
	place := url.Scheme + "://" + strings.Join(url.Hosts, ",")
	switch {
	case url.IsZero():
		return ""
	case url.Hosts == nil:
		// Without these two, a job is at worst not recognised, and its hold is left to the operator.
		path, _ := filepath.Abs(url.Path)
		host, _ := os.Hostname()
		place = path + " on " + host
	case !url.Can.PathIsSchema:
		place += url.Path
	}
	return strings.ToValidUTF8(place[max(0, len(place)-types.MaxHoldOwnerBytes):], "")
}

// isOwn tells whether a hold was made by this job. state is nil if the job has no checkpoint.
func isOwn(owner endpoint.HoldOwner, job *jobfile.Job, state *checkpoint.State) bool {
	if state != nil && (owner.ID == "" || owner.ID == state.ID) {
		return true
	}
	return owner.Checkpoint != "" && owner.Checkpoint == checkpointPlace(job)
}

func errNameTaken(job *jobfile.Job, cause error) error {
	return fmt.Errorf("job %s does not run: %w. If this job has lost its checkpoint, restore that, or start over with `binraft job reset` "+
		"(`job delete` for a submitted job); `binraft hold list` shows how far it had come. If the hold is another job's, give this one another name. "+
		"If that job is abandoned, remove its hold with `binraft hold delete`", job.Name, cause)
}

// claimHolds comes before a job touches anything. It stops a new job whose name is taken, and one whose hold another has.
func (r *runner) claimHolds(ctx context.Context) error {
	if r.state != nil && r.needsNoMoreLog() {
		return nil
	}
	if r.state == nil || r.state.ID == "" {
		if err := r.chooseID(ctx); err != nil || r.state == nil {
			return err
		}
		r.state.ID = r.id
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	r.id = r.state.ID
	return r.hold(ctx, r.positions())
}

// chooseID names a new job, or one whose checkpoint was last written by a release that kept no ID.
func (r *runner) chooseID(ctx context.Context) error {
	r.id = rand.Text()
	for _, h := range r.holds() {
		switch owner, err := h.Owner(ctx); {
		case err != nil:
			return fmt.Errorf("looking for the job's hold: %w", err)
		case owner == nil:
		case r.state == nil || !isOwn(*owner, r.job, r.state):
			return errNameTaken(r.job, &endpoint.HoldOwnedError{Name: h.Name(), Owner: *owner})
		case owner.ID != "":
			r.id = owner.ID
		}
	}
	return nil
}

// hold creates or moves the job's holds.
func (r *runner) hold(ctx context.Context, positions []gtid.Set) error {
	return r.setHolds(ctx, endpoint.Hold.Take, positions)
}

// moveHolds takes the holds that exist up to the latest checkpoint.
func (r *runner) moveHolds(ctx context.Context) error {
	return r.setHolds(ctx, endpoint.Hold.Move, *r.saver.held.Load())
}

func (r *runner) setHolds(ctx context.Context, set func(endpoint.Hold, context.Context, endpoint.HoldOwner, gtid.Set) error, positions []gtid.Set) error {
	owner := endpoint.HoldOwner{ID: r.id, Checkpoint: checkpointPlace(r.job)}
	for _, h := range r.holds() {
		err := set(h, ctx, owner, positions[h.source])
		if isOwned(err) {
			return errNameTaken(r.job, err)
		} else if err != nil {
			return fmt.Errorf("registering the job's position with the cluster: %w", err)
		}
	}
	return nil
}

func isOwned(err error) bool {
	_, owned := errors.AsType[*endpoint.HoldOwnedError](err)
	return owned
}

// whileHeld calls work, and moves the job's holds along with its checkpoint. It ends work if one is lost.
// A hold that was removed is taken again by the next attempt, once its claim has shown that the job goes on.
func (r *runner) whileHeld(ctx context.Context, work func(context.Context) error) error {
	if !r.state.Scope.Log {
		return work(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var holding sync.WaitGroup
	var lost error
	holding.Go(func() {
		for failing := false; clock.Sleep(ctx, holdInterval) == nil; {
			err := r.moveHolds(ctx)
			if errors.Is(err, endpoint.ErrHoldGone) {
				err = endpoint.Retryable(err)
			} else if !isOwned(err) {
				// A hold that stays behind only keeps more than is needed.
				if err != nil && !failing && ctx.Err() == nil {
					r.log.Warn(err)
				}
				failing = err != nil
				continue
			}
			lost = err
			cancel()
		}
	})
	err := work(ctx)
	cancel()
	if holding.Wait(); err != nil && lost != nil {
		return lost
	}
	return err
}

// needsNoMoreLog tells a job that has ended with its copy. One that only this run limits to mode full will go on.
func (r *runner) needsNoMoreLog() bool {
	return r.job.OnlyCopies && r.job.Mode == jobfile.ModeFull && r.state.Phase == checkpoint.Streaming && !r.state.Abandoned
}

// admitReset returns the checkpoint that a reset is about to remove, if any. It refuses
// the reset of a job that has nothing of its own, and only shares the name of another.
func (r *runner) admitReset(ctx context.Context) (*checkpoint.State, error) {
	state, err := checkpoint.LoadProgress(ctx, r.store)
	if endpoint.IsRetryable(err) {
		return nil, err
	} else if err != nil {
		return &checkpoint.State{}, nil // a reset also mends a damaged checkpoint
	} else if state != nil {
		return state, spareNamesake(ctx, r.job, r.store, state)
	}
	for _, h := range r.holds() {
		// What cannot be asked now is not released either.
		if owner, _ := h.Owner(ctx); owner != nil && !isOwn(*owner, r.job, nil) {
			return nil, fmt.Errorf("job %s has no checkpoint to reset, and %w, which is not known to be its own. If that is another job's, "+
				"give this one another name; if not, remove it with `binraft hold delete %s`", r.job.Name, &endpoint.HoldOwnedError{Name: h.Name(), Owner: *owner}, h.Name())
		}
	}
	return nil, nil
}

// release lets the clusters purge what the job needed, and leaves the holds of other jobs alone.
func (r *runner) release(ctx context.Context, state *checkpoint.State) {
	for _, h := range r.holds() {
		owner, err := h.Owner(ctx)
		if err == nil && owner == nil {
			owner = &endpoint.HoldOwner{} // the member may be unable to tell
		}
		if err == nil && isOwn(*owner, r.job, state) {
			err = h.Release(ctx, *owner)
		}
		if err != nil {
			r.log.Warnf("the cluster keeps its log for this job until `binraft hold delete %s`: %v", h.Name(), err)
		}
	}
}
