package jobchild

import "syscall"

// attributes end even a stopped child with its member.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func ownNice() (int, error) {
	// The system call answers 20 less the nice value.
	priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	return 20 - priority, err
}
