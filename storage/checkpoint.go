package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime/debug"
)

const (
	checkpointFile = "checkpoint-2"
	// oldCheckpointFile holds state of format 1. The newer format has another name, so that a
	// release that cannot read it finds no checkpoint, and replays the log.
	oldCheckpointFile = "checkpoint"
)

// Checkpoint is a member's local state at an applied index.
type Checkpoint struct {
	Index uint64
	Data  []byte
}

// mappedCheckpoint keeps a checkpoint off the heap, as an old one can have hundreds of megabytes.
type mappedCheckpoint struct {
	Checkpoint
	mapping []byte
}

func (c *mappedCheckpoint) release(fsys FS) {
	_ = fsys.Unmap(c.mapping) // fails only for a range that is not mapped
	c.Data, c.mapping = nil, nil
}

// mapCheckpoint returns the zero value if there is no such file.
func mapCheckpoint(fsys FS, path string) (c mappedCheckpoint, err error) {
	if c.mapping, err = fsys.Map(path); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	if err = c.parse(path); err != nil {
		c.release(fsys)
	}
	return c, err
}

func (c *mappedCheckpoint) parse(path string) (err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, func(uintptr) error {
		return &DamageError{File: path, Reason: errUnreadable.Error()}
	})
	c.Data, err = parseSmall(path, c.mapping, &c.Index)
	return err
}

// readCheckpoint takes the newest that the snapshot has not passed.
func (in *inspection) readCheckpoint() error {
	for _, name := range []string{oldCheckpointFile, checkpointFile} {
		c, err := mapCheckpoint(in.fs, filepath.Join(in.dir, name))
		if err != nil {
			return err
		}
		if c.Index >= max(in.snapshot.Index, in.checkpoint.Index) {
			c, in.checkpoint = in.checkpoint, c
		}
		c.release(in.fs)
	}
	return nil
}

// Checkpoint returns the checkpoint that Open found, which is zero if there was none or it was
// older than the snapshot. Its Data is there until the next SaveCheckpoint or Close.
func (l *Log) Checkpoint() Checkpoint {
	l.metaMu.Lock()
	defer l.metaMu.Unlock()
	return l.checkpoint.Checkpoint
}

// SaveCheckpoint durably saves local state at an applied index, for the next Open to find.
func (l *Log) SaveCheckpoint(c Checkpoint) error {
	l.metaMu.Lock()
	defer l.metaMu.Unlock()
	if err := l.commitApplied(c.Index); err != nil {
		return err
	}
	if err := l.writeSmall(checkpointFile, c.Data, c.Index); err != nil {
		return err
	}
	l.checkpoint.release(l.fs)
	// If a crash brings the old file back, Open takes the newer of the two.
	if err := l.fs.Remove(filepath.Join(l.dir, oldCheckpointFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
