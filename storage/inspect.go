package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
)

// tornWindow is how far past the last good frame an unsynced write can have reached.
const tornWindow = 16 << 20

// inspection is what a data directory holds, and what recovery must do to it. Making one changes nothing.
type inspection struct {
	fs          FS
	dir, logDir string

	hard        HardState // with the commit index from all sources
	savedCommit uint64
	snapshot    Snapshot
	checkpoint  mappedCheckpoint
	last        uint64
	lastTerm    uint64

	kept       []*scannedSegment
	mismatched []*segment // a log that an installed snapshot replaced
	leftovers  []string   // temporary files, purged segments, and indexes without a segment
}

// scannedSegment is a segment and what its scan found.
type scannedSegment struct {
	*segment
	final        frame // the last good frame; zero if there is none
	checked      int64 // the bytes that the scan covered
	indexOnDisk  int   // the length of the index file's sound prefix
	indexMissing bool
	garbageEnd   int64 // if past end, a torn write reaches up to here
}

// inspect reads a data directory, and checks about the last checkBytes of frames in full.
func inspect(fsys FS, dir string, checkBytes int64) (*inspection, error) {
	in := &inspection{fs: fsys, dir: dir, logDir: filepath.Join(dir, logDirName)}
	if err := in.run(checkBytes); err != nil {
		in.release()
		return nil, err
	}
	return in, nil
}

// run leaves in the inspection what it has found, also when it fails.
func (in *inspection) run(checkBytes int64) error {
	if err := in.readSmallFiles(); err != nil {
		return err
	}
	names, err := in.listSegments()
	if err != nil {
		return err
	}
	if err := in.scanSegments(names, checkBytes); err != nil {
		return err
	}
	return in.reconcile()
}

func (in *inspection) release() {
	for _, s := range in.kept {
		s.retire()
	}
	retireAll(in.mismatched)
	in.checkpoint.release(in.fs)
}

func (in *inspection) readSmallFiles() error {
	var failures []error
	read := func(name string, fields ...*uint64) []byte {
		data, err := readSmall(in.fs, filepath.Join(in.dir, name), fields...)
		if !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
		return data
	}
	read(voteFile, &in.hard.Term, &in.hard.Vote, &in.savedCommit)
	in.snapshot.Data = read(snapshotFile, &in.snapshot.Index, &in.snapshot.Term)
	failures = append(failures, in.readCheckpoint())
	in.hard.Commit = max(in.savedCommit, in.snapshot.Index, in.checkpoint.Index)
	return cmp.Or(failures...)
}

// listSegments returns the segments that reach the snapshot, in order, and notes the leftovers.
func (in *inspection) listSegments() ([]segmentName, error) {
	files, err := in.fs.List(in.logDir)
	if err != nil {
		return nil, err
	}
	var names []segmentName
	needed := map[string]bool{}
	for _, file := range files {
		if !strings.HasSuffix(file, segmentExt) {
			continue
		}
		name, ok := parseSegmentName(file)
		if !ok {
			return nil, fmt.Errorf("%s is not named as a segment is: move it out of %s", file, in.logDir)
		}
		if !name.sealed || name.last >= in.snapshot.Index {
			names = append(names, name)
			needed[file], needed[name.indexFile()] = true, true
		}
	}
	for _, file := range files {
		if ext := filepath.Ext(file); !needed[file] && (ext == segmentExt || ext == indexExt || ext == tempExt) {
			in.leftovers = append(in.leftovers, filepath.Join(in.logDir, file))
		}
	}
	return names, in.checkGaps(names)
}

func (in *inspection) checkGaps(names []segmentName) error {
	for i, name := range names {
		var reason string
		switch {
		case i == 0 && name.first > in.snapshot.Index+1:
			reason = fmt.Sprintf("entries %d to %d, before it, are missing", in.snapshot.Index+1, name.first-1)
		case i == 0:
			continue
		case names[i-1].sealed && name.first > names[i-1].last+1:
			reason = fmt.Sprintf("entries %d to %d, before it, are missing", names[i-1].last+1, name.first-1)
		case !names[i-1].sealed || name.first <= names[i-1].last:
			reason = fmt.Sprintf("it overlaps %s", names[i-1])
		default:
			continue
		}
		return &DamageError{File: filepath.Join(in.logDir, name.String()), Reason: reason}
	}
	return nil
}

