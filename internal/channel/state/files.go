package state

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// ErrPurged reports a file that this member no longer holds.
var ErrPurged = errors.New("the binlog file is purged")

// File is one of the cluster's binlog files. What its fields point to never changes.
type File struct {
	Number uint64 `json:"number"`
	// Index is the entry that opened it, and Last the one that ends its last transaction.
	Index uint64 `json:"index"`
	Last  uint64 `json:"last"`
	Size  uint64 `json:"size"`
	// Lead is the start of its Header, which has HeaderSize bytes. The rest encodes Previous.
	Lead       []byte `json:"lead,omitempty"`
	HeaderSize int    `json:"header_size,omitempty"`
	// Rotate is its last event, once it is closed.
	Rotate []byte `json:"rotate,omitempty"`
	// Previous is all that comes before it. It is not saved, as the files before it give it.
	Previous gtid.Shared `json:"-"`
	// Skipped is the part of Previous that no earlier file holds.
	Skipped gtid.Set   `json:"skipped,omitzero"`
	Source  SourceFile `json:"source"`
	// Opened is that of OpenFile. Read it with Created.
	Opened int64 `json:"opened,omitempty"`
	// LastTime is the newest commit time in it, in Unix seconds, or 0 while it has no transaction.
	LastTime int64 `json:"last_time"`
	// TimeBefore is the newest commit time in all earlier files, so it never falls from one file to the next.
	TimeBefore int64 `json:"time_before"`
}

// Closed tells that the file has its last event.
func (f File) Closed() bool { return f.Rotate != nil }

// Name is the file's name in the replication protocol.
func (f File) Name() string { return binlog.FileName(f.Number) }

// Format is the file's first event.
func (f File) Format() binlog.Format { return f.Lead[:binlog.Event(f.Lead).Size()] }

// Created is when the cluster opened the file, in Unix seconds.
func (f File) Created() int64 { return cmp.Or(f.Opened, int64(binlog.Event(f.Lead).Time())) }

// Start is the position of the file's first transaction.
func (f File) Start() Position {
	return Position{File: f.Number, Index: f.Index + 1, Offset: binlog.FirstOffset + uint64(f.HeaderSize)}
}

// End is the position after the file's last transaction.
func (f File) End() Position {
	return Position{File: f.Number, Index: f.Last + 1, Offset: f.Size - uint64(len(f.Rotate))}
}

// Position is a place between two transactions, and the entry to read from there.
type Position struct{ File, Index, Offset uint64 }

// gap is a stretch of entries whose events were abandoned.
type gap struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

func (f *file) clone() *file {
	copied := *f
	copied.Indexed = f.Indexed.clone()
	return &copied
}

// Files lists the files held, oldest first.
func (s *State) Files() []File {
	s.mu.RLock()
	defer s.mu.RUnlock()
	files := make([]File, len(s.files))
	for i, f := range s.files {
		files[i] = f.File
	}
	return files
}

// IndexedFiles is Files with each one's index.
func (s *State) IndexedFiles() []Indexed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	files := make([]Indexed, len(s.files))
	for i, f := range s.files {
		files[i] = f.Indexed.clone()
	}
	return files
}

// File returns the file with the given number, if it is held.
func (s *State) File(number uint64) (File, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if f := s.file(number); f != nil {
		return f.File, true
	}
	return File{}, false
}

// Indexed returns the file with the given number and its index, if it is held.
func (s *State) Indexed(number uint64) (Indexed, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if f := s.file(number); f != nil {
		return f.Indexed.clone(), true
	}
	return Indexed{}, false
}

// Range returns the numbers of the first file held and of the open one, or zeros.
func (s *State) Range() (first, open uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.files) == 0 {
		return 0, 0
	}
	return s.files[0].Number, s.head.File
}

// Span is what a reader can read next in its file.
type Span struct {
	// First to Last are entries of whole transactions; there are none if First > Last.
	First, Last uint64
	// Rotate is set if the file is closed.
	Rotate []byte
	// Advanced closes when there may be more.
	Advanced <-chan struct{}
}

// Span returns the entries that follow from index on, up to the next abandoned ones.
func (s *State) Span(number, index uint64) (Span, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	f := s.file(number)
	if f == nil {
		return Span{}, ErrPurged
	}
	span := Span{First: index, Last: f.Last, Rotate: f.Rotate, Advanced: s.advanced}
	for _, g := range f.Gaps[sort.Search(len(f.Gaps), func(i int) bool { return f.Gaps[i].Last >= index }):] {
		if g.First > span.First {
			span.Last = g.First - 1
			break
		}
		span.First = g.Last + 1
	}
	return span, nil
}

// BytesAfter is how much of the log follows a position.
func (s *State) BytesAfter(number, offset uint64) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var total uint64
	for _, f := range slices.Backward(s.files) {
		if f.Number <= number {
			return int64(total + f.Size - min(offset, f.Size))
		}
		total += f.Size
	}
	return int64(total)
}
