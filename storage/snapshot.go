package storage

import (
	"bytes"
	"fmt"
	"slices"
)

// InstallSnapshot durably replaces the whole log with a leader's snapshot.
func (l *Log) InstallSnapshot(s Snapshot) error {
	l.purgeMu.Lock()
	defer l.purgeMu.Unlock()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if s.Index < l.hard.Commit {
		return fmt.Errorf("cannot install a snapshot at entry %d: the log is committed up to %d", s.Index, l.hard.Commit)
	}
	// The snapshot goes first. After a crash, Open discards a log that does not match it.
	if err := l.writeSmall(snapshotFile, s.Data, s.Index, s.Term); err != nil {
		return l.poisonUnlessNoSpace(err)
	}
	s.Data = bytes.Clone(s.Data)
	l.framedCommit, l.interrupted = s.Index, false
	l.cache.cutAfter(0)

	l.mu.Lock()
	old := l.segments
	l.segments, l.snapshot, l.hard.Commit = nil, s, s.Index
	l.lastTerm, l.termStart = s.Term, s.Index
	l.last.Store(s.Index)
	l.first.Store(s.Index + 1)
	l.cuts.Add(1)
	l.mu.Unlock()

	defer retireAll(old)
	if err := l.closeTail(); err != nil {
		return l.poisonIfFatal(fatal(err))
	}
	return l.poisonIfFatal(discardSegments(l.fs, l.logDir, old))
}

// Compact purges the entries up to index, which must be applied. It saves data as the snapshot
// there, and then deletes the sealed segments that hold nothing later.
func (l *Log) Compact(index uint64, data []byte) error {
	l.purgeMu.Lock()
	defer l.purgeMu.Unlock()
	if index < l.FirstIndex() {
		return nil
	}
	if err := l.commitApplied(index); err != nil {
		return err
	}
	term, err := l.Term(index)
	if err != nil {
		return err
	}
	if err := l.writeSmall(snapshotFile, data, index, term); err != nil {
		return err
	}
	purged := l.publishSnapshot(Snapshot{Index: index, Term: term, Data: bytes.Clone(data)})
	if len(purged) == 0 {
		return nil
	}
	defer retireAll(purged)
	for _, s := range purged {
		if err := removeSegment(l.fs, l.logDir, *s.name.Load()); err != nil {
			// Repeating the call would not get here again. Open removes what is left.
			return l.poisonIfFatal(fatal(err))
		}
	}
	return l.poisonIfFatal(fatal(l.fs.SyncDir(l.logDir)))
}

// publishSnapshot moves the log's start, and returns the segments that fall out of it.
func (l *Log) publishSnapshot(s Snapshot) []*segment {
	l.cache.release(s.Index)
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for n < len(l.segments) && l.segments[n].sealed() && l.segments[n].last.Load() <= s.Index {
		n++
	}
	purged := l.segments[:n]
	l.segments, l.snapshot = slices.Clone(l.segments[n:]), s
	l.first.Store(s.Index + 1)
	return purged
}

// commitApplied makes an applied entry durable and committed, as recovery takes the index of a snapshot
// or a checkpoint to be.
func (l *Log) commitApplied(applied uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if applied > l.LastIndex() {
		return fmt.Errorf("entry %d cannot have been applied: the log ends at %d", applied, l.LastIndex())
	}
	if err := l.sync(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hard.Commit = max(l.hard.Commit, applied)
	return nil
}
