package testbed

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
)

// DialContext logs in without TLS, and hangs up when ctx ends, even on a server that does not answer.
func DialContext(ctx context.Context, addr, user, password string) (*client.Conn, error) {
	return client.ConnectWithDialer(ctx, "tcp", addr, user, password, "", func(_ context.Context, network, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { socket.Close() })
		}
		return socket, err
	})
}

// DumpContext is Dump for a server that may be down, from any goroutine. The
// reader has the replication account and no UUID, accepts both versions of the
// heartbeat, and ends with ctx.
func DumpContext(ctx context.Context, addr string, options DumpOptions) (*Reader, error) {
	const flagsAt, heartbeatV2 = 5, 2
	conn, err := DialContext(ctx, addr, User, Password)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Execute(fmt.Sprintf("SET @source_binlog_checksum = 'CRC32', @source_heartbeat_period = %d",
		cmp.Or(options.Heartbeat, 100*time.Millisecond).Nanoseconds())); err != nil {
		return nil, err
	}
	request := options.request()
	if options.File != "" {
		request[flagsAt+4] |= heartbeatV2 // the position comes first
	} else {
		request[flagsAt] |= heartbeatV2
	}
	conn.ResetSequence()
	socket := conn.Conn.Conn
	return &Reader{conn: socket, in: bufio.NewReaderSize(patientReader{socket}, 64<<10), sequence: 1, checksum: true}, conn.WritePacket(request)
}
