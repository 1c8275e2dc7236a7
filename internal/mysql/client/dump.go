package client

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const (
	dumpNonBlocking = 1
	dumpHeartbeatV2 = 2
	semiSyncMagic   = 0xef
	readBufferBytes = 128 << 10
	// missedHeartbeats is how many may fail to arrive before the server counts as gone.
	missedHeartbeats = 5
)

// DumpRequest asks for every transaction that is not in Have.
type DumpRequest struct {
	Have gtid.Set
	// File and Offset, if given, spare the server its search. They count as a semi-sync ACK.
	File   string
	Offset uint64
	// ServerID 0 reads up to the end of the log, and disturbs no replica.
	ServerID  uint32
	UUID      uuid.UUID
	Heartbeat time.Duration
	SemiSync  bool
	// Job, if set, tells a member that this is that job and no replica.
	Job string
	// Idle, if set, is called when all that has arrived is read, before waiting for more.
	Idle func() error
}

// Dump is a stream of events, read in pieces so that none is held whole.
// The first event, a rotate, has a checksum; after it the format description decides.
type Dump struct {
	conn     net.Conn
	reader   *bufio.Reader
	semiSync bool
	// left is what remains of the packet, and more whether another continues it.
	left     int
	more     bool
	sequence byte
	// restart tells that the server numbers the next event's packets from 1 again.
	restart bool
}

// Dump turns the connection into a binlog stream.
func (c *Conn) Dump(request DumpRequest) (*Dump, error) {
	// The long write timeout lets a rate limit or a full disk hold the stream back.
	settings := fmt.Sprintf("SET net_write_timeout = 3600, @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "+
		"@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d", request.Heartbeat.Nanoseconds())
	flags := uint16(dumpNonBlocking)
	if request.ServerID != 0 {
		flags = 0
		settings += fmt.Sprintf(", @slave_uuid = '%[1]s', @replica_uuid = '%[1]s'", request.UUID)
	}
	if request.SemiSync {
		settings += ", @rpl_semi_sync_slave = 1, @rpl_semi_sync_replica = 1"
	}
	if c.AtLeast(8, 0, 28) {
		flags |= dumpHeartbeatV2
	}
	if err := c.Exec(settings); err != nil {
		return nil, err
	}
	if request.ServerID != 0 {
		if err := c.register(request.ServerID, request.Job); err != nil {
			return nil, err
		}
	}
	set := request.Have.Encode()
	body := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(nil, flags), request.ServerID)
	body = append(binary.LittleEndian.AppendUint32(body, uint32(len(request.File))), request.File...)
	body = binary.LittleEndian.AppendUint64(body, max(request.Offset, binlog.FirstOffset))
	body = append(binary.LittleEndian.AppendUint32(body, uint32(len(set))), set...)
	if err := c.command(mysql.COM_BINLOG_DUMP_GTID, body); err != nil {
		return nil, err
	}
	conn := c.client.Conn.Conn
	c.socket.silence, c.socket.idle = missedHeartbeats*request.Heartbeat, request.Idle
	return &Dump{conn: conn, reader: bufio.NewReaderSize(conn, readBufferBytes), semiSync: request.SemiSync, sequence: 1}, nil
}

func (c *Conn) command(code byte, body []byte) error {
	c.client.ResetSequence()
	return c.client.WritePacket(append([]byte{0, 0, 0, 0, code}, body...))
}

// OwnReaderHost is the host under which binraft registers as a replica. A job gives its name as the user.
const OwnReaderHost = "binraft"

func (c *Conn) register(serverID uint32, job string) error {
	const host = OwnReaderHost
	body := append(append(binary.LittleEndian.AppendUint32(nil, serverID), byte(len(host))), host...)
	body = append(append(body, byte(len(job))), job...) // as the user
	body = append(body, make([]byte, 1+2+4+4)...)       // no password, port, rank or source id
	if err := c.command(mysql.COM_REGISTER_SLAVE, body); err != nil {
		return err
	}
	_, err := c.client.ReadOKPacket()
	return err
}

