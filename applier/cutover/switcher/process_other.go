//go:build !linux

package switcher

import "os"

func ownBinary() (string, error) { return os.Executable() }

// Only Linux lets a process adopt its descendants. Elsewhere the command's process group is all that can be killed.

func adoptOrphans() error { return nil }

func killOrphans() {}
