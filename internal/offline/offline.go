// Package offline works on the data directory of a stopped member: Verify checks it,
// and Recover makes its member a cluster of its own after the quorum is lost.
package offline

import (
	"context"
	"errors"
	"fmt"

	"binraft/internal/channel/checkpoint"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/raftnode"
	"binraft/storage"
)

const replayBatchBytes = 4 << 20

// verify checks one channel's directory, and changes nothing: every frame, and then the binlog that replaying the log gives.
func verify(dir string) (VerifyReport, error) {
	frames, err := storage.Verify(dir, storage.Options{})
	if err != nil {
		return VerifyReport{}, err
	}
	report := VerifyReport{
		Segments: frames.Segments, Bytes: frames.Bytes, FirstIndex: frames.FirstIndex, LastIndex: frames.LastIndex,
		CommitIndex: frames.Commit, TornTail: frames.TornTail,
	}
	err = storage.View(dir, storage.Options{}, func(log *storage.Log) error {
		identity, err := raftnode.LoadIdentity(log)
		if err != nil {
			return err
		}
		report.Member = identity.Name
		return verifyHistory(log, &report)
	})
	return report, err
}

func verifyHistory(log *storage.Log, report *VerifyReport) error {
	replayed := state.New()
	if snapshot := log.Snapshot(); snapshot.Index > 0 {
		if err := replayed.Restore(snapshot.Index, snapshot.Data); err != nil {
			return err
		}
	}
	resumed, err := checkpoint.Load(log)
	if err == nil {
		err = errors.Join(replay(log, replayed, report.CommitIndex), replay(log, resumed, report.CommitIndex))
	}
	if err != nil {
		return err
	}
	whole, short := replayed.Progress(), resumed.Progress()
	if whole.Tail != short.Tail || !whole.Executed.Equal(short.Executed) {
		return fmt.Errorf("the checkpoint leads to %s, and the log itself to %s", short.Executed, whole.Executed)
	}
	report.ExecutedGTIDSet = whole.Executed.String()
	for _, file := range replayed.Files() {
		if err := verifyFile(history.History{State: replayed, Log: log}, file, report); err != nil {
			return err
		}
		report.Files++
	}
	return nil
}

func verifyFile(held history.History, file state.File, report *VerifyReport) error {
	end, checksum := uint64(binlog.FirstOffset), file.Format().Checksum()
	indexed, _ := held.State.Indexed(file.Number)
	err := held.Events(context.Background(), indexed, 0, func(offset uint64, event binlog.Event) bool {
		// Of a split event, the frames' own checksums have to do.
		if event.LogPos() != uint32(offset)+uint32(event.Size()) || checksum && len(event) == event.Size() && !event.Intact() {
			return false
		}
		end = offset + uint64(event.Size())
		report.Events++
		if event.OpensTransaction() {
			report.Transactions++
		}
		return true
	})
	if err == nil && end != file.Size {
		err = fmt.Errorf("the event at %s:%d is damaged", file.Name(), end)
	}
	return err
}

func replay(log *storage.Log, into *state.State, upTo uint64) error {
	for applied, _ := into.Applied(); applied < upTo; applied, _ = into.Applied() {
		entries, err := log.Entries(applied+1, upTo+1, replayBatchBytes)
		if err != nil {
			return err
		}
		if _, err := into.Apply(entries); err != nil {
			return err
		}
	}
	return nil
}

// recoverChannel makes a stopped member the only one of a channel, which has lost
// its quorum for good. All that its log holds then counts as committed, since
// the lost members may have committed it.
func recoverChannel(dir string, dryRun bool) (RecoverReport, error) {
	report := RecoverReport{DryRun: dryRun, DroppedMembers: []string{}}
	var alone raftnode.Identity
	err := storage.View(dir, storage.Options{}, func(log *storage.Log) error {
		identity, err := raftnode.LoadIdentity(log)
		if err != nil {
			return err
		}
		recovered, err := checkpoint.Load(log)
		if err != nil {
			return err
		}
		if err := replay(log, recovered, log.LastIndex()); err != nil {
			return err
		}
		if report.LastTerm, err = log.Term(log.LastIndex()); err != nil {
			return err
		}
		report.Member, report.LastIndex, report.ExecutedGTIDSet = identity.Name, log.LastIndex(), recovered.Progress().Executed.String()
		for _, other := range identity.Membership.Members {
			if other.ID != identity.ID {
				report.DroppedMembers = append(report.DroppedMembers, other.Name)
			}
		}
		alone = identity.Alone(log.LastIndex())
		return nil
	})
	if err != nil || dryRun {
		return report, err
	}
	log, err := storage.Open(dir, storage.Options{})
	if err != nil {
		return report, err
	}
	return report, errors.Join(alone.Save(log), log.Close())
}
