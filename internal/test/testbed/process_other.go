//go:build !linux

package testbed

import "syscall"

// dieWithParent asks for nothing: only Linux has a parent-death signal.
func dieWithParent(attributes *syscall.SysProcAttr) *syscall.SysProcAttr { return attributes }
