package testbed

import (
	"bufio"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"
)

// RequestDump sends a dump command that the caller has encoded, on a connection
// that the caller has set up. So a test can say exactly what another client says.
func RequestDump(t testing.TB, conn *client.Conn, command []byte) *Reader {
	t.Helper()
	conn.ResetSequence()
	require.NoError(t, conn.WritePacket(append(make([]byte, 4), command...)))
	socket := conn.Conn.Conn
	return &Reader{conn: socket, in: bufio.NewReader(patientReader{socket}), sequence: 1}
}
