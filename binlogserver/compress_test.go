package binlogserver

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// tape is a connection that reads back what was written to it.
type tape struct {
	net.Conn
	recorded bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)  { return t.recorded.Read(p) }
func (t *tape) Write(p []byte) (int, error) { return t.recorded.Write(p) }

func expandFrames(frames []byte, useZstd bool) ([]byte, error) {
	return io.ReadAll(&compressedConn{Conn: &tape{recorded: *bytes.NewBuffer(frames)}, zstd: useZstd})
}

func TestFramesCarryAnyBytes(t *testing.T) {
	noise := make([]byte, writeBufferBytes+1)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
	for _, useZstd := range []bool{false, true} {
		for _, sent := range [][]byte{{1}, make([]byte, minCompressedBytes), make([]byte, 3*writeBufferBytes), noise} {
			wire := &tape{}
			_, err := (&compressedConn{Conn: wire, codecs: &sync.Pool{}, zstd: useZstd}).Write(sent)
			require.NoError(t, err)
			require.LessOrEqual(t, wire.recorded.Len(), len(sent)+2*frameHeaderSize)
			received, err := expandFrames(wire.recorded.Bytes(), useZstd)
			require.NoError(t, err)
			require.True(t, bytes.Equal(sent, received))
		}
	}
}

func TestFrameCannotExpandPastItsLimit(t *testing.T) {
	for _, useZstd := range []bool{false, true} {
		frame := (&codec{}).pack(make([]byte, maxExpandedBytes+1), useZstd)
		_, err := expandFrames(frame, useZstd)
		require.ErrorIs(t, err, errBadFrame)

		copy(frame[4:], []byte{100, 0, 0}) // it claims less
		received, err := expandFrames(frame, useZstd)
		require.Error(t, err)
		require.Empty(t, received)
	}
}

func FuzzFrames(f *testing.F) {
	for _, useZstd := range []bool{false, true} {
		f.Add((&codec{}).pack(make([]byte, 200), useZstd), useZstd)
	}
	f.Fuzz(func(t *testing.T, frames []byte, useZstd bool) {
		packets, err := (&compressedConn{Conn: &tape{recorded: *bytes.NewBuffer(frames)}, zstd: useZstd}).readFrame()
		if err == nil {
			require.LessOrEqual(t, len(packets), maxExpandedBytes)
		}
	})
}
