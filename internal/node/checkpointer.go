package node

import (
	"errors"
	"time"

	"binraft/internal/channel/state"
	"binraft/storage"
)

// A restart replays what came after the last checkpoint.
const (
	checkpointInterval = 10 * time.Second
	// A busy log gets one sooner, after checkpointBytes and checkpointSpacing times the size of the last.
	checkpointBytes   = 32 << 20
	checkpointSpacing = 64
)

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

func newCheckpointer(s *state.State, log *storage.Log, now time.Time) *checkpointer {
	return &checkpointer{state: s, log: log, index: log.Checkpoint().Index, saved: now}
}

// tidy takes the index that Raft knows to be applied, as no later entry may go.
func (c *checkpointer) tidy(now time.Time, raftApplied uint64, stopping bool) error {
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
