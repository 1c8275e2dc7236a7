package testbed

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

// CanalClient returns a program on Canal's Java client. java/CanalClient.java describes the task and its arguments.
func CanalClient(t testing.TB, addrs []string, login Login, destination, filter string, task ...string) *exec.Cmd {
	t.Helper()
	args := append([]string{strings.Join(addrs, ","), login.User, login.Password, destination, filter}, task...)
	return JavaProgram(t, "canal-client", javaSource(t, "CanalClient"), []string{"-Dfile.encoding=UTF-8"}, args...)
}

// SubscriptionPID returns the latest process that the member has started for a subscription.
func (m *Member) SubscriptionPID(t testing.TB, name string) int {
	t.Helper()
	starts := regexp.MustCompile(`pid=(\d+) subscription=`+name+`\n`).FindAllStringSubmatch(m.Log(t), -1)
	require.NotEmpty(t, starts, "the subscription has no process of its own")
	pid, err := strconv.Atoi(starts[len(starts)-1][1])
	require.NoError(t, err)
	return pid
}

// Proto is an encoded protobuf message. Its methods panic if it is malformed.
type Proto []byte

// NewProto takes field numbers and values in turn. A value is an int, an int64, a string or a Proto.
func NewProto(fields ...any) (p Proto) {
	for i := 0; i < len(fields); i += 2 {
		field := protowire.Number(fields[i].(int))
		switch value := fields[i+1].(type) {
		case int:
			p = protowire.AppendVarint(protowire.AppendTag(p, field, protowire.VarintType), uint64(value))
		case int64:
			p = protowire.AppendVarint(protowire.AppendTag(p, field, protowire.VarintType), uint64(value))
		default:
			p = protowire.AppendBytes(protowire.AppendTag(p, field, protowire.BytesType), fmt.Appendf(nil, "%s", value))
		}
	}
	return p
}

// All returns the content of each occurrence of a field.
func (p Proto) All(field protowire.Number) (all []Proto) {
	for len(p) > 0 {
		number, wire, n := protowire.ConsumeTag(p)
		value := p[n:][:protowire.ConsumeFieldValue(number, wire, p[n:])]
		if p = p[n+len(value):]; wire == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if number == field {
			all = append(all, value)
		}
	}
	return all
}

// At follows a path of fields. It returns nil where one is missing.
func (p Proto) At(path ...protowire.Number) Proto {
	for _, field := range path {
		all := p.All(field)
		if len(all) == 0 {
			return nil
		}
		p = all[len(all)-1]
	}
	return p
}

// Number returns the integer at a path.
func (p Proto) Number(path ...protowire.Number) int64 {
	number, _ := protowire.ConsumeVarint(p.At(path...))
	return int64(number)
}

// CanalConn speaks Canal's client protocol, for the tests that have no Java. Its numbers are those of Canal's .proto files.
type CanalConn struct {
	net.Conn
	in *bufio.Reader
	// Destination is that of the following calls.
	Destination string
	seed        []byte
}

// CanalBatch is the reply to a get. Its ID is -1 if it has no entries.
type CanalBatch struct {
	ID      int64
	Entries []Proto
}

// DialCanal connects, and reads the handshake.
func DialCanal(t testing.TB, addr, destination string) *CanalConn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := &CanalConn{Conn: conn, in: bufio.NewReader(conn), Destination: destination}
	handshake, err := c.Receive()
	require.NoError(t, err)
	c.seed = handshake.At(2)
	return c
}

// CanalPacket returns a packet of a type, with its length.
func CanalPacket(kind int, body Proto) []byte {
	packet := NewProto(3, kind, 5, body)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet...)
}

// Call sends a packet with the destination, the client id and further fields.
func (c *CanalConn) Call(kind int, fields ...any) error {
	_, err := c.Write(CanalPacket(kind, NewProto(append([]any{1, c.Destination, 2, "1001"}, fields...)...)))
	return err
}

// Receive returns the body of the next packet, or as an error the code and the text of a refusal.
func (c *CanalConn) Receive() (Proto, error) {
	var size uint32
	if err := cmp.Or(c.SetReadDeadline(time.Now().Add(Patience)), binary.Read(c.in, binary.BigEndian, &size)); err != nil {
		return nil, err
	}
	packet := make(Proto, size)
	if _, err := io.ReadFull(c.in, packet); err != nil {
		return nil, err
	} else if packet.Number(3) == 3 && packet.Number(5, 1) > 0 {
		return nil, fmt.Errorf("%d: %s", packet.Number(5, 1), packet.At(5, 2))
	}
	return packet.At(5), nil
}

// LogIn sends the scramble of a password, and further fields of the login.
func (c *CanalConn) LogIn(user, password string, fields ...any) error {
	scramble := hex.EncodeToString(mysql.CalcNativePassword(c.seed, []byte(password)))
	_, err := c.Write(CanalPacket(2, NewProto(append([]any{1, user, 2, scramble}, fields...)...)))
	return c.outcome(err)
}

func (c *CanalConn) outcome(sending error) error {
	_, err := c.Receive()
	return cmp.Or(err, sending)
}

// Subscribe sets a filter.
func (c *CanalConn) Subscribe(filter string) error { return c.outcome(c.Call(4, 7, filter)) }

// Unsubscribe gives the subscription up.
func (c *CanalConn) Unsubscribe() error { return c.outcome(c.Call(5)) }

// Get is getWithoutAck, with a timeout in milliseconds: -1 for none, and 0 for no limit.
func (c *CanalConn) Get(size, timeout int) (CanalBatch, error) {
	sending := c.Call(6, 3, size, 4, timeout, 5, 2)
	body, err := c.Receive()
	return CanalBatch{ID: body.Number(1), Entries: body.All(2)}, cmp.Or(err, sending)
}

// Ack gets no reply.
func (c *CanalConn) Ack(id int64) error { return c.Call(8, 3, id) }

// Rollback gets no reply. It takes 0 for all batches.
func (c *CanalConn) Rollback(id int64) error { return c.Call(12, 3, id) }

// DescribeEntries returns BEGIN, END, a statement's SQL, or for each row its table, its EventType and the values of its latest image.
func DescribeEntries(entries []Proto) (described []string) {
	for _, entry := range entries {
		if kind := entry.Number(2); kind != 2 {
			described = append(described, map[int64]string{1: "BEGIN", 3: "END"}[kind])
		} else if entry.Number(3, 10) != 0 {
			described = append(described, string(entry.At(3, 11)))
		} else {
			for _, row := range entry.At(3).All(12) {
				image := row.All(2)
				if image == nil {
					image = row.All(1)
				}
				text := fmt.Sprintf("%s %s", entry.At(1, 9), map[int64]string{1: "INSERT", 2: "UPDATE", 3: "DELETE"}[entry.Number(3, 2)])
				for _, column := range image {
					text += " " + string(column.At(8))
				}
				described = append(described, text)
			}
		}
	}
	return described
}
