package storage

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strings"
)

// openCheckBytes is how much of the log's end Open checks in full. The rest is checked as it is
// read, so that the time to start does not depend on the log's size.
const openCheckBytes = 32 << 20

// recover loads the directory and finishes what a crash interrupted. It needs no free space.
func (l *Log) recover() error {
	if err := l.fs.MakeDir(l.logDir); err != nil {
		return err
	}
	// A killed process may have left renames that are visible but not yet durable.
	if err := cmp.Or(l.fs.SyncDir(l.dir), l.fs.SyncDir(l.logDir)); err != nil {
		return fatal(err)
	}
	in, err := l.load()
	if err != nil {
		return err
	}
	defer retireAll(in.mismatched)

	if err := l.removeLeftovers(in); err != nil {
		return err
	}
	for _, s := range in.kept {
		if s.sealed() {
			err = s.recoverSealed()
		} else {
			err = l.resumeTail(s)
		}
		if err != nil {
			return err
		}
	}
	return fatal(l.fs.SyncDir(l.logDir))
}

// load makes the log readable, and changes nothing on the disk.
func (l *Log) load() (*inspection, error) {
	in, err := inspect(l.fs, l.dir, openCheckBytes)
	if err != nil {
		return nil, err
	}
	for _, s := range in.kept {
		l.segments = append(l.segments, s.segment)
	}
	l.hard, l.snapshot, l.checkpoint = in.hard, in.snapshot, in.checkpoint
	l.savedCommit, l.framedCommit = in.savedCommit, in.hard.Commit
	l.lastTerm, l.termStart = in.lastTerm, in.last
	l.first.Store(in.snapshot.Index + 1)
	l.last.Store(in.last)
	return in, nil
}

func (l *Log) removeLeftovers(in *inspection) error {
	files, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	paths := in.leftovers
	for _, file := range files {
		switch name, isTemp := strings.CutSuffix(file, tempExt); {
		case !isTemp:
		case name == voteFile, name == snapshotFile, name == checkpointFile, name == oldCheckpointFile, strings.HasSuffix(name, metaExt):
			paths = append(paths, filepath.Join(l.dir, file))
		}
	}
	for _, path := range paths {
		if err := l.fs.Remove(path); err != nil {
			return err
		}
	}
	return discardSegments(l.fs, l.logDir, in.mismatched)
}

func (s *scannedSegment) indexComplete() bool { return s.indexOnDisk == len(*s.index.Load()) }

func (s *scannedSegment) recoverSealed() error {
	if int64(len(s.data)) > s.end.Load() {
		if err := s.trim(); err != nil && !IsNoSpace(err) {
			return err
		}
	}
	if !s.indexComplete() {
		if err := replaceFile(s.fs, s.indexPath(), *s.index.Load(), 0); IsNoSpace(err) {
			return nil // The index stays on the heap.
		} else if err != nil {
			return err
		}
	}
	return s.mapIndex()
}

// resumeTail makes the open segment's good frames durable and erases a torn write after them.
func (l *Log) resumeTail(s *scannedSegment) (err error) {
	if l.tail, err = openTail(s.segment); err != nil {
		return err
	}
	t := l.tail
	t.garbageEnd, t.indexWritten, t.unmarked = s.garbageEnd, s.indexOnDisk, s.final.count > 0
	// After a failed fsync the page cache shows frames that never reached the disk, and counts them as clean.
	if s.final.offset > 0 {
		if _, err := t.file.WriteAt(bytes.Clone(s.data[s.final.synced:s.end.Load()]), s.final.synced); err != nil && !IsNoSpace(err) {
			return err
		}
	}
	if err := t.file.Sync(); err != nil {
		return fatal(err)
	}
	// A full disk may refuse either; the next write tries again.
	if err := t.eraseGarbage(); err != nil && !IsNoSpace(err) {
		return err
	}
	if err := t.writeIndex(); !IsNoSpace(err) {
		return err
	}
	return nil
}
