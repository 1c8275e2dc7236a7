package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"binraft/storage"
)

// Mount returns the file system that the member is to run on.
func (d Disk) Mount() (storage.FS, error) {
	return mounted{FS: storage.OSFS(), disk: d}, os.MkdirAll(d.faults, 0o700)
}

type mounted struct {
	storage.FS
	disk Disk
}

func (d Disk) needSpace(op, path string) error {
	if d.Full() {
		return &fs.PathError{Op: op, Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

func (m mounted) Free(dir string) (int64, error) {
	if m.disk.Full() {
		return 0, nil
	}
	return m.FS.Free(dir)
}

func (m mounted) Create(path string) (storage.File, error) {
	if err := m.disk.needSpace("create", path); err != nil {
		return nil, err
	}
	if err := m.forget(path); err != nil {
		return nil, err
	}
	return m.track(path, m.FS.Create)
}

func (m mounted) Open(path string) (storage.File, error) { return m.track(path, m.FS.Open) }

func (m mounted) Rename(from, to string) error {
	if err := m.forget(to); err != nil {
		return err
	}
	return m.FS.Rename(from, to)
}

func (m mounted) Remove(path string) error {
	if err := m.forget(path); err != nil {
		return err
	}
	return m.FS.Remove(path)
}

// forget drops the undo log of a file that is about to go, before another gets its inode.
func (m mounted) forget(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.RemoveAll(m.disk.undoPath(info))
}

func (m mounted) track(path string, open func(string) (storage.File, error)) (_ storage.File, err error) {
	f := &file{disk: m.disk}
	if f.File, err = open(path); err != nil {
		return nil, err
	}
	if f.content, err = os.Open(path); err == nil {
		f.undo, err = m.disk.openUndo(f.content)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// file records how to undo each change before it makes it.
type file struct {
	storage.File
	disk Disk

	mu            sync.Mutex
	content, undo *os.File
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.disk.needSpace("write", f.content.Name()); err != nil {
		return 0, err
	}
	if err := f.remember(offset, int64(len(data))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(data, offset)
}

func (f *file) Allocate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.disk.needSpace("allocate", f.content.Name()); err != nil {
		return err
	}
	if err := f.remember(0, 0); err != nil {
		return err
	}
	return f.File.Allocate(size)
}

func (f *file) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := f.content.Stat()
	if err != nil {
		return err
	}
	if err := f.remember(size, max(0, info.Size()-size)); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func (f *file) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for exists(f.disk.stalledPath()) {
		time.Sleep(time.Millisecond)
	}
	if err := f.File.Sync(); err != nil {
		return err
	}
	return f.undo.Truncate(0)
}

func (f *file) Close() error { return errors.Join(f.File.Close(), f.content.Close(), f.undo.Close()) }

func (f *file) remember(offset, length int64) error {
	info, err := f.content.Stat()
	if err != nil {
		return err
	}
	r := record{fileSize: info.Size(), offset: offset, old: make([]byte, length)}
	if _, err := f.content.ReadAt(r.old, offset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = f.undo.Write(r.encode())
	return err
}
