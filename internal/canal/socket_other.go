//go:build !linux

package canal

import "net"

// Only Linux has these options.

func acknowledgeNow(*net.TCPConn)      {}
func limitRetransmission(*net.TCPConn) {}