// Next reads the header of the next event into header, and tells whether the
// server waits for its ACK. The caller then reads exactly the rest with Read.
// The end of a non-blocking dump is io.EOF.
func (d *Dump) Next(header binlog.Event) (wantsAck bool, err error) {
	if d.more && d.left == 0 {
		// An event that fills its last packet is followed by an empty one.
		if err := d.nextPacket(); err != nil {
			return false, err
		}
	}
	if d.left > 0 {
		return false, errors.New("the source sent a packet that is longer than its event")
	}
	if d.restart {
		d.sequence = 1
	}
	if err := d.nextPacket(); err != nil {
		return false, err
	}
	if err := d.Read(header[:1]); err != nil {
		return false, err
	}
	if header[0] != mysql.OK_HEADER {
		return false, d.readEnd(header[0])
	}
	if d.semiSync {
		if err := d.Read(header[:2]); err != nil {
			return false, err
		}
		if header[0] != semiSyncMagic {
			return false, errors.New("the source sent an event without the semi-sync header")
		}
		wantsAck = header[1]&1 != 0
	}
	d.restart = wantsAck
	if err := d.Read(header[:binlog.HeaderSize]); err != nil {
		return false, err
	}
	if size := header.Size(); size < binlog.HeaderSize || size > binlog.MaxEventSize || !d.more && size-binlog.HeaderSize != d.left {
		return false, fmt.Errorf("the source sent an event whose length, %d, does not fit its packet or passes 1 GiB", size)
	}
	return wantsAck, nil
}

// Read fills p with the next bytes of the event.
func (d *Dump) Read(p []byte) error {
	for len(p) > 0 {
		if d.left == 0 {
			if !d.more {
				return errors.New("the source sent a packet that is shorter than its event")
			}
			if err := d.nextPacket(); err != nil {
				return err
			}
			continue
		}
		n, err := d.reader.Read(p[:min(len(p), d.left)])
		if err != nil {
			return hideEOF(err)
		}
		p, d.left = p[n:], d.left-n
	}
	return nil
}

func (d *Dump) nextPacket() error {
	header, err := d.reader.Peek(4)
	if err != nil {
		return hideEOF(err)
	}
	if header[3] != d.sequence {
		return fmt.Errorf("the source sent packet %d where %d was due", header[3], d.sequence)
	}
	d.left = int(binary.LittleEndian.Uint32(header)) & mysql.MaxPayloadLen
	d.more, d.sequence = d.left == mysql.MaxPayloadLen, d.sequence+1
	_, err = d.reader.Discard(4)
	return err
}

// hideEOF replaces io.EOF, which to the caller means the end of a non-blocking dump.
func hideEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the source closed the connection")
	}
	return err
}

// readEnd reads the EOF or error packet that ends the stream.
func (d *Dump) readEnd(marker byte) error {
	const stateLength = 6 // "#" and five characters
	if marker == mysql.EOF_HEADER {
		return io.EOF
	}
	body := make([]byte, min(d.left, 4096))
	if err := d.Read(body); err != nil {
		return err
	}
	if marker != mysql.ERR_HEADER || len(body) < 2+stateLength {
		return errors.New("the source sent a packet that is no binlog event")
	}
	return &mysql.MyError{Code: binary.LittleEndian.Uint16(body), State: string(body[3 : 2+stateLength]), Message: string(body[2+stateLength:])}
}

// Ack tells a semi-sync source that all up to this position of its own is
// safe. One goroutine may call it while another reads.
func (d *Dump) Ack(file string, offset uint64) error {
	packet := binary.LittleEndian.AppendUint32(make([]byte, 0, 13+len(file)), uint32(9+len(file)))
	packet = append(binary.LittleEndian.AppendUint64(append(packet, semiSyncMagic), offset), file...)
	if err := d.conn.SetWriteDeadline(time.Now().Add(Timeout)); err != nil {
		return err
	}
	_, err := d.conn.Write(packet)
	return err
}
