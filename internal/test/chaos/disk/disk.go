// Package disk puts faults under a member's data directory: a full disk, and
// the loss of unsynced writes, which kill -9 alone never causes.
//
// Before each change to a file, what it overwrites is appended to an undo log,
// and a sync empties that log. The logs outlive the process, so its test can
// revert them. Changes to directories count as durable at once.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Disk is the faults of one data directory. They are kept in a directory beside
// it, through which a test and its member share them.
type Disk struct{ data, faults string }

// Of returns the disk under dataDir.
func Of(dataDir string) Disk { return Disk{data: dataDir, faults: filepath.Clean(dataDir) + ".faults"} }

func (d Disk) fullPath() string { return filepath.Join(d.faults, "full") }

// Fill makes every write fail with ENOSPC, until Free.
func (d Disk) Fill() error { return os.WriteFile(d.fullPath(), nil, 0o600) }

// Free gives the space back.
func (d Disk) Free() error { return os.RemoveAll(d.fullPath()) }

// Full reports whether the disk is full.
func (d Disk) Full() bool { return exists(d.fullPath()) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (d Disk) stalledPath() string { return filepath.Join(d.faults, "stalled") }

// StallSyncs makes every sync hang until LoseUnsynced, so that a power cut finds writes under way.
func (d Disk) StallSyncs() error { return os.WriteFile(d.stalledPath(), nil, 0o600) }

// Wipe loses all that a stopped member had.
func (d Disk) Wipe() error { return errors.Join(os.RemoveAll(d.data), os.RemoveAll(d.faults)) }

// undoPath goes by inode, so that an undo log follows its file through a rename.
func (d Disk) undoPath(file fs.FileInfo) string {
	return filepath.Join(d.faults, fmt.Sprint(file.Sys().(*syscall.Stat_t).Ino, ".undo"))
}