func (in *inspection) scanSegments(names []segmentName, checkBytes int64) error {
	for _, name := range slices.Backward(names) {
		mapped, err := mapSegment(in.fs, in.logDir, name)
		if err != nil {
			return err
		}
		s := &scannedSegment{segment: mapped}
		in.kept = append(in.kept, s)
		if err := s.scan(checkBytes); err != nil {
			return err
		}
		checkBytes = max(0, checkBytes-s.checked)
	}
	slices.Reverse(in.kept)
	return nil
}

// reconcile holds the segments against the small files.
func (in *inspection) reconcile() error {
	if err := in.matchSnapshot(); err != nil {
		return err
	}
	in.last, in.lastTerm = in.snapshot.Index, in.snapshot.Term
	end := DamageError{File: in.logDir}
	for _, s := range in.kept {
		if s.final.offset > 0 {
			in.last, in.lastTerm = s.last.Load(), s.final.term
			in.hard.Commit = max(in.hard.Commit, s.final.commit)
		}
		end.File, end.Offset = s.path(), s.end.Load()
	}
	if in.hard.Commit > in.last {
		end.Reason = fmt.Sprintf("the log ends at entry %d, but it had been synced up to entry %d", in.last, in.hard.Commit)
		return &end
	}
	return nil
}

// matchSnapshot sets aside a log that lacks the snapshot's entry, and a segment that ends with it.
func (in *inspection) matchSnapshot() error {
	if len(in.kept) == 0 || in.kept[0].first > in.snapshot.Index {
		return nil
	}
	head := in.kept[0]
	if head.last.Load() >= in.snapshot.Index {
		f, err := head.find(in.snapshot.Index)
		if err != nil {
			return err
		}
		if f.term == in.snapshot.Term {
			if head.sealed() && head.last.Load() == in.snapshot.Index {
				in.leftovers = append(in.leftovers, head.path())
				if !head.indexMissing {
					in.leftovers = append(in.leftovers, head.indexPath())
				}
				head.retire()
				in.kept = in.kept[1:]
			}
			return nil
		}
	}
	for _, s := range in.kept {
		in.mismatched = append(in.mismatched, s.segment)
	}
	in.kept = nil
	return nil
}

// scan finds the segment's end. It starts checkBytes before the index's last position, trusts
// the index up to there, and adds the positions that the index lacks.
func (s *scannedSegment) scan(checkBytes int64) error {
	name := *s.name.Load()
	last := uint64(math.MaxUint64)
	if name.sealed {
		last = name.last
	}
	index, err := s.readIndex(last)
	if err != nil {
		return err
	}
	indexed := index.final().offset
	start := index.floorOffset(indexed - checkBytes)
	p := start
	for p.index <= last {
		var f frame
		bad, err := s.checkFrame(&f, p)
		if err != nil {
			return err
		}
		if bad != nil {
			if name.sealed || index.len() > 0 && p.offset <= indexed {
				return bad
			}
			if err := s.checkTorn(p.offset, bad); err != nil {
				return err
			}
			break
		}
		index, s.final = index.add(&f), f
		p = position{f.next(), f.end()}
	}
	s.setIndex(index)
	s.checked = p.offset - start.offset
	s.end.Store(p.offset)
	s.last.Store(min(last, p.index-1))
	return nil
}

func (s *scannedSegment) readIndex(last uint64) (sparseIndex, error) {
	file, err := s.fs.ReadFile(s.indexPath())
	if s.indexMissing = errors.Is(err, fs.ErrNotExist); err != nil && !s.indexMissing {
		return nil, err
	}
	index, err := parseIndex(s.indexPath(), file, s.fileHeader, last)
	if s.indexOnDisk = len(index); len(index) == 0 {
		index = newSparseIndex(s.fileHeader)
	}
	return index, err
}

// checkTorn returns bad, the error of the frame at offset, if a later frame shows that it had
// been synced. Otherwise it notes how far the garbage reaches.
func (s *scannedSegment) checkTorn(offset int64, bad error) (err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	window := trimZeros(s.data[offset:min(offset+tornWindow, int64(len(s.data)))])
	s.garbageEnd = offset + int64(len(window))
	salt := le.AppendUint64(nil, s.salt)
	for at := 0; ; at++ {
		n := bytes.Index(window[at:], salt)
		if n < 0 {
			return nil
		}
		at += n
		var f frame
		if f.parse(s.data, offset+int64(at), s.salt) == nil && f.synced > offset {
			return bad
		}
	}
}

func trimZeros(b []byte) []byte {
	var zeros [pageSize]byte
	for bytes.HasSuffix(b, zeros[:]) {
		b = b[:len(b)-pageSize]
	}
	return bytes.TrimRight(b, "\x00")
}
