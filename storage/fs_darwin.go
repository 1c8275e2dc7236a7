package storage

import "golang.org/x/sys/unix"

// Sync needs no override here: os.File's is F_FULLFSYNC.

func (f osFile) Allocate(size int64) error {
	store := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size}
	if err := unix.FcntlFstore(f.Fd(), unix.F_PREALLOCATE, &store); err != nil {
		return pathError("preallocate", f.Name(), err)
	}
	return f.Truncate(size)
}
