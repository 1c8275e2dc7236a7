package state

import (
	"errors"
	"slices"

	"github.com/google/uuid"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const (
	// blockBytes is the spacing of the index, and so the most that finding a position reads.
	blockBytes = 4 << 20
	// maxMarks is how many past sources are remembered.
	maxMarks = 16
)

var errMisplacedFile = errors.New("the new file does not continue the log")

// SourceFile identifies one of a source's binlog files. A name alone can be used again.
type SourceFile struct {
	UUID    uuid.UUID `json:"uuid"`
	Name    string    `json:"name"`
	Created uint32    `json:"created"`
}

// Mark identifies the last transaction that a source sent, so that the syncer can later check that the source still has the same.
type Mark struct {
	File         SourceFile `json:"file"`
	GTID         gtid.GTID  `json:"gtid"`
	Start        uint64     `json:"start"`
	End          uint64     `json:"end"`
	Digest       uint64     `json:"digest"`
	OriginMicros uint64     `json:"origin_micros"`
}

type openTransaction struct {
	Index        uint64    `json:"index"` // of its first entry; 0 when none is open
	GTID         gtid.GTID `json:"gtid"`  // zero for an incident that has none
	OriginMicros uint64    `json:"origin_micros"`
	Time         int64     `json:"time"`
	Size         uint64    `json:"size"`
}

// endRun abandons the open transaction, which rewinds the offsets to the last whole one.
func (s *State) endRun() {
	s.head.Abandoned = s.head.Abandoned || s.head.Open.Index != 0
	s.head.Open, s.head.Run = openTransaction{}, 0
}

// applyPiece ignores the events of an ended run, and ends a run whose events
// do not continue the log, so that nothing after a lost entry is ever served.
func (s *State) applyPiece(index uint64, data []byte) {
	kind, piece := Kind(data[0]), Piece(data)
	if !s.continuesLog(index, kind, piece) {
		s.endRun()
		s.head.Abandoned = true
		return
	}
	s.head.Open.Size += uint64(len(piece))
	if kind&KindCloses != 0 {
		s.closeTransaction(index, trailerOf(data))
	}
}

func (s *State) continuesLog(index uint64, kind Kind, piece []byte) bool {
	open := &s.head.Open
	if s.head.Run == 0 || len(s.files) == 0 || len(piece) == 0 || (kind&KindOpens != 0) != (open.Index == 0) {
		return false
	}
	if kind&KindContinues != 0 {
		return open.Index != 0
	}
	event := binlog.Event(piece)
	if len(event) < binlog.HeaderSize || event.LogPos() != uint32(s.head.Offset+open.Size+uint64(event.Size())) {
		return false
	}
	if kind&KindOpens == 0 {
		return true
	}
	*open = openTransaction{Index: index, Time: int64(event.Time())}
	if !event.OpensTransaction() {
		return true
	}
	transaction, err := event.Transaction()
	open.GTID, open.OriginMicros, open.Time = transaction.GTID, transaction.OriginMicros, transaction.Time(event).Unix()
	return err == nil && !s.head.Executed.Contains(open.GTID)
}

func (s *State) closeTransaction(index uint64, trailer Trailer) {
	open, f := &s.head.Open, s.current()
	if s.head.Abandoned {
		f.Gaps = append(f.Gaps, gap{First: f.Last + 1, Last: open.Index - 1})
		s.head.Abandoned = false
	}
	if len(f.Blocks) == 0 || f.Size-f.Blocks[len(f.Blocks)-1].Offset >= blockBytes {
		f.Blocks = append(f.Blocks, Block{Index: open.Index, Offset: f.Size})
	}
	current := &f.Blocks[len(f.Blocks)-1]
	current.Time, f.LastTime = max(current.Time, open.Time), max(f.LastTime, open.Time)
	f.Last, f.Size = index, f.Size+open.Size
	s.head.Offset = f.Size
	if !open.GTID.IsZero() {
		current.GTIDs.Add(open.GTID)
		s.head.Executed.Add(open.GTID)
		s.head.LastGTID, s.head.LastTime = open.GTID, max(s.head.LastTime, open.Time)
		s.head.mark(Mark{
			File: f.Source, GTID: open.GTID, Start: trailer.SourceEnd - open.Size, End: trailer.SourceEnd,
			Digest: trailer.Digest, OriginMicros: open.OriginMicros,
		})
	}
	*open = openTransaction{}
}

func (h *head) mark(newest Mark) {
	if last := len(h.Marks) - 1; last >= 0 && h.Marks[last].File.UUID == newest.File.UUID {
		h.Marks[last] = newest
		return
	}
	others := slices.DeleteFunc(h.Marks, func(m Mark) bool { return m.File.UUID == newest.File.UUID })
	h.Marks = append(others[max(0, len(others)+1-maxMarks):], newest)
}

func (s *State) openFile(index uint64, open *OpenFile) error {
	previous := s.head.Executed.Union(open.Skipped)
	if s.head.Run == 0 || s.head.Open.Index != 0 || open.Number != s.head.File+1 || !s.fits(open, previous) {
		s.endRun()
		return errMisplacedFile
	}
	if last := s.current(); last != nil {
		last.Rotate, last.Size = open.Rotate, last.Size+uint64(len(open.Rotate))
	}
	f := &file{}
	f.File = File{
		Number: open.Number, Index: index, Last: index, Size: binlog.FirstOffset + uint64(len(open.Header)),
		Skipped: open.Skipped, Source: open.Source, Opened: open.Opened, TimeBefore: s.head.LastTime,
	}
	s.add(f, s.head)
	f.setHeader(open.Header)
	s.head.File, s.head.Offset, s.head.Executed, s.head.Abandoned = f.Number, f.Size, previous, false
	return nil
}

// fits tells whether a new file's own events agree with the log.
func (s *State) fits(open *OpenFile, previous gtid.Set) bool {
	rotate := binlog.Event(open.Rotate)
	if s.head.File > 0 && (len(rotate) < binlog.HeaderSize || rotate.LogPos() != uint32(s.head.Offset+uint64(len(rotate)))) {
		return false
	}
	stated, err := parseHeader(open.Header)
	return err == nil && stated.Equal(previous)
}

// purge always keeps the open file, and any that waits for the archive.
func (s *State) purge(to uint64) {
	if archive := s.head.Settings.Archive; archive.URL != "" {
		to = min(to, archive.Through+1)
	}
	s.dropBefore(to)
}

// AdoptPurge drops the files before the given one, which another member has purged, ahead of that entry.
func (s *State) AdoptPurge(to uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropBefore(to)
}

func (s *State) dropBefore(to uint64) {
	if to = min(to, s.head.File); len(s.files) > 0 && to > s.files[0].Number {
		s.drop(int(to - s.files[0].Number))
		s.advanced.fire()
	}
}
