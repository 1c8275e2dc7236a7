package history

import (
	"bufio"
	"context"
	"errors"
	"io"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const excerptBufferBytes = 256 << 10

// Excerpt is some or all of a file's transactions, as a standard binlog file.
type Excerpt struct {
	file state.Indexed
	// header takes the place of all before from. to is the end of a transaction, or of a closed file.
	header   []byte
	from, to uint64
}

// Whole returns the file as it is.
func Whole(file state.Indexed) Excerpt {
	return Excerpt{file: file, header: file.Header(), from: file.Start().Offset, to: file.Size}
}

// From leaves out the transactions before an offset, which are the set before.
func (e Excerpt) From(offset uint64, before gtid.Set) Excerpt {
	if offset > e.from {
		format := e.file.Format().Continued()
		builder := binlog.Builder{ServerID: binlog.Event(format).ServerID(), Checksum: format.Checksum()}
		e.from, e.header = offset, append(format, builder.PreviousGTIDs(before, binlog.Event(format).Time(), binlog.FirstOffset+uint64(len(format)))...)
	}
	return e
}

// To leaves out all from an offset on.
func (e Excerpt) To(offset uint64) Excerpt {
	e.to = offset
	return e
}

// Size is the length of the file that Write writes.
func (e Excerpt) Size() int64 {
	return int64(binlog.FirstOffset + uint64(len(e.header)) + e.to - e.from)
}

// WriteFile writes a whole file.
func (h History) WriteFile(ctx context.Context, file state.Indexed, destination io.Writer) error {
	return h.Write(ctx, Whole(file), destination)
}

// Write writes the excerpt. Events that have moved get their new position and checksum.
func (h History) Write(ctx context.Context, e Excerpt, destination io.Writer) error {
	out := bufio.NewWriterSize(destination, excerptBufferBytes)
	_, _ = out.WriteString(binlog.Magic) // a bufio.Writer keeps its error for Flush
	_, _ = out.Write(e.header)
	from := e.file.NearOffset(e.from)
	at, movedTo := from.Offset, binlog.FirstOffset+uint64(len(e.header))
	moves, mover := movedTo != e.from, binlog.Mover{Offset: movedTo, Checksum: e.file.Format().Checksum()}
	var moved []byte
	write := func(piece []byte, _ bool) error {
		if at >= e.to {
			return errEnough
		}
		if at += uint64(len(piece)); at <= e.from {
			return nil
		}
		if moves {
			moved = append(moved[:0], piece...)
			piece = moved
			mover.Move(piece)
		}
		_, err := out.Write(piece)
		return errors.Join(err, ctx.Err())
	}
	if err := h.readFile(ctx, e.file.File, from, write); err != nil {
		return err
	}
	return out.Flush()
}
