package router

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLRDHUP | unix.POLLHUP

// These calls never block, so Go's scheduler need not hear of them. Telling it wakes its monitor thread, which costs more than the call.

func read(fd uintptr, into []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	return int(n), errno
}

func write(fd uintptr, data []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	return int(n), errno
}
