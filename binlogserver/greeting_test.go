package binlogserver

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTheAccountInALogin(f *testing.F) {
	f.Add(framed(1, append(make([]byte, tlsRequestBytes), "repl\x00\x00"...)))
	f.Add(framed(1, make([]byte, tlsRequestBytes)))
	f.Add([]byte{0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, sent []byte) {
		packet, err := readLoginPacket(bytes.NewReader(sent))
		require.True(t, bytes.HasPrefix(sent, packet))
		if user, malformed := userIn(packet); err == nil && malformed == nil {
			require.True(t, bytes.HasPrefix(sent[packetHeaderSize+tlsRequestBytes:], []byte(user+"\x00")))
		}
	})
}
