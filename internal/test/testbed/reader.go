package testbed

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Reader is a minimal binlog client that shares no code with the product's. It
// reads only when asked, so one that is left alone is a stalled reader.
type Reader struct {
	conn     net.Conn
	in       *bufio.Reader
	sequence byte
	checksum bool  // whether the events of this file end in a CRC
	ahead    Event // read, but not yet returned
}

// newReader takes over a connection. The library has buffered nothing: it has read the whole of each reply.
func newReader(conn *client.Conn, bufferBytes int) *Reader {
	socket := conn.Conn.Conn
	return &Reader{conn: socket, in: bufio.NewReaderSize(patientReader{socket}, bufferBytes), sequence: 1}
}

// patientReader fails a read that gets nothing for Patience.
type patientReader struct{ conn net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}

// Close hangs up. Any goroutine may call it.
func (r *Reader) Close() { r.conn.Close() }

// Next returns the next event, with its length and checksum verified. The error
// is io.EOF for an EOF packet, io.ErrUnexpectedEOF for a closed connection, and
// has an ErrorCode if the server sent one.
func (r *Reader) Next() (Event, error) {
	if event := r.ahead; event.Raw != nil {
		r.ahead = Event{}
		return event, nil
	}
	payload, err := r.readPayload()
	switch {
	case err != nil:
		return Event{}, err
	case len(payload) > 0 && len(payload) < 9 && payload[0] == mysql.EOF_HEADER:
		return Event{}, io.EOF
	case len(payload) >= 9 && payload[0] == mysql.ERR_HEADER:
		return Event{}, &mysql.MyError{Code: binary.LittleEndian.Uint16(payload[1:]), State: string(payload[4:9]), Message: string(payload[9:])}
	case len(payload) <= replication.EventHeaderSize || payload[0] != mysql.OK_HEADER:
		return Event{}, fmt.Errorf("the packet %.40x is not an event", payload)
	}
	event := Event{Raw: payload[1:], checksum: r.checksum}
	if event.Type() == replication.FORMAT_DESCRIPTION_EVENT {
		r.checksum = event.Raw[len(event.Raw)-5] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
		event.checksum = r.checksum
	}
	return event, event.verify()
}

// WaitForEnd reads past every event and returns what ended the dump.
func (r *Reader) WaitForEnd(t testing.TB) error {
	t.Helper()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		if _, err := r.Next(); err != nil {
			return err
		}
	}
	t.Fatalf("waited %v for the dump to end", Patience)
	return nil
}

// Discard throws events away unchecked, as fast as it can, up to the GTID event
// of the n-th transaction, which must have no tag. It returns the bytes read.
func (r *Reader) Discard(n int64) (total int64, err error) {
	const typeOffset = 1 + 4 // after the OK byte and the timestamp
	for continued := false; n > 0; {
		size, err := r.readHeader()
		if err != nil {
			return total, err
		}
		if !continued {
			start, err := r.in.Peek(min(size, 512))
			if err != nil {
				return total, err
			}
			if len(start) <= typeOffset || start[0] != mysql.OK_HEADER {
				return total, fmt.Errorf("the dump ended with %q", start)
			}
			if replication.EventType(start[typeOffset]) == replication.GTID_EVENT {
				n--
			}
		}
		if _, err := r.in.Discard(size); err != nil {
			return total, err
		}
		total += int64(size)
		continued = size == mysql.MaxPayloadLen
	}
	return total, nil
}

func (r *Reader) readPayload() ([]byte, error) {
	var payload []byte
	for {
		size, err := r.readHeader()
		if err != nil {
			return nil, err
		}
		start := len(payload)
		payload = slices.Grow(payload, size)[:start+size]
		if _, err := io.ReadFull(r.in, payload[start:]); err != nil {
			return nil, unexpected(err)
		}
		if size < mysql.MaxPayloadLen {
			return payload, nil
		}
	}
}

func (r *Reader) readHeader() (size int, err error) {
	header, err := r.in.Peek(4)
	if err != nil {
		return 0, unexpected(err)
	}
	if header[3] != r.sequence {
		return 0, fmt.Errorf("packet number %d came in place of %d", header[3], r.sequence)
	}
	r.sequence++
	size = int(header[0]) | int(header[1])<<8 | int(header[2])<<16
	_, err = r.in.Discard(4)
	return size, err
}

// unexpected keeps io.EOF for the protocol's own EOF packet.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
