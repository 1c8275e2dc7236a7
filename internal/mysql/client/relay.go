package client

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/charset"

	"binraft/internal/mysql/gtid"
)

const relayBufferBytes = 32 << 10

// Relay is a read-only session that runs another client's commands, and
// copies the replies as they are: with EOF packets, and without session tracking.
type Relay struct {
	*Conn
	in *bufio.Reader
}

// ConnectRelay logs in with the collation that the other client chose.
func ConnectRelay(ctx context.Context, e Endpoint, collationID uint8) (*Relay, error) {
	conn, err := Connect(ctx, e, func(c *client.Conn) error {
		// With several statements at once, a text that was checked as one read could hold a write.
		c.UnsetCapability(mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_DEPRECATE_EOF | mysql.CLIENT_QUERY_ATTRIBUTES)
		if collation, err := charset.GetCollationByID(int(collationID)); err == nil {
			return c.SetCollation(collation.Name)
		}
		return nil // MySQL, too, lets a client in that names an unknown one
	})
	if err != nil {
		return nil, err
	}
	if err := conn.Exec("SET SESSION TRANSACTION READ ONLY"); err != nil {
		conn.Close()
		return nil, err
	}
	return &Relay{Conn: conn, in: bufio.NewReaderSize(conn.client.Conn.Conn, relayBufferBytes)}, nil
}

// Use sets the default database.
func (r *Relay) Use(database string) error {
	if err := r.socket.SetDeadline(time.Now().Add(r.Timeout)); err != nil {
		return err
	}
	return r.client.UseDB(database)
}

// Executed reads gtid_executed, whatever character set and row limit the session has.
func (r *Relay) Executed() (gtid.Set, error) {
	rows, err := r.Query("SELECT CAST(@@GLOBAL.gtid_executed AS BINARY) AS executed LIMIT 1")
	if err != nil {
		return gtid.Set{}, err
	}
	for _, row := range rows {
		for _, executed := range row { // the column's name is in the session's character set
			return gtid.Parse(executed)
		}
	}
	return gtid.Set{}, fmt.Errorf("%s gave no gtid_executed", r.addr)
}

// Outcome is how a reply ended.
type Outcome struct {
	// Refused tells of an error packet.
	Refused bool
	// Status is the session's status flags, if HasStatus.
	Status    uint16
	HasStatus bool
}

// Run sends commands of one packet each, and copies their replies to out, however
// long that takes. Several must be queries: their replies are joined into that of
// one query of several statements, which ends at the first refusal. After an
// error, neither connection is of further use.
func (r *Relay) Run(commands [][]byte, out io.Writer) (Outcome, error) {
	if err := r.socket.SetDeadline(time.Time{}); err != nil {
		return Outcome{}, err
	}
	reply := replyCopier{in: r.in, out: out}
	for i, command := range commands {
		r.client.ResetSequence()
		if err := r.client.WritePacket(append(make([]byte, 4, 4+len(command)), command...)); err != nil {
			return Outcome{}, err
		}
		reply.begun, reply.more = false, i < len(commands)-1
		if reply.copy(command[0]); reply.err != nil || reply.Refused {
			break
		}
	}
	return reply.Outcome, reply.err
}

// replyCopier looks only at the start of each packet, to find the end of a reply.
type replyCopier struct {
	Outcome
	in  *bufio.Reader
	out io.Writer
	err error
	// head is the start of the last payload, padded with zeros, and size its first packet's length.
	head [32]byte
	size int
	// sequence is the number of the last packet copied.
	sequence byte
	// begun tells that a payload of this command's reply has been copied, and more that another command follows.
	begun, more bool
}

func (c *replyCopier) copy(code byte) {
	switch code {
	case mysql.COM_STMT_CLOSE, mysql.COM_STMT_SEND_LONG_DATA: // these have no reply
	case mysql.COM_FIELD_LIST, mysql.COM_STMT_FETCH:
		c.throughEOF()
	case mysql.COM_STMT_PREPARE:
		if !c.payload() {
			return
		}
		columns, parameters := binary.LittleEndian.Uint16(c.head[5:]), binary.LittleEndian.Uint16(c.head[7:])
		if parameters > 0 {
			c.throughEOF()
		}
		if columns > 0 {
			c.throughEOF()
		}
	default:
		c.result()
	}
}

// result copies one result: the session has not asked for several at once.
func (c *replyCopier) result() {
	if !c.payload() {
		return
	}
	if c.head[0] == mysql.OK_HEADER {
		c.Status, c.HasStatus = binary.LittleEndian.Uint16(c.head[c.statusOffset():]), true
		return
	}
	// The rows of a cursor come with COM_STMT_FETCH.
	if c.throughEOF(); c.Status&mysql.SERVER_STATUS_CURSOR_EXISTS == 0 {
		c.throughEOF()
	}
}

func (c *replyCopier) throughEOF() {
	for c.payload() {
		if c.atEOF() {
			c.Status, c.HasStatus = binary.LittleEndian.Uint16(c.head[c.statusOffset():]), true
			return
		}
	}
}

// atEOF checks the size, as a row starts with the same byte if its first value has 16 MiB or more.
func (c *replyCopier) atEOF() bool { return c.head[0] == mysql.EOF_HEADER && c.size < 9 }

// statusOffset is where the status flags are in an EOF or OK payload.
func (c *replyCopier) statusOffset() int {
	if c.atEOF() {
		return 3
	}
	_, _, affectedRows := mysql.LengthEncodedInt(c.head[1:])
	_, _, insertID := mysql.LengthEncodedInt(c.head[1+affectedRows:])
	return 1 + affectedRows + insertID
}

// payload copies the packets of one payload, and tells whether the reply may go on.
func (c *replyCopier) payload() bool {
	if c.err != nil || c.Refused {
		return false
	}
	for first, size := true, mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; first = false {
		var start []byte
		if start, c.err = c.in.Peek(4); c.err != nil {
			return false
		}
		size = int(binary.LittleEndian.Uint32(start)) & mysql.MaxPayloadLen
		if first {
			if start, c.err = c.in.Peek(4 + min(size, len(c.head))); c.err != nil {
				return false
			}
			clear(c.head[copy(c.head[:], start[4:]):])
			c.size = size
			// Both EOFs of a result get the flag: Alibaba Canal reads the first, and most clients the second.
			if c.more && (c.atEOF() || !c.begun && c.head[0] == mysql.OK_HEADER) {
				start[4+c.statusOffset()] |= byte(mysql.SERVER_MORE_RESULTS_EXISTS)
			}
		}
		c.sequence++
		start[3], c.begun = c.sequence, true // start is part of the buffer that pass copies from
		if c.err = c.pass(4 + size); c.err != nil {
			return false
		}
	}
	c.Refused = c.head[0] == mysql.ERR_HEADER
	return !c.Refused
}

func (c *replyCopier) pass(size int) error {
	for size > 0 {
		if _, err := c.in.Peek(1); err != nil {
			return err
		}
		part, _ := c.in.Peek(min(size, c.in.Buffered()))
		if _, err := c.out.Write(part); err != nil {
			return err
		}
		_, _ = c.in.Discard(len(part))
		size -= len(part)
	}
	return nil
}
