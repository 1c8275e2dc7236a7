package testbed

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// DumpOptions describe a binlog dump. The zero value reads all history by GTID.
type DumpOptions struct {
	Login Login
	// Has is what the reader already holds.
	Has gtid.Set
	// File, if set, asks for a dump from File and Position in place of Has.
	File     string
	Position uint32

	ServerID    uint32        // random by default
	UUID        string        // none by default
	Heartbeat   time.Duration // 100 ms by default
	NonBlocking bool          // end with io.EOF at the end of the log
}

// Dump starts a dump from a MySQL server or a member. A refusal comes from the
// first read.
func Dump(t testing.TB, addr string, options DumpOptions) *Reader {
	t.Helper()
	conn := Connect(t, addr, options.Login)
	Query(t, conn, "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum")
	Query(t, conn, fmt.Sprintf("SET @master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d",
		cmp.Or(options.Heartbeat, 100*time.Millisecond).Nanoseconds()))
	if options.UUID != "" {
		Query(t, conn, fmt.Sprintf("SET @slave_uuid = %[1]s, @replica_uuid = %[1]s", quote(options.UUID)))
	}
	conn.ResetSequence()
	require.NoError(t, conn.WritePacket(options.request(0)))
	return newReader(conn, 256<<10)
}

// request returns the dump command, after room for the packet header.
func (o DumpOptions) request(flags uint16) []byte {
	le := binary.LittleEndian
	if o.NonBlocking {
		flags |= 1
	}
	serverID := cmp.Or(o.ServerID, 1<<20+rand.Uint32N(1<<30))
	if o.File != "" {
		packet := le.AppendUint32([]byte{4: mysql.COM_BINLOG_DUMP}, cmp.Or(o.Position, 4))
		return append(le.AppendUint32(le.AppendUint16(packet, flags), serverID), o.File...)
	}
	set := o.Has.Encode()
	packet := le.AppendUint32(le.AppendUint16([]byte{4: mysql.COM_BINLOG_DUMP_GTID}, flags), serverID)
	packet = le.AppendUint64(le.AppendUint32(packet, 0), 4) // no file name, and position 4
	return append(le.AppendUint32(packet, uint32(len(set))), set...)
}

// DumpContext is Dump for a server that may be down, from any goroutine. The
// reader has the replication account and no UUID, accepts both versions of the
// heartbeat, and ends with ctx.
func DumpContext(ctx context.Context, addr string, options DumpOptions) (*Reader, error) {
	const heartbeatV2 = 2
	conn, err := DialContext(ctx, addr, User, Password)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Execute(fmt.Sprintf("SET @source_binlog_checksum = 'CRC32', @source_heartbeat_period = %d",
		cmp.Or(options.Heartbeat, 100*time.Millisecond).Nanoseconds())); err != nil {
		return nil, err
	}
	conn.ResetSequence()
	reader := newReader(conn, 64<<10)
	reader.checksum = true
	return reader, conn.WritePacket(options.request(heartbeatV2))
}

// RequestDump sends a dump command that the caller has encoded, on a connection
// that the caller has set up. So a test can say exactly what another client says.
func RequestDump(t testing.TB, conn *client.Conn, command []byte) *Reader {
	t.Helper()
	conn.ResetSequence()
	require.NoError(t, conn.WritePacket(append(make([]byte, 4), command...)))
	return newReader(conn, 4<<10)
}
