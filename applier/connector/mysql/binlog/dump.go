package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
)

// heartbeat also decides how soon a silent member counts as gone.
const heartbeat = time.Second

// final marks an error that no other member would spare us.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// dump reads whole groups from one connection.
type dump struct {
	conn   *client.Conn
	events *client.Dump
	// file and offset are the end of the latest event.
	file   string
	offset uint64
	// checksum tells whether events end in one. The first always does.
	checksum bool
	// heard tells that the member has sent a group or a heartbeat.
	heard    bool
	header   [binlog.HeaderSize]byte
	event    []byte
	unpacker unpacker
}

func openDump(ctx context.Context, member client.Endpoint, request client.DumpRequest) (*dump, error) {
	conn, err := client.Connect(ctx, member)
	if err != nil {
		return nil, err
	}
	request.Heartbeat = heartbeat
	events, err := conn.Dump(request)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &dump{conn: conn, events: events, checksum: true}, nil
}

func (d *dump) close() { d.conn.Close() }

// next fills g with the next group. The end of a dump without a server id is io.EOF.
func (d *dump) next(g *group) error {
	g.reset()
	var boundaries binlog.Boundaries
	for {
		event, err := d.readEvent(g)
		if err != nil {
			return err
		}
		if framing, err := d.frame(event, boundaries.Inside()); err != nil {
			return err
		} else if framing {
			continue
		}
		d.offset = binlog.Widen(d.offset+uint64(event.Size()), event.LogPos())
		if !boundaries.Inside() && event.Ignorable() && !event.OpensTransaction() && event.Type() != binlog.AnonymousGTID {
			continue
		}
		last, err := boundaries.Next(event, d.checksum)
		if errors.Is(err, binlog.ErrAnonymous) {
			return final{err}
		} else if err != nil && boundaries.Inside() {
			return err // the rest of the group was lost, as when a server crashes
		}
		if err == nil {
			err = d.gather(g, event)
		}
		if err != nil {
			return d.unreadable(err)
		} else if last {
			d.heard = true
			return nil
		}
	}
}

func (d *dump) unreadable(cause error) error {
	return final{fmt.Errorf("the transaction near %s:%d cannot be read: %w", d.file, d.offset, cause)}
}

func (d *dump) gather(g *group, event binlog.Event) error {
	if event.Type() == binlog.Payload {
		return nil // readEvent has added its events
	} else if !event.OpensTransaction() {
		return g.add(event, event[binlog.HeaderSize:len(event)-d.checksumSize()])
	}
	opening, err := event.Transaction()
	g.place = place{gtid: opening.GTID, file: d.file, offset: d.offset - uint64(len(event))}
	opening.CommitMicros = opening.OriginMicros
	g.time, g.serverID = opening.Time(event), event.ServerID()
	return err
}

// frame takes the events that belong to no group.
func (d *dump) frame(event binlog.Event, inside bool) (framing bool, err error) {
	switch kind := event.Type(); {
	case kind == binlog.Heartbeat || kind == binlog.HeartbeatV2:
		d.heard = true
		_, d.offset, err = event.HeartbeatPosition(d.checksum, d.offset)
	case inside:
		return false, nil
	case kind == binlog.Rotate:
		d.file, d.offset, err = event.RotateTarget(d.checksum)
	case kind == binlog.FormatDescription:
		var format binlog.Format
		if format, err = binlog.ParseFormat(event); err == nil {
			d.checksum = format.Checksum()
		}
	case kind != binlog.PreviousGTIDs && kind != binlog.Stop:
		return false, nil
	}
	return true, err
}

func (d *dump) checksumSize() int {
	if d.checksum {
		return binlog.ChecksumSize
	}
	return 0
}

// readEvent returns a whole event that lasts until the next call. Of a
// payload it returns the header, and adds the events in it to g.
func (d *dump) readEvent(g *group) (binlog.Event, error) {
	header := binlog.Event(d.header[:])
	if _, err := d.events.Next(header); err != nil {
		return nil, err
	}
	if header.Size() < binlog.HeaderSize+d.checksumSize() {
		return nil, d.damaged()
	} else if header.Type() == binlog.Payload {
		return header, d.readPayload(header, g)
	}
	d.event = resize(d.event, header.Size())
	event := binlog.Event(d.event)
	if err := d.events.Read(event[copy(event, header):]); err != nil {
		return nil, err
	}
	// A format description follows rules of its own, and nothing of it is used but its last flag.
	if d.checksum && event.Type() != binlog.FormatDescription && !event.Intact() {
		return nil, d.damaged()
	}
	return event, nil
}

func (d *dump) damaged() error {
	return fmt.Errorf("the event after %s:%d fails its checksum", d.file, d.offset)
}

func (d *dump) readPayload(header binlog.Event, g *group) error {
	body := &eventBody{events: d.events, left: header.Size() - binlog.HeaderSize - d.checksumSize(), crc: crc32.ChecksumIEEE(header)}
	unpacked := d.unpacker.unpack(body, g.add)
	// Only a payload that has arrived whole and intact can be blamed for what is in it.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return err
	}
	var sum [binlog.ChecksumSize]byte
	if err := d.events.Read(sum[:d.checksumSize()]); err != nil {
		return err
	} else if d.checksum && binary.LittleEndian.Uint32(sum[:]) != body.crc {
		return d.damaged()
	} else if unpacked != nil {
		return d.unreadable(unpacked)
	}
	return nil
}

// eventBody reads an event up to its checksum. Its first error stays.
type eventBody struct {
	events *client.Dump
	left   int
	crc    uint32
	err    error
}

func (b *eventBody) Read(p []byte) (int, error) {
	if b.err == nil && b.left == 0 {
		return 0, io.EOF
	}
	p = p[:min(len(p), b.left)]
	if b.err == nil {
		b.err = b.events.Read(p)
	}
	if b.err != nil {
		return 0, b.err
	}
	b.left, b.crc = b.left-len(p), crc32.Update(b.crc, crc32.IEEETable, p)
	return len(p), nil
}
