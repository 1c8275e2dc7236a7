package storage

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (f osFile) Allocate(size int64) error {
	return f.call("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
}

func (f osFile) Sync() error { return f.call("fdatasync", unix.Fdatasync) }

// call repeats a system call that the runtime's signals interrupt.
func (f osFile) call(op string, do func(fd int) error) error {
	for {
		if err := do(int(f.Fd())); !errors.Is(err, unix.EINTR) {
			return pathError(op, f.Name(), err)
		}
	}
}
