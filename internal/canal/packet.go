package canal

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"binraft/api/types"
)

// A packet is a big-endian length of four bytes, and then a Packet of Canal's CanalProtocol.proto, whose body is another message.

// packetType is that file's PacketType.
type packetType uint64

const (
	handshakePacket   packetType = 1
	loginPacket       packetType = 2
	replyPacket       packetType = 3
	subscribePacket   packetType = 4
	unsubscribePacket packetType = 5
	getPacket         packetType = 6
	messagesPacket    packetType = 7
	ackPacket         packetType = 8
	rollbackPacket    packetType = 12
)

// The numbers of that file's fields, each after the name of its message. Sub, Unsub, Get, ClientAck and ClientRollback are calls.
const (
	packetVersion, packetKind, packetCompression, packetBody = 2, 3, 4, 5

	loginUser, loginPassword, loginReadTimeout, loginDestination, loginFilter = 1, 2, 3, 5, 7

	callDestination, callBatchID, callFilter = 1, 3, 7
	getSize, getTimeout, getUnit, getAutoAck = 3, 4, 5, 6

	handshakeSeed           = 2
	replyCode, replyMessage = 1, 2
	messagesBatchID         = 1

	// lastField is the highest that is read.
	lastField = 7
)

const (
	lengthBytes = 4
	// maxPacketBytes has room for the longest filter. A login's is short, as anyone may send one.
	maxPacketBytes, maxLoginBytes = 128 << 10, 4 << 10
	// noCompression is the higher of the two values that mean none.
	noCompression    = 1
	defaultBatchSize = 1000
	forever          = time.Duration(math.MaxInt64)
)

// request is a client's packet, with the fields that its kind has.
type request struct {
	kind                packetType
	destination, filter string

	user, password string
	// idle is how long the client may be silent, or 0 if it does not say.
	idle time.Duration

	batchID int64
	size    int
	wait    time.Duration
	autoAck bool
}

// readRequest fails with a status for what is not a request, and with the reader's error for a packet that is cut short.
func readRequest(from io.Reader, limit uint32) (request, error) {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(from, length[:]); err != nil {
		return request{}, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > limit {
		return request{}, types.Invalid("the packet has %d bytes, and the limit is %d; this port speaks only Canal's client protocol, without TLS", size, limit)
	}
	packet := make([]byte, size)
	if _, err := io.ReadFull(from, packet); err != nil {
		return request{}, err
	}
	return parseRequest(packet)
}

func parseRequest(data []byte) (request, error) {
	packet := parseFields(data)
	r, compression, body := request{kind: packetType(packet.number(packetKind))}, packet.number(packetCompression), parseFields(packet.bytes(packetBody))
	if packet.malformed {
		return request{}, types.Invalid("the packet is not a protobuf message of Canal's client protocol")
	} else if compression != 0 && compression != noCompression {
		return request{}, types.Invalid("the packet is compressed, which this port does not take")
	}
	switch r.kind {
	case loginPacket:
		r.user, r.password = body.text(loginUser), string(body.bytes(loginPassword))
		r.destination, r.filter = body.text(loginDestination), body.text(loginFilter)
		// The .proto says seconds, but Canal's client and server both mean milliseconds.
		r.idle = time.Duration(max(int32(body.number(loginReadTimeout)), 0)) * time.Millisecond
	case subscribePacket, unsubscribePacket:
		r.destination, r.filter = body.text(callDestination), body.text(callFilter)
	case ackPacket, rollbackPacket:
		r.destination, r.batchID = body.text(callDestination), body.number(callBatchID)
	case getPacket:
		r.destination, r.autoAck = body.text(callDestination), body.number(getAutoAck) != 0
		r.size = cmp.Or(int(max(int32(body.number(getSize)), 0)), defaultBatchSize)
		if body.values[getTimeout].set {
			r.wait = waitOf(body.number(getTimeout), body.number(getUnit))
		}
	default:
		return request{}, types.Invalid("a packet of type %d is not a request that this port knows", r.kind)
	}
	if body.malformed {
		return request{}, types.Invalid("the body of the packet of type %d is not the protobuf message that belongs there", r.kind)
	}
	return r, nil
}

// waitOf takes the ordinal of a Java TimeUnit. To Canal, a timeout of -1 means none, and 0 no limit.
func waitOf(timeout, ordinal int64) time.Duration {
	unit, units := time.Millisecond, [...]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour, 24 * time.Hour}
	if ordinal >= 0 && ordinal < int64(len(units)) {
		unit = units[ordinal]
	}
	if timeout == 0 || timeout > int64(forever/unit) {
		return forever
	}
	return time.Duration(max(timeout, 0)) * unit
}

