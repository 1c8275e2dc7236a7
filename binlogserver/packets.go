package binlogserver

import (
	"encoding/binary"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	writeBufferBytes = 256 << 10
	packetHeaderSize = 4
)

// packetWriter frames events into large writes. It holds a buffer only while
// it has bytes to send, so an idle reader costs none.
type packetWriter struct {
	send    func([]byte) error
	buffers *sync.Pool
	buffer  *[writeBufferBytes]byte
	used    int

	sequence byte
	// payloadLeft is what remains of the event, and packetLeft of its current packet.
	payloadLeft, packetLeft int
	// full tells that the current packet has the greatest length, so that another must follow it.
	full bool
}

// event writes an event's first piece. The others follow through more.
func (w *packetWriter) event(piece []byte, size int) error {
	end := w.used + packetHeaderSize + 1 + size
	if w.buffer == nil || end > writeBufferBytes || len(piece) != size {
		return w.payload(mysql.OK_HEADER, piece, size)
	}
	packet := w.buffer[w.used:end]
	binary.LittleEndian.PutUint32(packet, uint32(size+1)|uint32(w.sequence)<<24)
	packet[packetHeaderSize] = mysql.OK_HEADER
	copy(packet[packetHeaderSize+1:], piece)
	w.used = end
	w.sequence++
	return nil
}

// payload begins a payload of the marker and size more bytes.
func (w *packetWriter) payload(marker byte, piece []byte, size int) error {
	w.payloadLeft = 1 + size
	if err := w.beginPacket(); err != nil {
		return err
	}
	if err := w.more([]byte{marker}); err != nil {
		return err
	}
	return w.more(piece)
}

func (w *packetWriter) more(piece []byte) error {
	for len(piece) > 0 {
		part := piece[:min(len(piece), w.packetLeft)]
		if err := w.write(part); err != nil {
			return err
		}
		piece, w.packetLeft, w.payloadLeft = piece[len(part):], w.packetLeft-len(part), w.payloadLeft-len(part)
		if w.packetLeft == 0 && w.full {
			if err := w.beginPacket(); err != nil {
				return err
			}
		}
	}
	return nil
}

// midEvent tells that no other payload can be written now.
func (w *packetWriter) midEvent() bool { return w.payloadLeft > 0 }

func (w *packetWriter) beginPacket() error {
	w.packetLeft = min(w.payloadLeft, mysql.MaxPayloadLen)
	w.full = w.packetLeft == mysql.MaxPayloadLen
	var header [packetHeaderSize]byte
	binary.LittleEndian.PutUint32(header[:], uint32(w.packetLeft)|uint32(w.sequence)<<24)
	w.sequence++
	return w.write(header[:])
}

func (w *packetWriter) write(bytes []byte) error {
	for len(bytes) > 0 {
		if w.buffer == nil {
			w.buffer = w.buffers.Get().(*[writeBufferBytes]byte)
		}
		if w.used == writeBufferBytes {
			if err := w.send(w.buffer[:]); err != nil {
				return err
			}
			w.used = 0
		}
		copied := copy(w.buffer[w.used:], bytes)
		w.used, bytes = w.used+copied, bytes[copied:]
	}
	return nil
}

func (w *packetWriter) flush() error {
	if w.buffer == nil {
		return nil
	}
	err := w.send(w.buffer[:w.used])
	w.buffers.Put(w.buffer)
	w.buffer, w.used = nil, 0
	return err
}

func (w *packetWriter) eof() error {
	const noWarningsAndAutocommit = "\x00\x00\x02\x00"
	return w.payload(mysql.EOF_HEADER, []byte(noWarningsAndAutocommit), len(noWarningsAndAutocommit))
}

func (w *packetWriter) error(refusal *mysql.MyError) error {
	body := append(binary.LittleEndian.AppendUint16(nil, refusal.Code), "#"+refusal.State+refusal.Message...)
	return w.payload(mysql.ERR_HEADER, body, len(body))
}
