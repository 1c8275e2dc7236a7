package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"binraft/internal/durable"
)

// FS is all that a Log asks of a file system. Creating, renaming and removing a file are durable
// only after SyncDir.
type FS interface {
	// MakeDir durably creates dir and its parents, and makes dir private to its owner.
	MakeDir(dir string) error
	// Lock takes dir's exclusive lock, or fails at once with ErrLocked.
	Lock(dir string) (io.Closer, error)
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// Free returns the bytes that may still be allocated in dir.
	Free(dir string) (int64, error)

	// Create opens an empty file for writing, emptying one that exists.
	Create(path string) (File, error)
	// Open opens an existing file for writing.
	Open(path string) (File, error)
	ReadFile(path string) ([]byte, error)
	Rename(from, to string) error
	Remove(path string) error

	// Map returns a read-only view of the whole file that shows later writes and outlives Remove.
	Map(path string) ([]byte, error)
	Unmap(data []byte) error
}

// File is a file open for writing. Its content and size are durable only after Sync.
type File interface {
	io.WriterAt
	io.Closer
	// Allocate grows an empty file to size zero bytes, and reserves their space.
	Allocate(size int64) error
	Truncate(size int64) error
	Sync() error
}

// OSFS returns the operating system's file system.
func OSFS() FS { return osFS{} }

type osFS struct{}

type osFile struct{ *os.File }

func (o osFS) MakeDir(dir string) error {
	if err := o.makeMissing(filepath.Clean(dir)); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func (o osFS) makeMissing(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return pathError("mkdir", dir, unix.ENOTDIR)
	}
	parent := filepath.Dir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := o.makeMissing(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return o.SyncDir(parent)
}

// Lock locks the directory itself, so that taking the lock writes nothing.
func (osFS) Lock(dir string) (io.Closer, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is %w", dir, ErrLocked)
		}
		return nil, pathError("flock", dir, err)
	}
	return f, nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (osFS) SyncDir(dir string) error { return durable.SyncDir(dir) }

func (osFS) Free(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, pathError("statfs", dir, err)
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // the type differs on macOS
}

func (osFS) Create(path string) (File, error) { return openOSFile(path, os.O_CREATE|os.O_TRUNC) }
func (osFS) Open(path string) (File, error)   { return openOSFile(path, 0) }

func openOSFile(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }
func (osFS) Rename(from, to string) error         { return os.Rename(from, to) }
func (osFS) Remove(path string) error             { return os.Remove(path) }

func (osFS) Map(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	return data, pathError("mmap", path, err)
}

func (osFS) Unmap(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return unix.Munmap(data)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
