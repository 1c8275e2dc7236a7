package testbed

import "syscall"

// dieWithParent ends a child even if the test process is killed or times out.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
