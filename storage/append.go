package storage

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// maxWrite bounds one pwrite, unless a single frame is larger.
	maxWrite = 2 << 20
	// maxUnsynced bounds the bytes that a crash can tear, unless a single frame is larger.
	// Both are below tornWindow.
	maxUnsynced = 14 << 20
)

// SaveVote durably records Raft's term and vote.
func (l *Log) SaveVote(term, vote uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if term == l.hard.Term && vote == l.hard.Vote {
		return l.failed()
	}
	if err := l.writeSmall(voteFile, nil, term, vote, l.savedCommit); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hard.Term, l.hard.Vote = term, vote
	return nil
}

// Append adds entries, replacing any from their first index on, and raises the commit index to
// commit or to the last index, whichever is lower. The entries are visible on return and durable
// after Sync. The Log keeps them, so they must not be changed; the slice remains the caller's.
func (l *Log) Append(entries []*raftpb.Entry, commit uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if err := l.failed(); err != nil {
		return err
	}
	entries = l.skipWritten(entries)
	if err := l.checkAppend(entries); err != nil {
		return err
	}
	err := l.poisonUnlessNoSpace(l.append(entries, max(commit, l.hard.Commit)))
	l.interrupted = l.interrupted && err != nil
	return err
}

// skipWritten drops the entries that an interrupted Append has written. They may be committed by
// now, so repeating them must not count as replacing them.
func (l *Log) skipWritten(entries []*raftpb.Entry) []*raftpb.Entry {
	if !l.interrupted || len(entries) == 0 || entries[0].GetIndex() > l.LastIndex() {
		return entries
	}
	// Raft logs that agree on an entry's term agree on all before it.
	if n := l.LastIndex() - entries[0].GetIndex(); n < uint64(len(entries)) && entries[n].GetTerm() == l.lastTerm {
		return entries[n+1:]
	}
	return entries
}

func (l *Log) checkAppend(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	first := entries[0].GetIndex()
	if first > l.LastIndex()+1 {
		return fmt.Errorf("cannot append entry %d: the log ends at %d", first, l.LastIndex())
	}
	if first <= l.hard.Commit {
		return fmt.Errorf("cannot replace entry %d: the log is committed up to %d", first, l.hard.Commit)
	}
	term, err := l.Term(first - 1)
	if err != nil {
		return err
	}
	for i, e := range entries {
		switch index := first + uint64(i); {
		case e.GetIndex() != index:
			return fmt.Errorf("cannot append entry %d after entry %d", e.GetIndex(), index-1)
		case e.GetTerm() < term:
			return fmt.Errorf("cannot append entry %d of term %d after one of term %d", index, e.GetTerm(), term)
		case len(e.Data) > MaxEntrySize:
			return fmt.Errorf("entry %d holds %d bytes: the limit is %d", index, len(e.Data), MaxEntrySize)
		case uint32(e.GetType()) > maxRecordType:
			return fmt.Errorf("entry %d has the unknown type %d", index, e.GetType())
		}
		term = e.GetTerm()
	}
	return nil
}

func (l *Log) append(entries []*raftpb.Entry, commit uint64) error {
	if len(entries) == 0 {
		if min(commit, l.LastIndex()) <= l.framedCommit {
			return nil
		}
		if err := l.makeRoom(frameHeaderSize); err != nil {
			return err
		}
		return l.writeMarker(commit)
	}
	if first := entries[0].GetIndex(); first <= l.LastIndex() {
		if err := l.sealAt(first - 1); err != nil {
			return err
		}
	}
	for len(entries) > 0 {
		if err := l.makeRoom(frameHeaderSize + recordSize(entries[0])); err != nil {
			return err
		}
		n, err := l.writeEntries(entries, commit)
		if err != nil {
			return err
		}
		entries, l.interrupted = entries[n:], true
	}
	return nil
}

func recordSize(e *raftpb.Entry) int64 { return recordHeaderSize + int64(len(e.Data)) }

