package canal

import (
	"net"

	"golang.org/x/sys/unix"
)

// acknowledgeNow has to be repeated, as the kernel goes back to delaying by itself.
func acknowledgeNow(conn *net.TCPConn) { setOption(conn, unix.TCP_QUICKACK, 1) }

// limitRetransmission covers a host that goes while data is on its way, when no keepalive is sent.
func limitRetransmission(conn *net.TCPConn) {
	setOption(conn, unix.TCP_USER_TIMEOUT, int(silenceLimit.Milliseconds()))
}

// setOption ignores a failure, as the connection works without.
func setOption(conn *net.TCPConn, option, value int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, option, value) })
	}
}
