package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/raft/v3"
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

// Scrub checks the frames of all entries that the log holds when it is called, while the log is
// in use. It reads at most bytesPerSecond, or at full speed for 0. Damage is a *DamageError.
func (l *Log) Scrub(ctx context.Context, bytesPerSecond int64) error {
	pace := pacer{bytesPerSecond: bytesPerSecond, since: time.Now()}
	for index, last := l.FirstIndex(), l.LastIndex(); index <= last; index = max(index, l.FirstIndex()) {
		s, err := l.acquire(index)
		switch {
		case errors.Is(err, raft.ErrCompacted):
			continue
		case errors.Is(err, raft.ErrUnavailable):
			return nil
		case err != nil:
			return err
		}
		next, err := s.scrub(ctx, last, &pace)
		s.release()
		if err != nil {
			return err
		}
		index = max(index, next)
	}
	return nil
}

// scrub checks the segment up to the entry last, and returns the index of the entry to go on from.
func (s *segment) scrub(ctx context.Context, last uint64, pace *pacer) (uint64, error) {
	if _, err := s.readHeader(); err != nil {
		return 0, err
	}
	p := s.start()
	for p.index <= min(last, s.last.Load()) {
		var f frame
		bad, err := s.checkFrame(&f, p)
		// A truncation may have taken the frame away meanwhile.
		if err = cmp.Or(err, bad); err != nil && p.index <= s.last.Load() {
			return 0, err
		} else if err != nil {
			break
		}
		if err := pace.spend(ctx, f.end()-f.offset); err != nil {
			return 0, err
		}
		p = position{f.next(), f.end()}
	}
	return min(p.index, s.last.Load()+1), nil
}

// pacer holds reading to a rate. It sleeps in steps that are long enough to be worth a timer.
type pacer struct {
	bytesPerSecond int64
	since          time.Time
	bytes          int64 // read since then
}

func (p *pacer) spend(ctx context.Context, bytes int64) error {
	const stepsPerSecond = 50
	if p.bytes += bytes; p.bytesPerSecond > 0 && p.bytes >= p.bytesPerSecond/stepsPerSecond {
		due := time.Duration(float64(p.bytes) / float64(p.bytesPerSecond) * float64(time.Second))
		select {
		case <-time.After(due - time.Since(p.since)):
		case <-ctx.Done():
		}
		p.since, p.bytes = time.Now(), 0
	}
	return ctx.Err()
}
