//go:build !linux

package child

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"runtime/debug"
	"syscall"
)

// attributes make a process group, which gets SIGHUP if it is stopped when its member ends.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func ownNice() (int, error) { return syscall.Getpriority(syscall.PRIO_PROCESS, 0) }

// ownBinary refuses a file that an upgrade has replaced or removed, as a child must speak its member's protocol.
func ownBinary() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	running, _ := debug.ReadBuildInfo()
	if onDisk, err := buildinfo.ReadFile(path); err != nil || onDisk.String() != running.String() {
		return "", fmt.Errorf("%s is no longer the binary that this member runs, as after an upgrade; restart the member", path)
	}
	return path, nil
}

// nameProcess has nothing to do: the name is that of the file.
func nameProcess() {}
