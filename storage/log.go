// Package storage keeps a Raft log in append-only, memory-mapped segments, with the vote, the
// snapshot and a checkpoint in small files beside them. docs/formats.md has the layouts.
//
// The indexes relate as
//
//	snapshot = FirstIndex-1 <= commit <= LastIndex
//
// Entries are visible once appended and durable once synced. Those up to commit are never
// replaced, and those up to a saved snapshot or checkpoint are both committed and durable.
//
// SaveVote, Append, Sync and InstallSnapshot belong to one goroutine, the writer. The other
// methods may be called from any, and those that only read never wait for a write.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultSegmentSize is the size of a segment when Options names none.
const DefaultSegmentSize = 1 << 30

// firstGrowingSize is the least size of a segment with Options.Grows.
const firstGrowingSize = 1 << 20

// Options configures Open and Verify.
type Options struct {
	FS          FS    // nil for the operating system's
	SegmentSize int64 // 0 for DefaultSegmentSize
	// Grows makes each new segment half as large as the log so far, up to SegmentSize, so that a small log takes little room.
	Grows bool
	// ObserveSync, if set, is told how long each call of Sync took.
	ObserveSync func(time.Duration)
}

func (o Options) fs() FS {
	return cmp.Or(o.FS, OSFS())
}

// HardState is Raft's persistent state.
type HardState struct{ Term, Vote, Commit uint64 }

// Snapshot is the replicated state at the purge point.
type Snapshot struct {
	Index, Term uint64
	Data        []byte
}

// Usage is the log's share of the disk, in bytes.
type Usage struct {
	Bytes int64 // held in segments
	Room  int64 // appendable: the rest of the open segment, and the whole segments that the disk has space for
	Free  int64 // free on the disk
}

// Log is a Raft log in a data directory.
type Log struct {
	fs          FS
	dir, logDir string
	segmentSize int64
	grows       bool
	dirLock     io.Closer
	checkpoint  mappedCheckpoint // guarded by metaMu
	observeSync func(time.Duration)

	// The mutexes are taken in the order in which they are declared.
	purgeMu sync.Mutex // the snapshot file, and the unlinking that follows it
	metaMu  sync.Mutex // the checkpoint and metadata files

	writeMu      sync.Mutex
	tail         *tail // nil when every segment is sealed; the next Append creates one
	buf          []byte
	frames       []frame
	framedCommit uint64 // the highest commit that has been written, synced or not
	savedCommit  uint64 // the commit in the vote file
	interrupted  bool   // the latest Append wrote some of its entries and then ran out of space

	// mu is never held across I/O. Changing what it guards takes writeMu too, termStart aside.
	mu        sync.Mutex
	segments  []*segment // no gaps; they hold first..last, and maybe purged entries before those
	hard      HardState
	snapshot  Snapshot
	lastTerm  uint64
	termStart uint64 // the entries termStart..last have lastTerm
	first     atomic.Uint64
	last      atomic.Uint64
	cuts      atomic.Uint64 // counts removals from the log's end, for readers that race with one
	closed    bool

	cache   entryCache
	checks  recentChecks
	damage  damageList
	failure atomic.Pointer[error] // once set, every write returns it
}

// Open locks the data directory dir, creating it if need be, and recovers the log in it. It cuts
// off a torn tail, and returns a *DamageError for synced data that it cannot read.
func Open(dir string, o Options) (*Log, error) {
	if o.SegmentSize < 0 {
		return nil, fmt.Errorf("the segment size is %d: it must be positive", o.SegmentSize)
	}
	l := &Log{
		fs:          o.fs(),
		dir:         dir,
		logDir:      filepath.Join(dir, logDirName),
		segmentSize: cmp.Or(o.SegmentSize, DefaultSegmentSize),
		grows:       o.Grows,
		observeSync: o.ObserveSync,
		damage:      damageList{found: make(chan struct{}, 1)},
	}
	err := l.fs.MakeDir(dir)
	if err != nil {
		return nil, err
	}
	if l.dirLock, err = l.fs.Lock(dir); err != nil {
		return nil, err
	}
	if err := l.recover(); err != nil {
		_ = l.releaseFiles()
		return nil, err
	}
	return l, nil
}

// Close syncs the log and unlocks the directory. A Batch that a cursor has returned stays valid.
func (l *Log) Close() error {
	l.purgeMu.Lock()
	defer l.purgeMu.Unlock()
	l.metaMu.Lock()
	defer l.metaMu.Unlock()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.closed {
		return nil
	}
	err := l.failed()
	if err == nil {
		err = l.syncAndMark()
	}
	closed := ErrClosed
	l.failure.Store(&closed)
	return errors.Join(err, l.releaseFiles())
}

func (l *Log) releaseFiles() error {
	err := l.closeTail()
	l.mu.Lock()
	segments := l.segments
	l.segments, l.closed = nil, true
	l.mu.Unlock()
	l.cache.cutAfter(0)
	retireAll(segments)
	l.checkpoint.release(l.fs)
	return errors.Join(err, l.dirLock.Close())
}

func (l *Log) closeTail() error {
	if l.tail == nil {
		return nil
	}
	t := l.tail
	l.tail = nil
	return t.close()
}

func (l *Log) failed() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *Log) poisonIfFatal(err error) error {
	if isFatal(err) {
		cause := err
		l.failure.CompareAndSwap(nil, &cause)
	}
	return err
}

// poisonUnlessNoSpace handles the error of a change to the segments. Only a lack of space is known to leave
// the files as the Log believes them to be.
func (l *Log) poisonUnlessNoSpace(err error) error {
	if err == nil || IsNoSpace(err) {
		return err
	}
	return l.poisonIfFatal(fatal(err))
}

// FirstIndex returns the index after the snapshot's.
func (l *Log) FirstIndex() uint64 { return l.first.Load() }

// LastIndex returns the index of the last entry, or the snapshot's if there is none.
func (l *Log) LastIndex() uint64 { return l.last.Load() }

// HardState returns the vote and the commit index.
func (l *Log) HardState() HardState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hard
}

// Snapshot returns the snapshot, which is zero if there is none. Its Data must not be changed.
func (l *Log) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.snapshot
}

// Usage returns how much the log holds and how much more it can take.
func (l *Log) Usage() (Usage, error) {
	free, err := l.fs.Free(l.logDir)
	if err != nil {
		return Usage{}, err
	}
	size := l.nextSegmentSize()
	u := Usage{Free: free, Room: max(0, free-slack) / size * size}
	u.Bytes = l.Bytes()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if !s.sealed() {
			u.Room += s.room()
		}
	}
	return u, nil
}

// Bytes is that of Usage, without a question to the disk.
func (l *Log) Bytes() (held int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		held += s.end.Load()
	}
	return held
}

func (l *Log) nextSegmentSize() int64 {
	if !l.grows {
		return l.segmentSize
	}
	return min(max(l.Bytes()/2&^(pageSize-1), firstGrowingSize), l.segmentSize)
}
