// Package checkpoint saves a member's replicated state beside its log now and then, so that a restart
// replays only the end of the log. It also frees the segments of purged files.
package checkpoint

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/storage"
)

const (
	pollInterval       = 100 * time.Millisecond
	idleInterval       = 3 * time.Second
	checkpointInterval = 10 * time.Second
	// A busy log gets one sooner, after checkpointBytes and checkpointSpacing times the size of the last.
	checkpointBytes   = 32 << 20
	checkpointSpacing = 64
)

// Load returns the state of the log's checkpoint, or else of its snapshot, or else the empty one.
func Load(log *storage.Log) (*state.State, error) {
	loaded := state.New()
	if checkpoint := log.Checkpoint(); checkpoint.Index > 0 {
		return loaded, loaded.Restore(checkpoint.Index, checkpoint.Data)
	}
	if snapshot := log.Snapshot(); snapshot.Index > 0 {
		return loaded, loaded.Restore(snapshot.Index, snapshot.Data)
	}
	return loaded, nil
}

// Run saves checkpoints, and a last one when ctx ends. raftApplied returns the index that Raft knows to be applied.
func Run(ctx context.Context, s *state.State, log *storage.Log, raftApplied func() uint64, logger *logrus.Entry) {
	c := &checkpointer{state: s, log: log, index: log.Checkpoint().Index, saved: time.Now()}
	var reported string
	var seen state.Tail
	for stopping := false; !stopping; {
		if tail, _ := s.Tail(); tail == seen && s.PurgeIndex() < log.FirstIndex() {
			s.Rest(ctx, tail, s.Settings(), idleInterval)
		} else {
			seen = tail
			_ = clock.Sleep(ctx, pollInterval)
		}
		stopping = ctx.Err() != nil
		if err := c.step(time.Now(), raftApplied(), stopping); err == nil {
			reported = ""
		} else if err.Error() != reported {
			reported = err.Error()
			logger.WithError(err).Error("cannot save a checkpoint or free purged segments")
		}
	}
}

// checkpointer saves the state, and drops the part of the log that is purged. Except at a stop, it saves
// only once the log has grown by the size of the last checkpoint, so checkpoints cost no more than the log.
type checkpointer struct {
	state *state.State
	log   *storage.Log

	// These describe the last checkpoint. size is 0 until this process has saved one.
	index        uint64
	appliedBytes int64
	size         int64
	saved        time.Time
}

// step saves and compacts if either is due. No entry after raftApplied may be dropped.
func (c *checkpointer) step(now time.Time, raftApplied uint64, stopping bool) error {
	var snapshot []byte
	purgePoint := c.state.PurgeIndex()
	if purgePoint >= c.log.FirstIndex() {
		purgePoint, snapshot = c.state.PurgePoint()
	}
	purging := purgePoint >= c.log.FirstIndex() && purgePoint <= raftApplied
	index, appliedBytes := c.state.Applied()
	grown := appliedBytes - c.appliedBytes
	wanted := purging || now.Sub(c.saved) > checkpointInterval || grown > max(checkpointBytes, checkpointSpacing*c.size)
	var err error
	if index != c.index && (stopping || wanted && grown >= c.size) {
		err = c.save(now, appliedBytes)
	}
	if purging {
		// This needs no checkpoint: a restart starts from the snapshot if that is newer.
		err = errors.Join(err, c.log.Compact(purgePoint, snapshot))
	}
	return err
}

func (c *checkpointer) save(now time.Time, appliedBytes int64) error {
	index, data, err := c.state.Checkpoint()
	if err == nil {
		err = c.log.SaveCheckpoint(storage.Checkpoint{Index: index, Data: data})
	}
	if err == nil {
		c.index, c.appliedBytes, c.size, c.saved = index, appliedBytes, int64(len(data)), now
	}
	return err
}
