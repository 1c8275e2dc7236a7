//go:build !linux

package hook

import "syscall"

// attributes make a process group.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
