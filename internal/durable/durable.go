// Package durable changes files and folders so that the change survives a power cut. A name is
// durable only once its folder is synced. storage has these steps on its own file system
// interface, through which its tests lose unsynced data.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Rename durably gives a file, whose content is synced, another name.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// Replace has fill write the open temporary file, and then puts it at path: a crash leaves
// the old content or the new. It closes the file, and removes it if a step fails.
func Replace(path string, temporary *os.File, fill func() error) error {
	err := fill()
	if err == nil {
		err = temporary.Sync()
	}
	if err = errors.Join(err, temporary.Close()); err == nil {
		err = Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name()) // the first error is the cause
	}
	return err
}

// MkdirAll durably creates a folder, and those above it.
func MkdirAll(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MkdirAll(filepath.Dir(path), mode); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(filepath.Dir(path))
}
