package cascade

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"os"

	"binraft/applier/model"
)

const (
	// A page of rows ends at pageBytes, and a spool keeps memoryPages of them out of its file.
	pageBytes   = 1 << 20
	memoryPages = 2
)

// row is what an effect does to one row.
type row struct {
	// Old and New have the source's columns, of which they may lack any. New is nil for a delete.
	// A derived row has them only if its effect goes on.
	Old, New model.Row
	// Before is on shard From, and After, if there is one, belongs on shard To. A row of the log has neither.
	Before, After model.Row
	From, To      int
}

func (r *row) size() int { return r.Old.Size() + r.New.Size() + r.Before.Size() + r.After.Size() }

// spool holds the rows of an effect, however many they are. Its zero value is empty.
type spool struct {
	// pages come after those in the file. The last has bytes so far.
	pages [][]row
	bytes int

	file    *os.File
	encoder *gob.Encoder
	filed   int
}

func (s *spool) isEmpty() bool { return len(s.pages) == 0 }

func (s *spool) add(r row) error {
	if s.isEmpty() || s.bytes >= pageBytes {
		if len(s.pages) == memoryPages {
			if err := s.spill(); err != nil {
				return fmt.Errorf("the rows of a large cascade cannot be kept in a temporary file: %w; set TMPDIR to a folder that has room", err)
			}
		}
		s.pages, s.bytes = append(s.pages, nil), 0
	}
	last := &s.pages[len(s.pages)-1]
	*last, s.bytes = append(*last, r), s.bytes+r.size()
	return nil
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "binraft-cascade-"); err != nil {
			return err
		}
		// Without a name, the file goes with the process.
		if s.encoder = gob.NewEncoder(s.file); os.Remove(s.file.Name()) != nil {
			return fmt.Errorf("%s cannot be removed", s.file.Name())
		}
	}
	for _, page := range s.pages {
		if err := s.encoder.Encode(page); err != nil {
			return err
		}
		s.filed++
	}
	s.pages = nil
	return nil
}

// each passes visit the pages in order. It may be called again.
func (s *spool) each(visit func([]row) error) error {
	if s.filed > 0 {
		const whole = 1 << 62
		decoder := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(s.file, 0, whole)))
		for range s.filed {
			var page []row
			if err := decoder.Decode(&page); err != nil {
				return fmt.Errorf("reading back the rows of a large cascade: %w", err)
			}
			if err := visit(page); err != nil {
				return err
			}
		}
	}
	for _, page := range s.pages {
		if err := visit(page); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}
