package switcher

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ownBinary names the binary that this process runs, even after an upgrade has replaced its file.
func ownBinary() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of each descendant whose own has ended, whatever its group or session.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// killOrphans kills this process's children, then those that it inherits from them, until none is left that it may kill.
func killOrphans() {
	for {
		var killed []int
		for _, pid := range children() {
			if unix.Kill(pid, unix.SIGKILL) == nil {
				killed = append(killed, pid)
			}
		}
		if killed == nil {
			return
		}
		for _, pid := range killed {
			_, _ = unix.Wait4(pid, nil, 0, nil)
		}
	}
}

func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The state and the parent follow the name, which stands in brackets and may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}
