package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/api/types"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

const (
	minHeartbeat = time.Millisecond
	// cutOffPoll is how often an idle dump asks whether the member still has a quorum.
	cutOffPoll = time.Second
	// closeGrace is how long a connection that is being ended has to deliver its last error.
	closeGrace = time.Second
)

var errCutOff = errors.New("this member is cut off from the quorum, and the client has all that it holds")

// fatal returns error 1236, on which a replica stops for good. A member that is only behind never sends it.
func fatal(format string, args ...any) *mysql.MyError {
	return mysql.NewError(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, fmt.Sprintf(format, args...))
}

// dump is one client's stream of events.
type dump struct {
	session *session
	history history.History
	request dumpRequest
	out     packetWriter
	// builder has the checksum setting of the last format description that the client got.
	builder       binlog.Builder
	knowsChecksum bool
	heartbeat     time.Duration
	lastWrite     time.Time

	// file and offset are the end of the last event that was sent or skipped.
	file, offset uint64
	// startAt is the offset in the first file before which events are dropped.
	startAt  uint64
	skipping bool
	// skipped tells that events were left out, so that the client needs a heartbeat to learn its position.
	skipped bool
	// caughtUp tells that the member holds all that the cluster did when the dump first reached its end.
	caughtUp bool
}

// dump streams until the connection ends, as it does after a dump on MySQL too.
func (s *session) dump(request dumpRequest) error {
	settings := s.server.config.History.State.Settings()
	d := &dump{session: s, history: s.server.config.History, request: request, lastWrite: time.Now()}
	d.out = packetWriter{send: d.send, buffers: &s.server.buffers, sequence: s.conn.Sequence}
	d.builder.ServerID = settings.Identity.ServerID
	var checksum string
	checksum, d.knowsChecksum = s.sql.UserVariable("source_binlog_checksum", "master_binlog_checksum")
	d.builder.Checksum = strings.EqualFold(checksum, "CRC32")
	period, _ := s.sql.UserVariable("source_heartbeat_period", "master_heartbeat_period")
	if nanoseconds, _ := strconv.ParseFloat(period, 64); nanoseconds > 0 {
		d.heartbeat = max(minHeartbeat, time.Duration(min(nanoseconds, 1e18)))
	}
	s.registerDump(request)
	logger := s.logger.WithField("server_id", request.serverID)
	logger.Info("a dump begins")
	s.server.config.Audit.Record(s.auditRecord(types.AuditDump, request.describe()))

	err := d.run()
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok && !d.out.midEvent() {
		_ = d.out.error(refusal)
	}
	_ = d.out.flush()
	logger.WithField("reason", err).Info("a dump ends")
	return io.EOF
}

// registerDump ends any older dump of the same replica, and watches for this client's leaving.
func (s *session) registerDump(request dumpRequest) {
	replicaUUID, _ := s.sql.UserVariable("replica_uuid", "slave_uuid")
	for _, other := range s.server.allSessions() {
		older := other.describe()
		if older.Dumping && older.UUID == replicaUUID && (replicaUUID != "" || request.serverID != 0 && older.ServerID == request.serverID) {
			other.end(fatal("A replica with the same server_uuid/server_id as this replica has connected to this member; give each replica its own"))
			time.AfterFunc(closeGrace, other.drop)
		}
	}
	s.note(func(c *Client) { c.Dumping, c.UUID, c.ServerID = true, replicaUUID, request.serverID })
	_ = s.socket.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, s.stream()) // some clients ping during a dump
		s.end(errors.New("the client left"))
	}()
}

func (d *dump) send(packets []byte) error {
	if err := d.session.checkAccount(); err != nil {
		return err
	}
	d.lastWrite = time.Now()
	if err := d.session.socket.SetWriteDeadline(d.lastWrite.Add(transferTimeout)); err != nil {
		return err
	}
	_, err := d.session.stream().Write(packets)
	d.session.note(func(c *Client) { c.File, c.Offset, c.Sent = d.file, d.offset, c.Sent+int64(len(packets)) })
	return err
}

func (d *dump) run() error {
	file, from, err := d.findStart()
	for err == nil {
		var rotate binlog.Event
		if rotate, err = d.streamFile(file, from); err == nil {
			file, err = d.nextFile(file.File, rotate)
			from, d.startAt = file.Start(), 0
		}
	}
	if errors.Is(err, state.ErrPurged) {
		return d.purged()
	}
	return err
}

// nextFile sends the rotate event only if the client may go on, since it would resume past a gap.
func (d *dump) nextFile(ended state.File, rotate binlog.Event) (state.Indexed, error) {
	file, err := d.history.File(d.session.ctx, d.file+1)
	if err != nil {
		return file, err
	}
	if missing := file.Skipped.Subtract(d.request.have); !missing.Empty() {
		return file, fatal("The cluster never held the transactions that come before %s: the source purged required binary logs. The missing transactions are '%s'", file.Name(), missing)
	}
	// What the client had ahead of the old source may have ended with it.
	if file.Source.UUID != ended.Source.UUID {
		if err := d.checkDivergence(); err != nil {
			return file, err
		}
	}
	if d.offset += uint64(len(rotate)); d.offset <= d.startAt {
		return file, nil // the client has had it
	}
	return file, d.emit(rotate)
}

