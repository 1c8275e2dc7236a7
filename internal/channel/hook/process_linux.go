package hook

import "syscall"

// attributes make a process group, and end the program with a member that is killed and so cannot enforce the time limit.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
