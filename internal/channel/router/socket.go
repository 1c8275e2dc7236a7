package router

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

type buffer [32 << 10]byte

// socket is a connection that holds a buffer only while it has bytes to pass on, so an idle one costs little memory.
// One goroutine may receive while another sends.
type socket struct {
	*net.TCPConn
	raw     syscall.RawConn
	buffers *sync.Pool

	// The callbacks are bound once, and keep their arguments and results here, as a closure for each call would be allocated.
	tryReceive, trySend func(fd uintptr) bool
	buffer              *buffer
	received            int
	receiveErr          error
	unsent              []byte
	sendErr             error
}

func newSocket(conn *net.TCPConn, buffers *sync.Pool) *socket {
	s := &socket{TCPConn: conn, buffers: buffers}
	s.raw, _ = conn.SyscallConn() // fails only for a nil connection
	s.tryReceive, s.trySend = s.readOnce, s.writeAll
	return s
}

// receive waits for some bytes, which stay valid until the next call.
func (s *socket) receive() ([]byte, error) {
	switch err := s.raw.Read(s.tryReceive); {
	case err != nil:
		return nil, err
	case s.receiveErr != nil:
		return nil, s.receiveErr
	case s.received == 0:
		return nil, io.EOF
	}
	return s.buffer[:s.received], nil
}

func (s *socket) readOnce(fd uintptr) (done bool) {
	if s.buffer == nil {
		s.buffer = s.buffers.Get().(*buffer)
	}
	var errno syscall.Errno
	for s.received, errno = read(fd, s.buffer[:]); errno == unix.EINTR; {
		s.received, errno = read(fd, s.buffer[:])
	}
	if errno == unix.EAGAIN {
		s.releaseBuffer()
		return false
	} else if errno != 0 {
		s.receiveErr = errno
	}
	return true
}

func (s *socket) releaseBuffer() {
	if s.buffer != nil {
		s.buffers.Put(s.buffer)
		s.buffer = nil
	}
}

func (s *socket) send(data []byte) error {
	s.unsent = data
	err := s.raw.Write(s.trySend)
	if s.unsent = nil; err != nil {
		return err
	}
	return s.sendErr
}

func (s *socket) writeAll(fd uintptr) (done bool) {
	for len(s.unsent) > 0 {
		switch n, errno := write(fd, s.unsent); errno {
		case 0:
			s.unsent = s.unsent[n:]
		case unix.EINTR:
		case unix.EAGAIN:
			return false
		default:
			s.sendErr = errno
			return true
		}
	}
	return true
}

// hungUp tells whether the other end has closed, even if bytes of its are still unread.
func (s *socket) hungUp() bool {
	polled := []unix.PollFd{{Events: pollHangUp}}
	err := s.raw.Control(func(fd uintptr) {
		polled[0].Fd = int32(fd)
		for _, err := unix.Poll(polled, 0); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(polled, 0)
		}
	})
	return err != nil || polled[0].Revents&(pollHangUp|unix.POLLERR) != 0
}
