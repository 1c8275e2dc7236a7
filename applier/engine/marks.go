package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// marks returns those of the shards that have some.
func (a *Attempt) marks() map[int]endpoint.Marks {
	marks := map[int]endpoint.Marks{}
	for i, to := range a.router.Shards {
		if to.Writer.Marks != nil {
			marks[i] = to.Writer.Marks
		}
	}
	return marks
}

// lostWrites is a mark that is older than the checkpoint.
type lostWrites struct {
	shard int
	name  string
	// state is nil if the mark is gone.
	state *checkpoint.State
}

// checkMarks makes up for writes that a target has lost since it confirmed them, and then renews the marks.
func (a *Attempt) checkMarks(ctx context.Context) error {
	marks := a.marks()
	if len(marks) == 0 || a.checkpoint.Abandoned {
		return nil
	}
	losses, serial, err := a.findLosses(ctx, marks)
	if err != nil {
		return err
	}
	if oldest, err := a.rewindPoint(ctx, losses); err != nil {
		return err
	} else if oldest != nil {
		return a.rewind(ctx, *oldest)
	}
	for _, loss := range slices.CompactFunc(losses, func(x, y lostWrites) bool { return x.shard == y.shard }) {
		if err := a.rebuildCache(ctx, loss); err != nil {
			return err
		}
	}
	a.checkpoint.UseMarks(marks, a.checkpoint.ID, serial)
	return a.checkpoint.Save(ctx)
}

// findLosses reads the marks that the checkpoint names. It also returns the highest serial that it has seen.
func (a *Attempt) findLosses(ctx context.Context, marks map[int]endpoint.Marks) (losses []lostWrites, serial int64, err error) {
	documents, err := a.checkpoint.LoadDocuments(ctx)
	if err != nil {
		return nil, 0, err
	}
	saved, err := checkpoint.StampOf(documents)
	if err != nil {
		return nil, 0, err
	}
	serial = saved.Serial
	for shard, of := range marks {
		for _, name := range saved.Names[shard] {
			if documents, err = of.Get(ctx, name); err != nil {
				return nil, 0, err
			}
			// A mark that is damaged, or is from before a reset, is as good as none.
			stamp, _ := checkpoint.StampOf(documents)
			if serial = max(serial, stamp.Serial); stamp.ID == saved.ID && stamp.Serial >= saved.Serial {
				continue
			} else if state, _ := checkpoint.Parse(documents); state == nil || stamp.ID != saved.ID {
				losses = append(losses, lostWrites{shard: shard, name: name})
			} else if !a.onlyLogSince(state) || !covers(state, a.checkpoint.State) {
				losses = append(losses, lostWrites{shard, name, state})
			}
		}
	}
	return losses, serial, nil
}

// covers tells whether a checkpoint has every transaction of another.
func covers(state, other *checkpoint.State) bool {
	return slices.EqualFunc(state.Positions(), other.Positions(), gtid.Set.ContainsSet)
}

// onlyLogSince tells whether all that the job has written since an earlier checkpoint has come from the log, which can give it again.
func (a *Attempt) onlyLogSince(was *checkpoint.State) bool {
	now := a.checkpoint.State
	return was.Phase == checkpoint.Streaming && now.Phase == checkpoint.Streaming && len(was.Resyncs)+len(now.Resyncs) == 0 &&
		was.LastRun == now.LastRun && was.Announcements == now.Announcements && reflect.DeepEqual(was.Scope, now.Scope)
}

// rewindPoint returns the mark from which the log makes up for all losses, or nil.
func (a *Attempt) rewindPoint(ctx context.Context, losses []lostWrites) (*lostWrites, error) {
	// Only a target that takes messages can be given any stretch of the log again.
	if slices.ContainsFunc(a.router.Shards, func(to *pipeline.Shard) bool { return !to.URL.Can.Messages }) ||
		slices.ContainsFunc(losses, func(loss lostWrites) bool { return loss.state == nil || !a.onlyLogSince(loss.state) }) {
		return nil, nil
	}
	oldest := slices.IndexFunc(losses, func(loss lostWrites) bool {
		return covers(a.checkpoint.State, loss.state) && !slices.ContainsFunc(losses, func(other lostWrites) bool { return !covers(other.state, loss.state) })
	})
	if oldest < 0 {
		return nil, nil
	}
	for i, src := range a.router.Sources {
		err := src.CheckHistory(ctx, losses[oldest].state.Sources[i].Position)
		if _, purged := errors.AsType[*endpoint.PurgedError](err); purged {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return &losses[oldest], nil
}

// rewind makes a mark the checkpoint, and ends the attempt, so that the next one resumes from there.
func (a *Attempt) rewind(ctx context.Context, to lostWrites) error {
	to.state.Answers = a.checkpoint.Answers
	documents, err := to.state.Documents(true)
	if err != nil {
		return err
	} else if err := a.checkpoint.SaveDocuments(ctx, documents); err != nil {
		return err
	}
	return endpoint.Retryable(fmt.Errorf("%s has lost its latest writes, so the job sends all after %s again",
		a.router.Shards[to.shard].URL, describePosition(to.state.Positions())))
}

// rebuildCache deletes the cache keys of a shard whose lost writes the log cannot replace, and has them copied again. Any other target stops the job.
func (a *Attempt) rebuildCache(ctx context.Context, loss lostWrites) error {
	to := a.router.Shards[loss.shard]
	lost := fmt.Sprintf("%s has lost writes that the job cannot send again, as its key %s is gone", to.URL, loss.name)
	if loss.state != nil {
		lost = fmt.Sprintf("%s has lost writes that the job cannot send again, as its key %s is back at %s", to.URL, loss.name, describePosition(loss.state.Positions()))
	}
	if to.Target.Cache == "" {
		return fmt.Errorf("%s: start over with `binraft job reset`. To go on without them, then also set `mode: incremental` and `start_from: %q`",
			lost, describePosition(a.checkpoint.Positions()))
	}
	a.log.Warnf("%s, so the job deletes its cache keys", lost)
	var tables []model.Name
	for _, merged := range a.router.ByTarget {
		m, err := a.router.MappingOf(merged[0])
		if err == nil {
			err = to.Writer.Empty(ctx, m.Placed[loss.shard])
		}
		if err != nil {
			return fmt.Errorf("%s. Unless it can delete its cache keys, delete them yourself, and start over with `binraft job reset`: %w", lost, err)
		}
		tables = append(tables, merged[0].Name)
	}
	if len(tables) == 0 || !pipeline.Keeps(*to.Target) || a.job.Mode == jobfile.ModeIncremental || a.resyncs.Requests == nil {
		return nil
	}
	return a.resyncs.Requests.AddRequest(ctx, endpoint.ResyncRequest{ID: rand.Text(), Tables: tables})
}
