// Package storagetest provides an in-memory storage.FS that can lose unsynced data, fail and fill up.
package storagetest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"binraft/storage"
)

// ErrCrashed is the error of every operation on a file system that has crashed.
var ErrCrashed = errors.New("the file system has crashed")

const defaultCapacity = 1 << 40

// FS is an in-memory file system. A file takes its full size in memory, so use small segments.
// It is safe for concurrent use.
type FS struct {
	mu       sync.Mutex
	dirs     map[string]*directory
	capacity int64
	crashed  bool

	ops      int // operations that change the disk, so far
	faultAt  int // the value of ops at which fault is returned; 0 for never
	fault    error
	injected int
}

var _ storage.FS = (*FS)(nil)

type directory struct {
	files   map[string]*inode
	durable map[string]*inode
	pending []link // turns durable into files
	locked  bool
}

// link gives a file its one name, or removes it if name is empty.
type link struct {
	file *inode
	name string
}

func (l link) apply(files map[string]*inode) {
	maps.DeleteFunc(files, func(_ string, file *inode) bool { return file == l.file })
	if l.name != "" {
		files[l.name] = l.file
	}
}

func (d *directory) link(file *inode, name string) {
	l := link{file, name}
	l.apply(d.files)
	d.pending = append(d.pending, l)
}

// NewFS returns an empty file system with ample space.
func NewFS() *FS { return &FS{dirs: map[string]*directory{}, capacity: defaultCapacity} }

// Crash cuts the power: from now on m fails with ErrCrashed. It returns the disk as the next boot
// finds it, with all that was synced and a share, chosen by seed, of the other sectors and
// directory operations.
func (m *FS) Crash(seed uint64) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crashed = true
	return m.survivors(seed)
}

// Copy returns the disk as a snapshot of its volume would have it, and leaves m running.
func (m *FS) Copy() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.survivors(0)
}

func (m *FS) survivors(seed uint64) *FS {
	random := rand.New(rand.NewPCG(seed, 0))
	share := []float64{0, 0.5, 0.5, 0.9, 1}[random.IntN(5)]
	survives := func() bool { return random.Float64() < share }

	next := &FS{dirs: map[string]*directory{}, capacity: m.capacity}
	for _, path := range slices.Sorted(maps.Keys(m.dirs)) {
		files := maps.Clone(m.dirs[path].durable)
		for _, l := range m.dirs[path].pending {
			if survives() {
				l.apply(files)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			files[name] = files[name].afterCrash(survives)
		}
		next.dirs[path] = &directory{files: files, durable: maps.Clone(files)}
	}
	return next
}

// CrashAt makes the nth operation from now that changes the disk, and every operation after it,
// fail with ErrCrashed. Crash then returns what is left.
func (m *FS) CrashAt(n int) { m.FailAt(n, ErrCrashed) }

// FailAt makes the nth operation from now that changes the disk fail with err, once. A write that
// fails writes half of its bytes. n = 0 cancels a fault that has not happened yet.
func (m *FS) FailAt(n int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faultAt, m.fault = m.ops+n, err
}

// Ops returns how many operations that change the disk have been tried, syncs included.
func (m *FS) Ops() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ops
}

// Injected returns how many of the faults set by FailAt and CrashAt have happened.
func (m *FS) Injected() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.injected
}

// SetCapacity sets the disk's size. Growing a file past it fails with ENOSPC.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

func (m *FS) used() (bytes int64) {
	for _, d := range m.dirs {
		for _, file := range d.files {
			bytes += int64(len(file.data))
		}
	}
	return bytes
}

