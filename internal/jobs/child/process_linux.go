package child

import (
	"os"
	"path/filepath"
	"syscall"
)

// attributes end even a stopped child with its member.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func ownNice() (int, error) {
	// The system call answers 20 less the nice value.
	priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	return 20 - priority, err
}

// ownBinary names the binary that this process runs, even after an upgrade has replaced or removed its file.
func ownBinary() (string, error) { return "/proc/self/exe", nil }

// nameProcess keeps top and ps from showing a child as "exe".
func nameProcess() { _ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0) }
