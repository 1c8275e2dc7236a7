package client

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/fields"
)

// BulkTimeout bounds the silence of a server during one of a job's statements.
const BulkTimeout = 10 * time.Minute

// ZoneOffsetSQL is the offset of the server's own time zone, such as "+08:00".
const ZoneOffsetSQL = "REPLACE(CONCAT('+', TIME_FORMAT(TIMEDIFF(CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM'), UTC_TIMESTAMP()), '%H:%i')), '+-', '-')"

// Bulk is a session that moves many rows. It speaks UTF-8 in UTC, whatever the
// server's defaults are, and counts the rows that an update finds, changed or not.
type Bulk struct {
	*Conn
	reader *bufio.Reader
	packet []byte
	// packetLimit is the session's max_allowed_packet, or 0 until it is asked for.
	packetLimit int
}

// ConnectBulk logs in, and then runs the statements in setUp. The session's sql_mode is empty unless they set it.
func ConnectBulk(ctx context.Context, e Endpoint, setUp ...string) (*Bulk, error) {
	conn, err := Connect(ctx, e, func(c *client.Conn) error {
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_DEPRECATE_EOF | mysql.CLIENT_SESSION_TRACK)
		return errors.Join(c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), c.SetCapability(mysql.CLIENT_MULTI_RESULTS),
			c.SetCapability(mysql.CLIENT_FOUND_ROWS), c.SetCollation("utf8mb4_general_ci"))
	})
	if err != nil {
		return nil, err
	}
	if err := conn.Exec("SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, sql_select_limit = 18446744073709551615, " +
		"sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0, sql_quote_show_create = 1, completion_type = 0, unique_checks = 1, " +
		"max_execution_time = 0, wait_timeout = 2000000, net_write_timeout = 3600"); err != nil {
		conn.Close()
		return nil, err
	}
	conn.Timeout = BulkTimeout
	if err := conn.Exec(setUp...); err != nil {
		conn.Close()
		return nil, err
	}
	return &Bulk{Conn: conn, reader: bufio.NewReaderSize(conn.client.Conn.Conn, readBufferBytes)}, nil
}

// Done is what one statement did.
type Done struct {
	Rows     uint64
	Warnings int
	// Info is the server's summary, such as "Records: 2  Duplicates: 0  Warnings: 0".
	Info string
}

// Run sends statements, separated by semicolons, in one round trip. The server stops at
// the first that fails, so the results before an error tell which one that was.
func (b *Bulk) Run(script []byte) ([]Done, error) { return b.exchange(script, nil) }

// Scan passes each row of a query to visit, with nil for NULL. The bytes last until
// visit returns. If visit fails, the rest of the rows is read and dropped.
func (b *Bulk) Scan(query string, visit func(columns [][]byte) error) error {
	var refused error
	_, err := b.exchange([]byte(query), func(columns [][]byte) {
		if refused == nil {
			refused = visit(columns)
		}
	})
	return errors.Join(err, refused)
}

func (b *Bulk) exchange(script []byte, visit func([][]byte)) (done []Done, err error) {
	defer func() {
		if cap(b.packet) > readBufferBytes {
			b.packet = nil
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", b.addr, err)
		}
	}()
	if err := b.send(script); err != nil {
		return nil, err
	}
	for status := mysql.SERVER_MORE_RESULTS_EXISTS; status&mysql.SERVER_MORE_RESULTS_EXISTS != 0; {
		if err := b.receive(); err != nil {
			return done, err
		}
		in := fields.Reader{Rest: b.packet}
		var result Done
		if columns := in.Packed(); columns > 0 {
			if status, err = b.rows(int(columns), visit); err != nil {
				return done, err
			}
		} else {
			result.Rows, _ = in.Packed(), in.Packed()
			status, result.Warnings = uint16(in.Fixed(2)), int(in.Fixed(2))
			result.Info = string(in.Take(in.Packed()))
		}
		done = append(done, result)
	}
	return done, nil
}

func (b *Bulk) rows(count int, visit func([][]byte)) (status uint16, err error) {
	const null, endSize = 0xfb, 5
	for range count + 1 { // the columns' definitions, and their end
		if err := b.receive(); err != nil {
			return 0, err
		}
	}
	columns := make([][]byte, count)
	for {
		if err := b.receive(); err != nil {
			return 0, err
		}
		if b.packet[0] == mysql.EOF_HEADER && len(b.packet) == endSize {
			return binary.LittleEndian.Uint16(b.packet[3:]), nil
		}
		in := fields.Reader{Rest: b.packet}
		for i := range columns {
			if len(in.Rest) > 0 && in.Rest[0] == null {
				columns[i], in.Rest = nil, in.Rest[1:]
			} else {
				columns[i] = in.Take(in.Packed())
			}
		}
		if in.Failed {
			return 0, errors.New("the server sent a row that is cut short")
		}
		if visit != nil {
			visit(columns)
		}
	}
}

func (b *Bulk) send(script []byte) error {
	if err := b.socket.SetDeadline(time.Now().Add(b.Timeout)); err != nil {
		return err
	}
	// The command's code counts towards the first packet. A full packet is followed by another, if only an empty one.
	lead := []byte{mysql.COM_QUERY}
	for sequence, size := 0, mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; sequence++ {
		size = min(len(lead)+len(script), mysql.MaxPayloadLen)
		header := append(binary.LittleEndian.AppendUint32(nil, uint32(size|sequence<<24)), lead...)
		packet := net.Buffers{header, script[:size-len(lead)]}
		script, lead = script[size-len(lead):], nil
		if _, err := packet.WriteTo(b.client.Conn.Conn); err != nil {
			return err
		}
	}
	return nil
}

// expect gives the server its Timeout anew if it has yet to send some of so many bytes. The time that a visit has taken is not its silence.
func (b *Bulk) expect(bytes int) error {
	if b.reader.Buffered() >= bytes {
		return nil
	}
	return b.socket.SetReadDeadline(time.Now().Add(b.Timeout))
}

// receive reads a reply into packet, which is then not empty, and returns a refusal as an error.
func (b *Bulk) receive() error {
	b.packet = b.packet[:0]
	for size := mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; {
		if err := b.expect(4); err != nil {
			return err
		}
		header, err := b.reader.Peek(4)
		if err != nil {
			return fmt.Errorf("the connection broke: %w", err)
		}
		size = int(binary.LittleEndian.Uint32(header)) & mysql.MaxPayloadLen
		_, _ = b.reader.Discard(4)
		if err := b.expect(size); err != nil {
			return err
		}
		start := len(b.packet)
		b.packet = slices.Grow(b.packet, size)[:start+size]
		if _, err := io.ReadFull(b.reader, b.packet[start:]); err != nil {
			return fmt.Errorf("the connection broke: %w", err)
		}
	}
	if len(b.packet) == 0 {
		return errors.New("the server sent an empty reply")
	}
	if b.packet[0] == mysql.ERR_HEADER {
		return b.client.HandleErrorPacket(slices.Clone(b.packet))
	}
	return nil
}
