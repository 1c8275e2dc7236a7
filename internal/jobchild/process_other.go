//go:build !linux

package jobchild

import "syscall"

// attributes make a process group, which gets SIGHUP if it is stopped when its member ends.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func ownNice() (int, error) { return syscall.Getpriority(syscall.PRIO_PROCESS, 0) }
