package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"binraft/internal/mysql/binlog"
)

const (
	// spoolBytes is the most that a spool, or a buffer between two uses, keeps in memory.
	spoolBytes = 4 << 20
	// frameSize is an event's type (1 byte) and the length of its body (4).
	frameSize = 5
)

// spool holds events: the latest in memory, and those before them in a file that has no name.
type spool struct {
	file    *os.File
	written int64
	recent  []byte
}

func (s *spool) size() int64 { return s.written + int64(len(s.recent)) }

func (s *spool) add(kind binlog.Type, body []byte) error {
	s.recent = binary.LittleEndian.AppendUint32(append(s.recent, byte(kind)), uint32(len(body)))
	if len(s.recent)+len(body) <= spoolBytes {
		s.recent = append(s.recent, body...)
		return nil
	}
	if err := s.spill(body); err != nil {
		return fmt.Errorf("cannot hold a large transaction in a temporary file: %w; make room there, or set TMPDIR to another folder", err)
	}
	return nil
}

func (s *spool) spill(body []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "binraft-transaction-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, piece := range [][]byte{s.recent, body} {
		if _, err := s.file.Write(piece); err != nil {
			return err
		}
		s.written += int64(len(piece))
	}
	s.recent = s.recent[:0]
	return nil
}

// reset empties the spool, and keeps its memory for the next use.
func (s *spool) reset() {
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = spool{recent: s.recent[:0]}
}

// take moves the events to a spool that holds no more memory than they need.
func (s *spool) take() spool {
	taken := spool{file: s.file, written: s.written, recent: slices.Clone(s.recent)}
	*s = spool{recent: s.recent[:0]}
	return taken
}

// cursor reads a spool's events in order.
type cursor struct {
	// offset is the start of the next event: offset <= end.
	offset, end int64
	memory      []byte
	file        *bufio.Reader // nil if all is in memory
}

func (s *spool) cursor() cursor {
	if s.file == nil {
		return cursor{end: s.size(), memory: s.recent}
	}
	const readBytes = 256 << 10
	all := io.MultiReader(io.NewSectionReader(s.file, 0, s.written), bytes.NewReader(s.recent))
	return cursor{end: s.size(), file: bufio.NewReaderSize(all, readBytes)}
}

func (c *cursor) more() bool { return c.offset < c.end }

// next returns an event, whose body lasts until the following call.
func (c *cursor) next() (binlog.Type, []byte, error) {
	frame, err := c.read(frameSize)
	if err != nil {
		return 0, nil, err
	}
	kind := binlog.Type(frame[0])
	body, err := c.read(int(binary.LittleEndian.Uint32(frame[1:])))
	return kind, body, err
}

func (c *cursor) read(size int) ([]byte, error) {
	c.offset += int64(size)
	if c.file == nil {
		return c.memory[c.offset-int64(size) : c.offset], nil
	}
	c.memory = resize(c.memory, size)
	if _, err := io.ReadFull(c.file, c.memory); err != nil {
		return nil, errors.Join(errors.New("cannot read a large transaction back from its temporary file"), err)
	}
	return c.memory, nil
}

// resize returns a buffer of the given length, and lets go of one that a huge event has left behind.
func resize(buffer []byte, size int) []byte {
	if size > cap(buffer) || cap(buffer) > max(size, spoolBytes) {
		return make([]byte, size)
	}
	return buffer[:size]
}
