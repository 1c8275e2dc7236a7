package storagetest

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"syscall"
)

const sectorSize = 512

// inode is a file's content, and what it takes to undo the changes since its last sync.
type inode struct {
	data        []byte
	durableSize int
	durable     map[int][]byte // by offset: the synced content of each sector that has changed since
}

// touch remembers the sectors of from..to before they change.
func (n *inode) touch(from, to int) {
	if n.durable == nil {
		n.durable = map[int][]byte{}
	}
	for at := from - from%sectorSize; at < to; at += sectorSize {
		if _, ok := n.durable[at]; !ok {
			n.durable[at] = slices.Clone(n.data[at:min(at+sectorSize, len(n.data))])
		}
	}
}

func (n *inode) resize(size int) {
	if size <= len(n.data) {
		n.touch(size, len(n.data))
		// Clipped, so that growing again does not write under a mapping.
		n.data = n.data[:size:size]
		return
	}
	n.data = append(n.data, make([]byte, size-len(n.data))...)
}

func (n *inode) afterCrash(survives func() bool) *inode {
	size := n.durableSize
	if survives() {
		size = len(n.data)
	}
	data := make([]byte, size)
	copy(data, n.data)
	for _, at := range slices.Sorted(maps.Keys(n.durable)) {
		if at >= size {
			break
		}
		sector := data[at:min(at+sectorSize, size)]
		// A truncation that is lost has changed nothing.
		if at+len(sector) > len(n.data) || !survives() {
			clear(sector)
			copy(sector, n.durable[at])
		}
	}
	return &inode{data: data, durableSize: size}
}

// handle implements storage.File.
type handle struct {
	fs     *FS
	path   string
	file   *inode
	closed bool
}

func (h *handle) resize(size int) error {
	if h.closed {
		return fs.ErrClosed
	}
	if growth := int64(size - len(h.file.data)); growth > 0 && growth > h.fs.capacity-h.fs.used() {
		return syscall.ENOSPC
	}
	if size != len(h.file.data) {
		h.file.resize(size)
	}
	return nil
}

func (h *handle) WriteAt(p []byte, offset int64) (n int, err error) {
	err = h.fs.read("write", h.path, func() error {
		fault := h.fs.nextFault()
		if fault != nil {
			p = p[:len(p)/2]
		}
		end := int(offset) + len(p)
		if err := h.resize(max(end, len(h.file.data))); err != nil {
			return cmp.Or(fault, err)
		}
		h.file.touch(int(offset), end)
		n = copy(h.file.data[offset:], p)
		return fault
	})
	return n, err
}

func (h *handle) Allocate(size int64) error {
	return h.fs.change("allocate", h.path, func() error { return h.resize(int(size)) })
}

func (h *handle) Truncate(size int64) error {
	return h.fs.change("truncate", h.path, func() error { return h.resize(int(size)) })
}

func (h *handle) Sync() error {
	return h.fs.change("sync", h.path, func() error {
		if h.closed {
			return fs.ErrClosed
		}
		h.file.durableSize, h.file.durable = len(h.file.data), nil
		return nil
	})
}

func (h *handle) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	if h.closed {
		return fs.ErrClosed
	}
	h.closed = true
	return nil
}
