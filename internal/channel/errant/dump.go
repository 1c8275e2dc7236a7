package errant

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// heartbeat keeps a server talking while it skips what is not wanted. The dump fails after a few are missed.
const heartbeat = 5 * time.Second

var errNotInBinlog = errors.New("they cannot be saved")

// dump writes a binlog file with exactly the errant transactions of a server.
func dump(ctx context.Context, server client.Endpoint, holdings, errant gtid.Set, w io.Writer) error {
	conn, err := client.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close()
	purged, err := conn.GTIDs("gtid_purged")
	if err != nil {
		return err
	}
	if gone := errant.Intersect(purged); !gone.Empty() {
		return fmt.Errorf("%s has purged the binlogs with %s, so %w", server.Addr, gone, errNotInBinlog)
	}
	// Without a server id the dump ends with the log, displaces no replica, and acknowledges no commit.
	events, err := conn.Dump(client.DumpRequest{Have: holdings.Union(purged).Subtract(errant), Heartbeat: heartbeat})
	if err == nil {
		err = extract(events, errant, w)
	}
	if err != nil {
		return fmt.Errorf("reading the binlog of %s: %w", server.Addr, err)
	}
	return nil
}

// eventSource is a client.Dump.
type eventSource interface {
	Next(header binlog.Event) (wantsAck bool, err error)
	Read(p []byte) error
}

// extractor copies transactions from a dump into one file, piece by piece. As in a relay log,
// a format description precedes the transactions from each of the server's files.
type extractor struct {
	events eventSource
	out    io.Writer
	mover  binlog.Mover
	buffer []byte

	// format describes the server's current file, and formatWritten tells whether the output has it.
	format        binlog.Format
	formatWritten bool
	boundaries    binlog.Boundaries
	// current is the transaction being copied, and zero while one is being skipped.
	current gtid.GTID
	// whole is the part of wanted that has been copied to its end.
	wanted, whole gtid.Set
}

// extract writes a binlog file with the wanted transactions, and fails unless the dump has all of each.
func extract(events eventSource, wanted gtid.Set, out io.Writer) error {
	x := extractor{events: events, out: out, wanted: wanted, mover: binlog.Mover{Offset: binlog.FirstOffset}}
	if _, err := io.WriteString(out, binlog.Magic); err != nil {
		return err
	}
	for header := make(binlog.Event, binlog.HeaderSize); !x.whole.Equal(wanted); {
		_, err := events.Next(header)
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it lacks all or part of %s, so %w", wanted.Subtract(x.whole), errNotInBinlog)
		}
		if err == nil {
			err = x.take(header)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take reads the rest of one event.
func (x *extractor) take(header binlog.Event) error {
	switch kind := header.Type(); {
	case kind == binlog.FormatDescription && x.current.IsZero():
		return x.readPieces(header, false, func(piece binlog.Event, _ bool) error { return x.adoptFormat(piece) })
	case kind == binlog.Heartbeat || kind == binlog.HeartbeatV2 || x.current.IsZero() && !header.OpensTransaction():
		return x.readPieces(header, false, func(binlog.Event, bool) error { return nil })
	case x.format == nil:
		return errors.New("a transaction came before any format description")
	}
	var last bool
	err := x.readPieces(header, x.format.Checksum(), func(piece binlog.Event, first bool) (err error) {
		if first && x.current.IsZero() {
			err = x.begin(piece)
		}
		if err != nil || x.current.IsZero() {
			return err
		}
		if first {
			if last, err = x.boundaries.Next(piece, x.format.Checksum()); err != nil {
				return fmt.Errorf("%s is not whole: %w", x.current, err)
			}
		}
		x.mover.Move(piece)
		_, err = x.out.Write(piece)
		return err
	})
	if err == nil && last {
		x.whole.Add(x.current)
		x.current = gtid.GTID{}
	}
	return err
}

// readPieces passes an event to use, which may change each piece. The checksum is verified before the last.
func (x *extractor) readPieces(header binlog.Event, checksum bool, use func(piece binlog.Event, first bool) error) error {
	if checksum && header.Size() < binlog.HeaderSize+binlog.ChecksumSize {
		return fmt.Errorf("an event of %d bytes is too short for its checksum", header.Size())
	}
	var crc uint32
	for left := header.Size(); left > 0; {
		first, size := left == header.Size(), state.PieceSize(left)
		x.buffer = slices.Grow(x.buffer[:0], size)[:size]
		piece, unread := x.buffer, x.buffer
		if first {
			unread = piece[copy(piece, header):]
		}
		if err := x.events.Read(unread); err != nil {
			return err
		}
		if left -= size; checksum && left > 0 {
			crc = crc32.Update(crc, crc32.IEEETable, piece)
		} else if body := size - binlog.ChecksumSize; checksum && crc32.Update(crc, crc32.IEEETable, piece[:body]) != binary.LittleEndian.Uint32(piece[body:]) {
			return fmt.Errorf("the event that ends at position %d fails its checksum; if this repeats, the binlog is damaged", header.LogPos())
		}
		if err := use(piece, first); err != nil {
			return err
		}
	}
	return nil
}

func (x *extractor) adoptFormat(event binlog.Event) (err error) {
	if x.format, err = binlog.ParseFormat(slices.Clone(event)); err == nil && x.format.Checksum() && !event.Intact() {
		err = errors.New("a format description fails its checksum; if this repeats, the binlog is damaged")
	}
	x.formatWritten = false
	return err
}

// begin starts to copy the transaction that a GTID event opens, if it is wanted.
func (x *extractor) begin(event binlog.Event) error {
	transaction, err := event.Transaction()
	if err != nil || !x.wanted.Contains(transaction.GTID) || x.whole.Contains(transaction.GTID) {
		return err
	}
	x.current = transaction.GTID
	if x.formatWritten {
		return nil
	}
	x.formatWritten = true
	return x.writeFormat()
}

func (x *extractor) writeFormat() error {
	original, opensFile := binlog.Event(x.format), x.mover.Offset == binlog.FirstOffset
	// Adopt clears the mark of a file in use, which mysqlbinlog would warn of.
	header := binlog.Event(x.format.Adopt(original.ServerID(), original.Time()))
	x.mover.Checksum = true // a format description has one even if the other events have none
	x.mover.Move(header)
	x.mover.Checksum = x.format.Checksum()
	if opensFile {
		previous := binlog.Builder{ServerID: original.ServerID(), Checksum: x.mover.Checksum}.PreviousGTIDs(gtid.Set{}, original.Time(), 0)
		x.mover.Move(previous)
		header = append(header, previous...)
	}
	_, err := x.out.Write(header)
	return err
}
