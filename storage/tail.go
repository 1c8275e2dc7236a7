package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
)

const (
	// slack stays free for the small files: a member with a full disk can still vote and purge.
	slack = 8 << 20

	// Syncing a block that was allocated but never written also syncs the file's metadata.
	// While syncs cover less than smallSync, zeros are written zeroAhead bytes ahead of the frames,
	// so that one sync in many pays for that. Bulk ingest is not written twice.
	smallSync = 32 << 10
	zeroAhead = 1 << 20
)

// tail is the writer's side of the open segment.
type tail struct {
	*segment
	file File

	synced     int64 // synced <= end
	lastSync   int64 // the bytes that the latest sync covered
	zeroed     int64 // blocks before this offset have been written
	garbageEnd int64 // if past end, a failed write may have left bytes up to here
	unmarked   bool  // the last frame holds entries, so no later one shows that they were synced

	indexFile    File // opened on first use
	indexWritten int  // the index file holds this much of index
}

// createTail durably creates an empty open segment of size bytes.
func createTail(fsys FS, dir string, first uint64, size int64) (*tail, error) {
	free, err := fsys.Free(dir)
	if err != nil {
		return nil, err
	}
	if free-slack < size {
		return nil, fmt.Errorf("a new segment in %s needs %d bytes and %d are free; free some space or purge the log: %w",
			dir, size+slack, free, syscall.ENOSPC)
	}
	name := segmentName{first: first}
	header := fileHeader{salt: rand.Uint64() | 1, first: first}
	if err := replaceFile(fsys, filepath.Join(dir, name.String()), header.encode(segmentMagic), size); err != nil {
		return nil, err
	}
	s, err := mapSegment(fsys, dir, name)
	if err != nil {
		return nil, fatal(err)
	}
	t, err := openTail(s)
	if err != nil {
		s.retire()
	}
	return t, fatal(err)
}

func openTail(s *segment) (*tail, error) {
	file, err := s.fs.Open(s.path())
	if err != nil {
		return nil, err
	}
	return &tail{segment: s, file: file, synced: s.end.Load()}, nil
}

func (t *tail) close() error {
	err := t.file.Close()
	if t.indexFile != nil {
		err = errors.Join(err, t.indexFile.Close())
	}
	return err
}

// room returns the bytes left for frames, less those kept for the frame that Close writes.
func (s *segment) room() int64 { return max(0, int64(len(s.data))-s.end.Load()-frameHeaderSize) }

func (t *tail) unsynced() int64 { return t.end.Load() - t.synced }

// write puts encoded frames after the last one, and makes them reachable through end and index.
func (t *tail) write(buf []byte, frames []frame) error {
	if err := t.eraseGarbage(); err != nil {
		return err
	}
	start := t.end.Load()
	end := start + int64(len(buf))
	if end > t.zeroed && t.lastSync < smallSync && end-t.synced < smallSync {
		limit := min(end+zeroAhead, int64(len(t.data))) &^ (pageSize - 1)
		if err := t.zero(end, limit); err != nil {
			return err
		}
		t.zeroed = limit
	}
	if _, err := t.file.WriteAt(buf, start); err != nil {
		t.garbageEnd = end
		return err
	}
	index := *t.index.Load()
	for i := range frames {
		if grown := index.add(&frames[i]); len(grown) > len(index) {
			index = grown
			t.setIndex(index)
		}
	}
	t.end.Store(end)
	t.unmarked = frames[len(frames)-1].count > 0
	return nil
}

// eraseGarbage durably zeroes what a failed or torn write left. A whole frame in it could
// otherwise come to follow a new one, and be recovered.
func (t *tail) eraseGarbage() error {
	if t.garbageEnd <= t.end.Load() {
		return nil
	}
	if err := t.zero(t.end.Load(), t.garbageEnd); err != nil {
		return err
	}
	t.garbageEnd = 0
	return fatal(t.file.Sync())
}

const pageSize = 4 << 10

func (t *tail) zero(from, to int64) error {
	if from >= to {
		return nil
	}
	_, err := t.file.WriteAt(make([]byte, to-from), from)
	return err
}

func (t *tail) sync() error {
	if t.unsynced() == 0 {
		return nil
	}
	if err := t.file.Sync(); err != nil {
		return fatal(err)
	}
	t.lastSync, t.synced = t.unsynced(), t.end.Load()
	// The index file may lag: what a full disk refuses now is written after a later sync.
	if err := t.writeIndex(); !IsNoSpace(err) {
		return err
	}
	return nil
}

// writeIndex brings the index file up to date. Every frame must be synced, because recovery
// takes a position in the file as proof of that.
func (t *tail) writeIndex() (err error) {
	index := *t.index.Load()
	if t.indexFile != nil && t.indexWritten == len(index) {
		return nil
	}
	if t.indexFile == nil {
		open := t.fs.Open
		if t.indexWritten == 0 {
			open = t.fs.Create
		}
		if t.indexFile, err = open(t.indexPath()); err != nil {
			return err
		}
	}
	if _, err := t.indexFile.WriteAt(index[t.indexWritten:], int64(t.indexWritten)); err != nil {
		return err
	}
	t.indexWritten = len(index)
	return nil
}

// syncIndex makes the whole index durable, ahead of sealing.
func (t *tail) syncIndex() error {
	if err := t.writeIndex(); err != nil {
		return err
	}
	return fatal(t.indexFile.Sync())
}
