package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
)

// Report describes a sound data directory, as Open would leave it.
type Report struct {
	Segments                      int
	FirstIndex, LastIndex, Commit uint64
	Bytes                         int64
	TornTail                      bool // an unfinished write follows the last frame; Open cuts it off
}

// Verify checks every file and frame of a data directory that is not in use, and changes nothing.
// Damage is a *DamageError; any other error means that the check could not run.
func Verify(dir string, o Options) (Report, error) {
	fsys := o.fs()
	lock, err := lockExisting(fsys, dir)
	if err != nil {
		return Report{}, err
	}
	defer lock.Close()
	in, err := inspect(fsys, dir, math.MaxInt64)
	if err != nil {
		return Report{}, err
	}
	defer in.release()
	r := Report{Segments: len(in.kept), FirstIndex: in.snapshot.Index + 1, LastIndex: in.last, Commit: in.hard.Commit}
	for _, s := range in.kept {
		// A crash can leave an index missing, or the open segment's behind, but no other flaw.
		if s.sealed() && !s.indexMissing && !s.indexComplete() {
			return Report{}, &DamageError{
				File: s.indexPath(), Offset: int64(s.indexOnDisk),
				Reason: "the index does not match its segment; nothing is lost, and the next start rebuilds it",
			}
		}
		r.Bytes += s.end.Load()
		r.TornTail = s.garbageEnd > s.end.Load()
	}
	if err := verifyMeta(fsys, dir); err != nil {
		return Report{}, err
	}
	return r, nil
}

func lockExisting(fsys FS, dir string) (io.Closer, error) {
	if _, err := fsys.List(filepath.Join(dir, logDirName)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a data directory: %w", dir, err)
	}
	return fsys.Lock(dir)
}

// View calls read with the log of a data directory that is not in use, and changes nothing.
// Every write to that log fails.
func View(dir string, o Options, read func(*Log) error) (err error) {
	l := &Log{fs: o.fs(), dir: dir, logDir: filepath.Join(dir, logDirName), segmentSize: DefaultSegmentSize}
	l.failure.Store(new(errors.New("the log is open only for reading")))
	if l.dirLock, err = lockExisting(l.fs, dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.releaseFiles()) }()
	in, err := l.load()
	if err != nil {
		return err
	}
	retireAll(in.mismatched)
	return read(l)
}

func verifyMeta(fsys FS, dir string) error {
	files, err := fsys.List(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if strings.HasSuffix(file, metaExt) {
			if _, err := readSmall(fsys, filepath.Join(dir, file)); err != nil {
				return err
			}
		}
	}
	return nil
}