// read runs an operation under the lock, unless the file system has crashed.
func (m *FS) read(op, path string, do func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := ErrCrashed
	if !m.crashed {
		err = do()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// change is read for an operation that counts towards a fault.
func (m *FS) change(op, path string, do func() error) error {
	return m.read(op, path, func() error {
		if err := m.nextFault(); err != nil {
			return err
		}
		return do()
	})
}

func (m *FS) nextFault() error {
	if m.ops++; m.ops != m.faultAt {
		return nil
	}
	m.injected++
	m.crashed = errors.Is(m.fault, ErrCrashed)
	return m.fault
}

func (m *FS) inDir(dir string, do func(*directory) error) func() error {
	return func() error {
		d := m.dirs[filepath.Clean(dir)]
		if d == nil {
			return syscall.ENOENT
		}
		return do(d)
	}
}

func (m *FS) onFile(path string, do func(*directory, *inode) error) func() error {
	return m.inDir(filepath.Dir(path), func(d *directory) error {
		file := d.files[filepath.Base(path)]
		if file == nil {
			return syscall.ENOENT
		}
		return do(d, file)
	})
}

// MakeDir implements storage.FS.
func (m *FS) MakeDir(dir string) error {
	return m.read("mkdir", dir, func() error {
		for path := filepath.Clean(dir); m.dirs[path] == nil; path = filepath.Dir(path) {
			m.dirs[path] = &directory{files: map[string]*inode{}, durable: map[string]*inode{}}
		}
		return nil
	})
}

type dirLock struct {
	fs  *FS
	dir *directory
}

func (l *dirLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	l.dir.locked = false
	return nil
}

// Lock implements storage.FS.
func (m *FS) Lock(dir string) (lock io.Closer, err error) {
	err = m.read("lock", dir, m.inDir(dir, func(d *directory) error {
		if d.locked {
			return storage.ErrLocked
		}
		d.locked, lock = true, &dirLock{m, d}
		return nil
	}))
	return lock, err
}

// List implements storage.FS. It returns only files.
func (m *FS) List(dir string) (names []string, err error) {
	err = m.read("list", dir, m.inDir(dir, func(d *directory) error {
		names = slices.Sorted(maps.Keys(d.files))
		return nil
	}))
	return names, err
}

// SyncDir implements storage.FS.
func (m *FS) SyncDir(dir string) error {
	return m.change("sync", dir, m.inDir(dir, func(d *directory) error {
		d.durable, d.pending = maps.Clone(d.files), nil
		return nil
	}))
}

// Free implements storage.FS.
func (m *FS) Free(dir string) (bytes int64, err error) {
	err = m.read("statfs", dir, func() error {
		bytes = max(0, m.capacity-m.used())
		return nil
	})
	return bytes, err
}

// Create implements storage.FS.
func (m *FS) Create(path string) (f storage.File, err error) {
	err = m.change("create", path, m.inDir(filepath.Dir(path), func(d *directory) error {
		file := d.files[filepath.Base(path)]
		if file == nil {
			file = &inode{}
			d.link(file, filepath.Base(path))
		}
		file.resize(0)
		f = &handle{fs: m, path: path, file: file}
		return nil
	}))
	return f, err
}

// Open implements storage.FS.
func (m *FS) Open(path string) (f storage.File, err error) {
	err = m.read("open", path, m.onFile(path, func(_ *directory, file *inode) error {
		f = &handle{fs: m, path: path, file: file}
		return nil
	}))
	return f, err
}

// ReadFile implements storage.FS.
func (m *FS) ReadFile(path string) (data []byte, err error) {
	err = m.read("read", path, m.onFile(path, func(_ *directory, file *inode) error {
		data = slices.Clone(file.data)
		return nil
	}))
	return data, err
}

// Rename implements storage.FS, within one directory.
func (m *FS) Rename(from, to string) error {
	return m.change("rename", from, m.onFile(from, func(d *directory, file *inode) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return fmt.Errorf("%s is in another directory: %w", to, syscall.EXDEV)
		}
		d.link(file, filepath.Base(to))
		return nil
	}))
}

// Remove implements storage.FS.
func (m *FS) Remove(path string) error {
	return m.change("remove", path, m.onFile(path, func(d *directory, file *inode) error {
		d.link(file, "")
		return nil
	}))
}

// Map implements storage.FS. The view shows later writes as long as the file does not grow.
func (m *FS) Map(path string) (data []byte, err error) {
	err = m.read("mmap", path, m.onFile(path, func(_ *directory, file *inode) error {
		data = slices.Clip(file.data)
		return nil
	}))
	return data, err
}

// Unmap implements storage.FS.
func (m *FS) Unmap([]byte) error { return nil }
