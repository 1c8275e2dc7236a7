package syncer

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// framer turns the source's events into entries in the cluster's coordinates.
// It runs ahead of the replicated state, which checks its work.
type framer struct {
	events     *events
	batch      *batch
	sourceUUID uuid.UUID
	serverID   uint32
	fileSize   uint64
	// mayBackdate is Config.MayBackdate.
	mayBackdate func() bool

	// The cluster's open file, once all that was framed commits.
	file     uint64
	mover    binlog.Mover
	origin   state.SourceFile
	executed gtid.Set
	// lastCommit is the newest commit time so far, in Unix seconds.
	lastCommit int64
	// skipped goes into the next file that opens.
	skipped gtid.Set
	// readingMicros is when the source committed the latest transaction to arrive, or 0 before the first.
	readingMicros atomic.Int64
}

// step frames one event.
func (f *framer) step() error {
	e := f.events
	if err := e.next(); err != nil {
		return err
	}
	if !e.inTransaction() {
		return f.control()
	}
	if e.opens {
		if err := f.followSourceFile(); err != nil {
			return err
		}
	}
	if err := f.frameEvent(); err != nil || !e.closes {
		return err
	}
	if id := e.transaction.GTID; !id.IsZero() {
		f.executed.Add(id)
	}
	f.lastCommit = max(f.lastCommit, time.UnixMicro(f.readingMicros.Load()).Unix())
	f.batch.markWhole()
	if e.wantsAck {
		f.batch.ack(e.file, e.offset)
	}
	if f.mover.Offset >= f.fileSize {
		return f.openFile(e.format.Continued())
	}
	return nil
}

func (f *framer) frameEvent() error {
	e := f.events
	for first := true; e.left > 0; first = false {
		data, err := f.batch.reserve(1 + e.pieceSize())
		if err != nil {
			return err
		}
		piece := data[1:]
		if err := e.read(piece); err != nil {
			return err
		}
		f.mover.Move(piece)
		kind := state.KindContinues
		if first {
			if kind = 0; e.opens {
				kind = state.KindOpens
				f.readingMicros.Store(e.transaction.Time(e.header).UnixMicro())
				if f.executed.Contains(e.transaction.GTID) {
					return fmt.Errorf("the source sent %s, which the cluster holds already", e.transaction.GTID)
				}
			}
		}
		if e.closes && e.left == 0 {
			kind |= state.KindCloses
			data = state.Trailer{SourceEnd: e.offset, Digest: e.digest}.Append(data)
		}
		data[0] = byte(kind)
		f.batch.add(data)
	}
	return nil
}

func (f *framer) control() error {
	e := f.events
	kind, err := e.readControl()
	switch {
	case err != nil || e.boundaries.Inside():
		return err
	case kind == binlog.Heartbeat || kind == binlog.HeartbeatV2:
		// The source skipped what the cluster holds. Commits among it may still be waiting.
		f.batch.ack(e.file, e.offset)
	case kind == binlog.FormatDescription && !f.revisiting():
		return f.followSourceFile()
	}
	return nil
}

// revisiting tells whether the cluster has passed this source file before. A dump
// resumes in the file of the last transaction, though empty ones followed.
func (f *framer) revisiting() bool {
	e, passed := f.events, f.origin
	earlier := len(e.file) < len(passed.Name) || len(e.file) == len(passed.Name) && e.file < passed.Name
	return f.skipped.Empty() && passed.UUID == f.sourceUUID && earlier && e.formatTime <= passed.Created
}

func (f *framer) sourceFile() state.SourceFile {
	return state.SourceFile{UUID: f.sourceUUID, Name: f.events.file, Created: f.events.formatTime}
}

// followSourceFile never lets one file hold two of a source's: their logical clocks would mix.
func (f *framer) followSourceFile() error {
	if f.events.format == nil {
		return errors.New("the source sent a transaction before any format description")
	}
	if f.origin == f.sourceFile() && f.mover.Checksum == f.events.checksum && f.skipped.Empty() {
		return nil
	}
	return f.openFile(f.events.format)
}

func (f *framer) openFile(format binlog.Format) error {
	open := state.OpenFile{Number: f.file + 1, Source: f.sourceFile(), Skipped: f.skipped}
	// Readers that search by time stop at the first event that is too late, so
	// the cluster's own events take the time that the source's log has reached.
	dated := time.Now().Unix()
	if f.mayBackdate != nil && f.mayBackdate() {
		open.Opened, dated = dated, max(int64(f.events.formatTime), f.lastCommit)
	}
	stamp := uint32(dated)
	if f.file > 0 {
		open.Rotate = binlog.Builder{ServerID: f.serverID, Checksum: f.mover.Checksum}.Rotate(binlog.FileName(open.Number), stamp, f.mover.Offset)
	}
	f.executed, f.skipped = f.executed.Union(f.skipped), gtid.Set{}
	f.file, f.mover.Checksum, f.origin = open.Number, format.Checksum(), open.Source

	open.Header = format.Adopt(f.serverID, stamp)
	builder := binlog.Builder{ServerID: f.serverID, Checksum: f.mover.Checksum}
	open.Header = append(open.Header, builder.PreviousGTIDs(f.executed, stamp, binlog.FirstOffset+uint64(len(format)))...)
	f.mover.Offset = binlog.FirstOffset + uint64(len(open.Header))

	data, err := state.Command{OpenFile: &open}.Encode()
	if err != nil {
		return err
	}
	f.batch.addOwned(data)
	f.batch.markWhole()
	return f.batch.flushIfFull()
}
