//go:build !linux

package router

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

func read(fd uintptr, into []byte) (int, syscall.Errno) {
	n, err := unix.Read(int(fd), into)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func write(fd uintptr, data []byte) (int, syscall.Errno) {
	n, err := unix.Write(int(fd), data)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
