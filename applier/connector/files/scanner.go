package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// dialect is how a CSV separates its fields. The zero dialect is for plain lines.
type dialect struct {
	delimiter byte
	// spaced means that spaces follow the delimiter, as in typed text, and are no part of a field.
	spaced bool
}

// scanner cuts UTF-8 text into records at LF, CRLF or CR, and counts bytes and lines.
// With a delimiter it reads CSV, where quotes hold line ends. encoding/csv would turn their CRLF into LF.
type scanner struct {
	in *bufio.Reader
	dialect
	limit int
	// offset and line are those of the next record.
	offset, line int64

	// text is the latest record without its line end. It started on line first.
	text  []byte
	first int64
	// ends has the place after each of its fields, up to one more than maxColumns allows.
	ends []int
}

var errOpenQuote = errors.New("a quote is never closed")

// Where a scanner is in a field.
const (
	atStart = iota
	inBare
	inQuotes
	afterQuote
)

// next reads a record, or returns io.EOF. After another error, nothing says where the next record starts.
func (s *scanner) next() error {
	s.text, s.ends, s.first = s.text[:0], s.ends[:0], s.line
	state, previous := atStart, byte(0)
	for {
		if _, err := s.in.Peek(1); err != nil {
			return s.atEnd(err, state)
		}
		window, _ := s.in.Peek(s.in.Buffered())
		var size int
		for ; size < len(window); size++ {
			b := window[size]
			if state != inQuotes && (b == '\n' || b == '\r') {
				break
			}
			switch {
			case s.delimiter == 0, s.spaced && b == ' ' && state == atStart:
			case state == inQuotes:
				if b == '"' {
					state = afterQuote
				} else if b == '\r' || b == '\n' && previous != '\r' {
					s.line++
				}
				previous = b
			case b == '"' && state != inBare:
				state = inQuotes
			case b == s.delimiter:
				if state = atStart; len(s.ends) <= 2*maxColumns {
					s.ends = append(s.ends, len(s.text)+size)
				}
			default:
				state = inBare
			}
		}
		if len(s.text)+size > s.limit {
			if state == inQuotes {
				return fmt.Errorf("line %d: %w; look for a quote that is not closed", s.first, errRowTooLarge)
			}
			return fmt.Errorf("line %d: %w", s.first, errRowTooLarge)
		}
		s.text = append(s.text, window[:size]...)
		if s.skip(size); size < len(window) {
			s.endLine()
			return nil
		}
	}
}

func (s *scanner) skip(size int) {
	_, _ = s.in.Discard(size) // they are in the buffer
	s.offset += int64(size)
}

func (s *scanner) endLine() {
	if end, _ := s.in.Peek(2); string(end) == "\r\n" {
		s.skip(1)
	}
	s.skip(1)
	s.line, s.ends = s.line+1, append(s.ends, len(s.text))
}

func (s *scanner) atEnd(err error, state int) error {
	switch {
	case !errors.Is(err, io.EOF) || len(s.text) == 0:
		return err
	case state == inQuotes:
		return fmt.Errorf("line %d: %w", s.first, errOpenQuote)
	}
	s.ends = append(s.ends, len(s.text))
	return nil
}

// onlySpaceRemains tells whether the text ends soon, with nothing to read.
func (s *scanner) onlySpaceRemains() bool {
	const soon = 1024
	rest, err := s.in.Peek(soon)
	return errors.Is(err, io.EOF) && len(bytes.TrimSpace(rest)) == 0
}
