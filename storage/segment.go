package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	logDirName  = "log"
	openSuffix  = "inprogress"
	segmentExt  = ".log"
	indexExt    = ".idx"
	tempExt     = ".tmp"
	indexDigits = "%020d"
)

// segmentName is what a segment's file name says. last is known only once it is sealed.
type segmentName struct {
	first, last uint64
	sealed      bool
}

func (n segmentName) String() string {
	if n.sealed {
		return fmt.Sprintf(indexDigits+"-"+indexDigits+segmentExt, n.first, n.last)
	}
	return fmt.Sprintf(indexDigits+"-"+openSuffix+segmentExt, n.first)
}

func (n segmentName) indexFile() string { return fmt.Sprintf(indexDigits+indexExt, n.first) }

func parseSegmentName(name string) (n segmentName, ok bool) {
	first, last, _ := strings.Cut(strings.TrimSuffix(name, segmentExt), "-")
	// A number that does not parse fails the round trip below.
	n.first, _ = strconv.ParseUint(first, 10, 64)
	n.last, _ = strconv.ParseUint(last, 10, 64)
	n.sealed = last != openSuffix
	return n, n.String() == name && n.first > 0 && (!n.sealed || n.first <= n.last)
}

// segment is the readers' side of a segment file. The bytes before end change only where Repair finds them damaged.
type segment struct {
	fileHeader
	fs   FS
	dir  string
	data []byte // the mapping

	name  atomic.Pointer[segmentName]
	index atomic.Pointer[sparseIndex]
	// end is stored before last grows and after it shrinks, so a reader that loads last and then
	// end finds every entry that is still held. After a truncation, last may lie inside a frame.
	last atomic.Uint64
	end  atomic.Int64

	refs     atomic.Int32 // one for the Log, one for each reader
	indexMap []byte       // backs index once the segment is sealed
}

// mapSegment maps a segment's file. The segment counts as empty until its frames have been scanned.
func mapSegment(fsys FS, dir string, name segmentName) (*segment, error) {
	s := &segment{fs: fsys, dir: dir}
	s.name.Store(&name)
	var err error
	if s.data, err = fsys.Map(s.path()); err != nil {
		return nil, err
	}
	if s.fileHeader, err = s.readHeader(); err != nil {
		s.unmap()
		return nil, err
	}
	s.setIndex(newSparseIndex(s.fileHeader))
	s.end.Store(fileHeaderSize)
	s.last.Store(s.first - 1)
	s.refs.Store(1)
	return s, nil
}

func (s *segment) readHeader() (h fileHeader, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	h, err = parseFileHeader(s.path(), s.data, segmentMagic)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		err = s.damage(0, errors.New(damage.Reason))
	} else if err == nil && h.first != s.name.Load().first {
		err = s.damage(0, fmt.Errorf("its header says that it starts at entry %d", h.first))
	}
	return h, err
}

func (s *segment) path() string           { return filepath.Join(s.dir, s.name.Load().String()) }
func (s *segment) indexPath() string      { return filepath.Join(s.dir, s.name.Load().indexFile()) }
func (s *segment) sealed() bool           { return s.name.Load().sealed }
func (s *segment) start() position        { return position{s.first, fileHeaderSize} }
func (s *segment) setIndex(x sparseIndex) { s.index.Store(&x) }

func (s *segment) damage(offset int64, reason error) error {
	return &DamageError{File: s.path(), Offset: offset, Reason: reason.Error(), segment: s.name.Load().first}
}

// mapIndex moves the index off the heap. Its file must hold all of it.
func (s *segment) mapIndex() error {
	data, err := s.fs.Map(s.indexPath())
	if err != nil {
		return err
	}
	s.indexMap = data
	s.setIndex(data[:len(*s.index.Load())])
	return nil
}

// release drops a reader's reference. Unmapping a deleted file frees its blocks, which is slow,
// so a reader leaves that to another goroutine.
func (s *segment) release() {
	if s.refs.Add(-1) == 0 {
		go s.unmap()
	}
}

