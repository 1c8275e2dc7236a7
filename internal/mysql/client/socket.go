package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// watchedSocket lies under TLS, where it can tell that a dump has read all that has arrived, and that the server has gone silent.
type watchedSocket struct {
	net.Conn
	raw syscall.RawConn
	// These two are set when the connection becomes a dump.
	silence time.Duration
	idle    func() error
}

func dialWatched(ctx context.Context, addr string) (*watchedSocket, error) {
	conn, err := (&net.Dialer{Timeout: Timeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	raw, err := conn.(*net.TCPConn).SyscallConn()
	return &watchedSocket{Conn: conn, raw: raw}, err
}

func (s *watchedSocket) Read(p []byte) (n int, err error) {
	if s.silence == 0 {
		return s.Conn.Read(p)
	}
	if s.idle != nil {
		// An error here shows again in the read below.
		_ = s.raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
		if n > 0 {
			return n, nil
		}
		if err := s.idle(); err != nil {
			return 0, err
		}
	}
	if err := s.SetReadDeadline(time.Now().Add(s.silence)); err != nil {
		return 0, err
	}
	if n, err = s.Conn.Read(p); errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the source sent no event and no heartbeat for %s", s.silence)
	}
	return n, err
}
