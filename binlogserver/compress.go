package binlogserver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	frameHeaderSize = 7
	// minCompressedBytes is MySQL's threshold; less is sent as it is.
	minCompressedBytes = 50
	maxExpandedBytes   = packetHeaderSize + maxCommandBytes
)

var errBadFrame = errors.New("a compressed packet is larger than a command may be, or than it says")

// codec is the scratch memory for one frame. Idle connections hold none.
type codec struct {
	frame bytes.Buffer
	zlib  *zlib.Writer
	zstd  *zstd.Encoder
}

// compressedConn carries the packet stream in frames of MySQL's compressed protocol.
type compressedConn struct {
	net.Conn
	codecs *sync.Pool
	zstd   bool
	// sequence is that of the next frame. A dump reads and writes at once.
	sequence atomic.Uint32
	unread   []byte
}

// compress starts compression if the client asked for it. Given the choice, MySQL takes zlib.
func (s *session) compress() {
	if s.conn.HasCapability(mysql.CLIENT_COMPRESS | mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM) {
		s.conn.Conn.Conn = &compressedConn{Conn: s.stream(), codecs: &s.server.codecs, zstd: !s.conn.HasCapability(mysql.CLIENT_COMPRESS)}
	}
}

func (c *compressedConn) Write(p []byte) (int, error) {
	scratch, pooled := c.codecs.Get().(*codec)
	if !pooled {
		scratch = &codec{}
	}
	defer c.codecs.Put(scratch)
	for part := range slices.Chunk(p, writeBufferBytes) {
		frame := scratch.pack(part, c.zstd)
		frame[3] = byte(c.sequence.Add(1) - 1)
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// pack favours speed over size, whatever level the client names. Writes to memory cannot fail.
func (c *codec) pack(part []byte, useZstd bool) []byte {
	c.frame.Reset()
	c.frame.Write(make([]byte, frameHeaderSize))
	switch {
	case len(part) < minCompressedBytes:
	case useZstd:
		if c.zstd == nil {
			c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(writeBufferBytes))
		}
		c.frame.Write(c.zstd.EncodeAll(part, c.frame.AvailableBuffer()))
	default:
		if c.zlib == nil {
			c.zlib, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed)
		}
		c.zlib.Reset(&c.frame)
		_, _ = c.zlib.Write(part)
		_ = c.zlib.Close()
	}
	expanded := len(part)
	if packed := c.frame.Len() - frameHeaderSize; packed == 0 || packed >= len(part) {
		c.frame.Truncate(frameHeaderSize)
		c.frame.Write(part)
		expanded = 0 // marks a frame that is not compressed
	}
	frame := c.frame.Bytes()
	binary.LittleEndian.PutUint32(frame[3:], uint32(expanded)<<8)
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeaderSize))
	return frame
}

func (c *compressedConn) Read(p []byte) (n int, err error) {
	for len(c.unread) == 0 {
		if c.unread, err = c.readFrame(); err != nil {
			c.unread = nil
			return 0, err
		}
	}
	n = copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil // lets the frame go
	}
	return n, nil
}

func (c *compressedConn) readFrame() ([]byte, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(c.Conn, header[:]); err != nil {
		return nil, err
	}
	size, expanded := int64(binary.LittleEndian.Uint32(header[:]))&int64(mysql.MaxPayloadLen), int64(binary.LittleEndian.Uint32(header[3:])>>8)
	if max(size, expanded) > maxExpandedBytes {
		return nil, errBadFrame
	}
	c.sequence.Store(uint32(header[3]) + 1)
	var frame bytes.Buffer
	if _, err := io.CopyN(&frame, c.Conn, size); err != nil || expanded == 0 {
		return frame.Bytes(), err
	}
	expander, err := c.expander(bytes.NewReader(frame.Bytes()))
	if err != nil {
		return nil, err
	}
	defer expander.Close()
	packets, err := io.ReadAll(io.LimitReader(expander, expanded+1))
	if err == nil && int64(len(packets)) != expanded {
		err = errBadFrame
	}
	return packets, err
}

// expander is not pooled: clients send few commands long enough to be compressed.
func (c *compressedConn) expander(frame io.Reader) (io.ReadCloser, error) {
	if !c.zstd {
		return zlib.NewReader(frame)
	}
	decoder, err := zstd.NewReader(frame, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(maxExpandedBytes))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}