// fields has the last value of each field of a message. Reading one as the wrong type marks the message as malformed.
type fields struct {
	values    [lastField + 1]value
	malformed bool
}

type value struct {
	set    bool
	wire   protowire.Type
	number uint64
	bytes  []byte
}

func parseFields(data []byte) *fields {
	f := &fields{}
	for len(data) > 0 {
		field, wire, n := protowire.ConsumeTag(data)
		// Canal's messages have no groups, which nest, and so could take much stack.
		if n < 0 || wire == protowire.StartGroupType {
			return &fields{malformed: true}
		}
		v := value{set: true, wire: wire}
		switch data = data[n:]; wire {
		case protowire.VarintType:
			v.number, n = protowire.ConsumeVarint(data)
		case protowire.BytesType:
			v.bytes, n = protowire.ConsumeBytes(data)
		default:
			n = protowire.ConsumeFieldValue(field, wire, data)
		}
		if n < 0 {
			return &fields{malformed: true}
		}
		if data = data[n:]; field <= lastField {
			f.values[field] = v
		}
	}
	return f
}

func (f *fields) get(field int, wire protowire.Type) value {
	v := f.values[field]
	f.malformed = f.malformed || v.set && v.wire != wire
	return v
}

func (f *fields) number(field int) int64 { return int64(f.get(field, protowire.VarintType).number) }
func (f *fields) bytes(field int) []byte { return f.get(field, protowire.BytesType).bytes }

func (f *fields) text(field int) string {
	text := string(f.bytes(field))
	f.malformed = f.malformed || !utf8.ValidString(text)
	return text
}

func appendNumber(buf []byte, field protowire.Number, number int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(buf, field, protowire.VarintType), uint64(number))
}

func appendBytes(buf []byte, field protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(buf, field, protowire.BytesType), data)
}

// packetStart returns a packet whose body is that, and as many more bytes as the caller is to send after it.
func packetStart(kind packetType, body []byte, more int64) []byte {
	buf := appendNumber(appendNumber(make([]byte, lengthBytes), packetVersion, 1), packetKind, int64(kind))
	buf = protowire.AppendVarint(protowire.AppendTag(buf, packetBody, protowire.BytesType), uint64(int64(len(body))+more))
	buf = append(buf, body...)
	binary.BigEndian.PutUint32(buf, uint32(int64(len(buf)-lengthBytes)+more))
	return buf
}

func handshake(seed []byte) []byte {
	return packetStart(handshakePacket, appendBytes(nil, handshakeSeed, seed), 0)
}

func success() []byte { return packetStart(replyPacket, nil, 0) }

// refusal has the error's HTTP status for its code, as Canal's codes are such too.
func refusal(err error) []byte {
	body := appendNumber(nil, replyCode, int64(types.StatusOf(err)))
	return packetStart(replyPacket, appendBytes(body, replyMessage, []byte(strings.ToValidUTF8(err.Error(), "\uFFFD"))), 0)
}

// batchStart is followed by entries of that many bytes.
func batchStart(id, entryBytes int64) []byte {
	return packetStart(messagesPacket, appendNumber(nil, messagesBatchID, id), entryBytes)
}
