package engine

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

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

const holdInterval = 3 * time.Second

// holds keeps the sources' logs from the job's checkpoint on.
//
// A hold belongs to the job whose checkpoint has the same ID. The ID is saved before a hold names
// it, so a crash leaves at worst a checkpoint without a hold, which the next run takes.
type holds struct {
	job        *jobfile.Job
	log        logrus.FieldLogger
	checkpoint *checkpoint.Keeper
	// all is empty for a job without a log.
	all []jobHold
	// id is the checkpoint's ID, or the one that a new job's will get.
	id string
}

// jobHold is a job's hold on the log of one of its sources.
type jobHold struct {
	endpoint.Hold
	source int
}

func newHolds(job *jobfile.Job, options Options, keeper *checkpoint.Keeper) *holds {
	h := &holds{job: job, log: options.Log, checkpoint: keeper}
	for i := 0; job.HasLog() && i < len(job.Sources); i++ {
		if hold := options.Connectors.OpenChanges(endpoint.ChangeSettings{Job: job.Name, URL: job.Sources[i].Binlog, Source: i}).Hold; hold != nil {
			h.all = append(h.all, jobHold{hold, i})
		}
	}
	return h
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
	return fmt.Errorf("job %s does not run: %w. If an edit has moved this job's checkpoint, as of `checkpoint` or `exactly_once`, "+
		"undo it, reset the job, and then edit it again. If this job has lost its checkpoint, restore that, or start over with `binraft job reset` "+
		"(`job delete` for a submitted job); `binraft hold list` shows how far it had come. If the hold is another job's, give this one another name. "+
		"If that job is abandoned, remove its hold with `binraft hold delete`", job.Name, cause)
}

// claim comes before a job touches anything. It stops a new job whose name is taken, and one whose hold another has.
func (h *holds) claim(ctx context.Context) error {
	if h.checkpoint.State == nil || h.checkpoint.ID == "" {
		if err := h.chooseID(ctx); err != nil || h.checkpoint.State == nil {
			return err
		}
		h.checkpoint.ID = h.id
		if err := h.checkpoint.Save(ctx); err != nil {
			return err
		}
	}
	h.id = h.checkpoint.ID
	return h.take(ctx)
}

// chooseID names a new job, or one whose checkpoint was last written by a release that kept no ID.
func (h *holds) chooseID(ctx context.Context) error {
	h.id = rand.Text()
	for _, hold := range h.all {
		switch owner, err := hold.Owner(ctx); {
		case err != nil:
			return fmt.Errorf("looking for the job's hold: %w", err)
		case owner == nil:
		case h.checkpoint.State == nil || !isOwn(*owner, h.job, h.checkpoint.State):
			return errNameTaken(h.job, &endpoint.HoldOwnedError{Name: hold.Name(), Owner: *owner})
		case owner.ID != "":
			h.id = owner.ID
		}
	}
	return nil
}

// take creates or moves the job's holds.
func (h *holds) take(ctx context.Context) error {
	return h.set(ctx, endpoint.Hold.Take, h.checkpoint.KeptFrom())
}

// move takes the holds that exist up to the latest checkpoint.
func (h *holds) move(ctx context.Context) error {
	return h.set(ctx, endpoint.Hold.Move, *h.checkpoint.Kept.Load())
}

func (h *holds) set(ctx context.Context, set func(endpoint.Hold, context.Context, endpoint.HoldOwner, gtid.Set) error, positions []gtid.Set) error {
	owner := endpoint.HoldOwner{ID: h.id, Checkpoint: checkpointPlace(h.job)}
	for _, hold := range h.all {
		err := set(hold, ctx, owner, positions[hold.source])
		if isOwned(err) {
			return errNameTaken(h.job, err)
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

// while calls work, and moves the job's holds along with its checkpoint. It ends work if one is lost.
// A hold that was removed is taken again by the next attempt, once its claim has shown that the job goes on.
func (h *holds) while(ctx context.Context, work func(context.Context) error) error {
	if !h.checkpoint.Scope.Log {
		return work(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var holding sync.WaitGroup
	var lost error
	holding.Go(func() {
		for failing := false; clock.Sleep(ctx, holdInterval) == nil; {
			err := h.move(ctx)
			if errors.Is(err, endpoint.ErrHoldGone) {
				err = endpoint.Retryable(err)
			} else if !isOwned(err) {
				// A hold that stays behind only keeps more than is needed.
				if err != nil && !failing && ctx.Err() == nil {
					h.log.Warn(err)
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

// release lets the clusters purge what the job needed, and leaves the holds of other jobs alone.
func (h *holds) release(ctx context.Context, state *checkpoint.State) {
	for _, hold := range h.all {
		owner, err := hold.Owner(ctx)
		if err == nil && owner == nil {
			owner = &endpoint.HoldOwner{} // the member may be unable to tell
		}
		if err == nil && isOwn(*owner, h.job, state) {
			err = hold.Release(ctx, *owner)
		}
		if err != nil {
			h.log.Warnf("the cluster keeps its log for this job until `binraft hold delete %s`: %v", hold.Name(), err)
		}
	}
}