// makeRoom readies the open segment for a write whose first frame needs size bytes.
func (l *Log) makeRoom(size int64) error {
	if l.tail != nil && l.tail.room() >= size {
		if l.tail.unsynced()+max(size, maxWrite) > maxUnsynced {
			return l.tail.sync()
		}
		return nil
	}
	if l.tail != nil {
		if err := l.sealAt(l.LastIndex()); err != nil {
			return err
		}
	}
	t, err := createTail(l.fs, l.logDir, l.LastIndex()+1, max(l.nextSegmentSize(), fileHeaderSize+size+frameHeaderSize))
	if err != nil {
		return err
	}
	l.tail = t
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, t.segment)
	return nil
}

// fitFrame returns how many of entries, all of one term, fit in a frame of size bytes.
func fitFrame(entries []*raftpb.Entry, size int64) int {
	size -= frameHeaderSize
	term := entries[0].GetTerm()
	for n, e := range entries {
		if size -= recordSize(e); size < 0 || e.GetTerm() != term {
			return n
		}
	}
	return len(entries)
}

// writeEntries writes as many of entries as one pwrite takes, and returns how many that was.
func (l *Log) writeEntries(entries []*raftpb.Entry, commit uint64) (int, error) {
	t := l.tail
	budget := min(t.room(), max(maxWrite, frameHeaderSize+recordSize(entries[0])))
	l.buf, l.frames = l.buf[:0], l.frames[:0]
	written := 0
	for written < len(entries) {
		rest := entries[written:]
		frameLimit := frameHeaderSize + max(maxFramePayload, recordSize(rest[0]))
		n := fitFrame(rest, min(frameLimit, budget-int64(len(l.buf))))
		if n == 0 {
			break
		}
		l.addFrame(rest[0].GetIndex(), rest[0].GetTerm(), commit, rest[:n])
		written += n
	}
	if err := t.write(l.buf, l.frames); err != nil {
		return 0, err
	}
	l.cache.add(entries[:written], len(l.buf))
	l.publishFrames()
	if cap(l.buf) > 2*maxWrite {
		l.buf = nil
	}
	return written, nil
}

// writeMarker writes a frame with no entries, which records commit and the synced offset.
func (l *Log) writeMarker(commit uint64) error {
	l.buf, l.frames = l.buf[:0], l.frames[:0]
	l.addFrame(l.LastIndex()+1, l.lastTerm, commit, nil)
	if err := l.tail.write(l.buf, l.frames); err != nil {
		return err
	}
	l.publishFrames()
	return nil
}

func (l *Log) addFrame(first, term, commit uint64, entries []*raftpb.Entry) {
	f := frame{
		offset: l.tail.end.Load() + int64(len(l.buf)),
		first:  first,
		term:   term,
		// A crash may keep this frame and lose the next, so it claims nothing past its own end.
		commit: min(commit, first+uint64(len(entries))-1),
		synced: l.tail.synced,
	}
	l.buf = f.encode(l.buf, l.tail.salt, entries)
	l.frames = append(l.frames, f)
}

func (l *Log) publishFrames() {
	final := &l.frames[len(l.frames)-1]
	l.framedCommit = final.commit
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.frames {
		if f := &l.frames[i]; f.term != l.lastTerm {
			l.lastTerm, l.termStart = f.term, f.first
		}
	}
	l.hard.Commit = final.commit
	l.tail.last.Store(final.next() - 1)
	l.last.Store(final.next() - 1)
}

// Rest frees the memory that appending has used.
func (l *Log) Rest() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.buf, l.frames = nil, nil
}

// Sync makes all that has been appended durable. If it fails, so does every later write.
func (l *Log) Sync() error {
	if l.observeSync != nil {
		defer func(began time.Time) { l.observeSync(time.Since(began)) }(time.Now())
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.sync()
}

func (l *Log) sync() error {
	if err := l.failed(); err != nil || l.tail == nil {
		return err
	}
	return l.poisonUnlessNoSpace(l.tail.sync())
}

// syncAndMark syncs the log and then records that it did, so that damage to the last frames cannot
// pass for a torn tail.
func (l *Log) syncAndMark() error {
	if err := l.sync(); err != nil || l.tail == nil || !l.tail.unmarked {
		return err
	}
	if err := l.writeMarker(l.hard.Commit); err != nil {
		if IsNoSpace(err) {
			return nil // The entries are durable, as after a crash.
		}
		return err
	}
	return l.sync()
}