// retire drops the Log's reference, and sends cursors back to the Log for their next entry.
func (s *segment) retire() {
	s.last.Store(0)
	if s.refs.Add(-1) == 0 {
		s.unmap()
	}
}

func (s *segment) unmap() {
	// munmap fails only for a range that is not mapped.
	_ = s.fs.Unmap(s.data)
	_ = s.fs.Unmap(s.indexMap)
}

// catchFault turns a fault in a mapping (a read error, or a file cut short) into *err. Use it as
//
//	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
func catchFault(previous bool, err *error, describe func(address uintptr) error) {
	debug.SetPanicOnFault(previous)
	if r := recover(); r != nil {
		fault, ok := r.(interface{ Addr() uintptr })
		if !ok {
			panic(r)
		}
		*err = describe(fault.Addr())
	}
}

func (s *segment) fault(address uintptr) error {
	return s.damage(offsetIn(s.data, address), errUnreadable)
}

// readFrame parses the header of the frame that must start at p.
func (s *segment) readFrame(f *frame, data []byte, p position) error {
	if err := f.parse(data, p.offset, s.salt); err != nil {
		return err
	}
	if f.first != p.index {
		return errSequence
	}
	return nil
}

// walk finds the frame that holds the entry index, reading headers from p on. The caller catches faults.
func (s *segment) walk(f *frame, p position, index uint64) error {
	data := s.data[:s.end.Load()]
	for {
		if err := s.readFrame(f, data, p); err != nil {
			return s.damage(p.offset, err)
		}
		if index < f.next() {
			return nil
		}
		p = position{f.next(), f.end()}
	}
}

// find returns the header of the frame that holds the entry index.
func (s *segment) find(index uint64) (f frame, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	err = s.walk(&f, s.index.Load().floor(index), index)
	return f, err
}

// floor returns the last indexed position at or before the entry index.
func (s *segment) floor(index uint64) (p position, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	return s.index.Load().floor(index), nil
}

// interval returns the positions of index around offset, for a segment that ends with the entry last.
// Past the last of them, limit has an unknown offset.
func (s *segment) interval(index sparseIndex, last uint64, offset int64) (from, limit position, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	from = s.start()
	for n := range index.len() {
		switch p := index.at(n); {
		case !index.intact(n) || p.index > last:
		case p.offset > offset:
			return from, p, nil
		default:
			from = p
		}
	}
	return from, position{last + 1, unknownOffset}, nil
}

// checkFrame checks all of the frame at p. A bad one is a *DamageError in bad, and err is a fault.
func (s *segment) checkFrame(f *frame, p position) (bad, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, s.fault)
	if bad = s.readFrame(f, s.data, p); bad == nil {
		bad = f.check(s.data)
	}
	if bad != nil {
		return s.damage(p.offset, bad), nil
	}
	return nil, nil
}

// trim gives back the space after a sealed segment's last frame. Open repeats it if it is lost.
func (s *segment) trim() error {
	f, err := s.fs.Open(s.path())
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(s.end.Load()), f.Close())
}

// removeSegment unlinks a segment's files. The caller syncs the directory.
func removeSegment(fsys FS, dir string, name segmentName) error {
	if err := fsys.Remove(filepath.Join(dir, name.String())); err != nil {
		return err
	}
	if err := fsys.Remove(filepath.Join(dir, name.indexFile())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// discardSegments durably removes segments from the last to the first, so that a crash leaves a prefix.
func discardSegments(fsys FS, dir string, segments []*segment) error {
	for _, s := range slices.Backward(segments) {
		if err := removeSegment(fsys, dir, *s.name.Load()); err != nil {
			return fatal(err)
		}
		if err := fsys.SyncDir(dir); err != nil {
			return fatal(err)
		}
	}
	return nil
}

func retireAll(segments []*segment) {
	for _, s := range segments {
		s.retire()
	}
}

// offsetIn returns the offset of address in data, or 0 if it lies elsewhere.
func offsetIn(data []byte, address uintptr) int64 {
	if offset := address - reflect.ValueOf(data).Pointer(); offset < uintptr(len(data)) {
		return int64(offset)
	}
	return 0
}
