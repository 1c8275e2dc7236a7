package storage

import (
	"context"
	"errors"
	"math"
	"path/filepath"
)

// ErrUnrepairable is wrapped around damage that no other member's entries can repair.
var ErrUnrepairable = errors.New("no other member holds what is lost")

// MetaOnly returns a log of which only ReadMeta works, and that needs no Close. It serves a directory that Open refuses.
func MetaOnly(dir string, o Options) *Log { return &Log{fs: o.fs(), dir: dir} }

// RepairClosed repairs the damage for which Open refuses a directory, and returns the bytes written.
// Open may then find more. A damaged checkpoint is removed, as replaying the log gives the same state.
func RepairClosed(ctx context.Context, dir string, o Options, fetch Fetch) (written int, err error) {
	in := &inspection{fs: o.fs(), dir: dir, logDir: filepath.Join(dir, logDirName)}
	lock, err := lockExisting(in.fs, dir)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	defer in.release()
	err = in.run(openCheckBytes)
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		return 0, err
	}
	if damage.File == filepath.Join(dir, checkpointFile) || damage.File == filepath.Join(dir, oldCheckpointFile) {
		return 0, in.fs.Remove(damage.File)
	}
	for _, s := range in.kept {
		if s.path() == damage.File {
			return in.repairFrame(ctx, s, damage.Offset, fetch)
		}
	}
	if name, ok := parseSegmentName(filepath.Base(damage.File)); ok {
		return in.repairHeader(name)
	}
	return 0, ErrUnrepairable
}

// repairFrame repairs the first hole that starts at or before offset.
func (in *inspection) repairFrame(ctx context.Context, s *scannedSegment, offset int64, fetch Fetch) (_ int, err error) {
	m := &segmentRepair{
		segment: s.segment, sealed: s.sealed(), last: math.MaxUint64 - 1, end: int64(len(s.data)),
		snapshot: in.snapshot, commit: in.hard.Commit, fetch: fetch,
	}
	if m.sealed {
		m.last = s.name.Load().last
	}
	for _, scanned := range in.kept {
		m.commit = max(m.commit, scanned.final.commit)
	}
	if m.index, err = s.readIndex(m.last); err != nil {
		return 0, err
	}
	p, limit, err := s.interval(m.index, m.last, offset)
	if err != nil {
		return 0, err
	}
	p, bad := m.firstBad(p, offset+1)
	if bad == nil {
		return 0, ErrUnrepairable // the log lacks its last segments
	}
	data, err := m.replacement(ctx, p, limit)
	if errors.Is(err, errNoEnd) {
		// What is lost may include entries that this member acknowledged, and that only a quorum with it has.
		return 0, errors.Join(ErrUnrepairable, err)
	} else if err != nil {
		return 0, err
	}
	return len(data), overwriteFile(in.fs, s.path(), data, p.offset)
}

// repairHeader takes a segment's header from its index file, which has the same.
func (in *inspection) repairHeader(name segmentName) (int, error) {
	s := &segment{fs: in.fs, dir: in.logDir}
	s.name.Store(&name)
	index, err := in.fs.ReadFile(s.indexPath())
	if err == nil {
		s.fileHeader, err = parseFileHeader(s.indexPath(), index, indexMagic)
	}
	if err == nil {
		s.data, err = in.fs.Map(s.path())
	}
	if err != nil {
		return 0, errors.Join(ErrUnrepairable, err)
	}
	defer s.unmap()
	// An index may be left from an earlier segment of that name, so a frame must have its salt.
	m := &segmentRepair{segment: s, end: int64(len(s.data))}
	if _, bad := s.readHeader(); bad == nil || s.first != name.first || m.headerAt(fileHeaderSize) == nil && m.nextHeader(s.start()) == nil {
		return 0, ErrUnrepairable
	}
	return fileHeaderSize, overwriteFile(in.fs, s.path(), s.encode(segmentMagic), 0)
}