// streamFile sends a file up to its rotate event, which it returns.
func (d *dump) streamFile(file state.Indexed, from state.Position) (binlog.Event, error) {
	if err := d.openFile(file, from); err != nil {
		return nil, err
	}
	reader := d.history.Open(file.File, from)
	defer reader.Close()
	for {
		end, err := reader.Read(d.session.ctx, d.piece)
		if err == nil {
			err = d.reportSkipped()
		}
		if err != nil || end.Rotate != nil {
			return end.Rotate, err
		}
		if err := d.idle(end.Advanced); err != nil {
			return nil, err
		}
	}
}

func (d *dump) emit(events ...binlog.Event) error {
	for _, event := range events {
		if err := d.out.event(event, len(event)); err != nil {
			return err
		}
	}
	return nil
}

func (d *dump) openFile(file state.Indexed, from state.Position) error {
	format := file.Format()
	if format.Checksum() && !d.knowsChecksum {
		return fatal("The client does not say that it can handle the checksums in %s; it must SET @source_binlog_checksum or @master_binlog_checksum", file.Name())
	}
	events := []binlog.Event{d.builder.FakeRotate(file.Name(), max(d.startAt, binlog.FirstOffset)), binlog.Event(format), file.Header()[len(format):]}
	switch {
	case d.startAt >= file.Start().Offset:
		events = []binlog.Event{events[0], binlog.Event(format.MidFile())}
	case d.startAt > binlog.FirstOffset:
		events[1] = binlog.Event(format.MidFile())
	case len(file.Blocks) > 0 && !d.request.have.Intersect(file.Blocks[0].GTIDs).Empty():
		events[1] = binlog.Event(format.Continued())
	}
	d.builder.Checksum = format.Checksum()
	d.file, d.offset, d.skipping = file.Number, from.Offset, false
	d.skipped = d.startAt < from.Offset && from != file.Start()
	d.session.note(func(c *Client) { c.File, c.Offset = d.file, d.offset })
	return d.emit(events...)
}

// piece runs for every event that the member serves.
func (d *dump) piece(piece []byte, first bool) error {
	if !first {
		if !d.out.midEvent() {
			return nil
		}
		return d.out.more(piece)
	}
	event := binlog.Event(piece)
	if event.OpensTransaction() {
		if err := d.beginTransaction(event); err != nil {
			return err
		}
	}
	size := event.Size()
	d.offset += uint64(size)
	if d.offset <= d.startAt {
		return nil
	}
	if d.skipping {
		d.skipped = true
		return nil
	}
	return d.out.event(piece, size)
}

func (d *dump) beginTransaction(event binlog.Event) error {
	if d.session.ctx.Err() != nil {
		return context.Cause(d.session.ctx)
	}
	if !d.request.byGTID {
		return nil
	}
	transaction, err := event.Transaction()
	if err != nil {
		return err
	}
	if d.skipping = d.request.have.Contains(transaction.GTID); !d.skipping {
		d.request.have.Add(transaction.GTID)
		return d.reportSkipped()
	}
	if d.heartbeat > 0 && time.Since(d.lastWrite) > d.heartbeat {
		return errors.Join(d.reportSkipped(), d.out.flush())
	}
	return nil
}

func (d *dump) reportSkipped() error {
	if !d.skipped {
		return nil
	}
	d.skipped = false
	return d.sendHeartbeat()
}

func (d *dump) sendHeartbeat() error {
	return d.emit(d.builder.Heartbeat(binlog.FileName(d.file), d.offset, d.request.flags&dumpHeartbeatV2 != 0))
}

// idle waits at the end of the log, with heartbeats, until there may be more.
func (d *dump) idle(advanced <-chan struct{}) error {
	if d.request.nonBlocking() {
		return d.finish()
	}
	for {
		if err := d.out.flush(); err != nil {
			return err
		}
		wait := cutOffPoll
		if d.heartbeat > 0 {
			wait = min(wait, d.heartbeat-time.Since(d.lastWrite))
		}
		select {
		case <-advanced:
			return nil
		case <-d.session.ctx.Done():
			return context.Cause(d.session.ctx)
		case <-time.After(wait):
		}
		if d.session.server.cutOff() {
			return errCutOff
		}
		if d.heartbeat > 0 && time.Since(d.lastWrite) >= d.heartbeat {
			if err := d.sendHeartbeat(); err != nil {
				return err
			}
		}
	}
}

func (s *Server) cutOff() bool { return s.config.Cluster.CutOff() > s.config.Grace }
