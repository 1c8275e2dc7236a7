package history

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"binraft/internal/channel/archive"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

const archiveBufferBytes = 64 << 10

func (r *Reader) readArchive(ctx context.Context, visit Visit) (End, error) {
	archived, err := r.history.archive()
	if err != nil {
		return End{}, err
	}
	// The file may have been open when the reader began.
	file, err := archived.Describe(ctx, r.file.Number)
	if err != nil {
		return End{}, err
	}
	content := &resumingReader{ctx: ctx, archive: archived, file: file.File, offset: r.offset}
	defer content.close()
	events := archivedEvents{Reader: r, content: bufio.NewReaderSize(content, archiveBufferBytes), end: file.End().Offset}
	for r.offset < events.end {
		piece, err := events.next()
		if err != nil {
			return End{}, err
		}
		if err := visit(piece, r.pass(piece)); err != nil {
			return End{}, err
		}
	}
	return End{Rotate: file.Rotate}, nil
}

// archivedEvents splits a standard file into pieces, and checks them, as the archive has no frames that would.
type archivedEvents struct {
	*Reader
	content *bufio.Reader
	end     uint64
	buffer  []byte
	// crc covers the event so far, if checking, which needs all of it to come from the archive.
	crc      uint32
	checking bool
}

func (e *archivedEvents) next() ([]byte, error) {
	left := e.eventLeft
	if left == 0 {
		header, err := e.content.Peek(binlog.HeaderSize)
		if err != nil {
			return nil, err
		}
		left, e.crc, e.checking = binlog.Event(header).Size(), 0, e.file.Format().Checksum()
		if end := e.offset + uint64(left); left < binlog.HeaderSize || end > e.end || binlog.Event(header).LogPos() != uint32(end) {
			return nil, e.damaged()
		}
	}
	size := state.PieceSize(left)
	e.buffer = slices.Grow(e.buffer[:0], size)[:size]
	if _, err := io.ReadFull(e.content, e.buffer); err != nil {
		return nil, err
	}
	if body := size - binlog.ChecksumSize; e.checking && size < left {
		e.crc = crc32.Update(e.crc, crc32.IEEETable, e.buffer)
	} else if e.checking && crc32.Update(e.crc, crc32.IEEETable, e.buffer[:body]) != binary.LittleEndian.Uint32(e.buffer[body:]) {
		return nil, e.damaged()
	}
	return e.buffer, nil
}

func (e *archivedEvents) damaged() error {
	return fmt.Errorf("the archive's %s is damaged near offset %d; restore it from another copy", e.file.Name(), e.offset)
}

// resumingReader opens the file again where it broke off, as S3 drops a connection that a slow client leaves idle.
type resumingReader struct {
	ctx     context.Context
	archive *archive.Archive
	file    state.File
	offset  uint64
	content io.ReadCloser
}

func (r *resumingReader) Read(p []byte) (n int, err error) {
	for fresh := false; !fresh; {
		if fresh = r.content == nil; fresh {
			if r.content, err = r.archive.Read(r.ctx, r.file, r.offset); err != nil {
				return 0, err
			}
		}
		if n, err = r.content.Read(p); err != nil {
			r.close()
		}
		if r.offset += uint64(n); n > 0 {
			return n, nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return 0, err
}

func (r *resumingReader) close() {
	if r.content != nil {
		_ = r.content.Close()
		r.content = nil
	}
}
