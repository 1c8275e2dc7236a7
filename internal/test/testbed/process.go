package testbed

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Process is a child that cannot outlive its test.
type Process struct {
	exited chan struct{}

	mu     sync.Mutex
	cmd    *exec.Cmd // only spawn's goroutine replaces it
	killed bool
}

// StartProcess starts cmd, and kills it when the test ends.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, cmd)
	t.Cleanup(p.Kill)
	return p
}

// spawn starts cmd, and again whenever it exits with one of restartCodes. The caller sees to it that the process ends.
func spawn(t testing.TB, cmd *exec.Cmd, restartCodes ...int) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent(cmd.SysProcAttr)
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		for running := err == nil; running; {
			_ = p.cmd.Wait() // the outcome is in its ProcessState
			running = slices.Contains(restartCodes, p.cmd.ProcessState.ExitCode()) && p.restart()
		}
	}()
	require.NoError(t, <-started)
	return p
}

// restart runs the command again, unless the test has killed it meanwhile.
func (p *Process) restart() (running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.cmd
	next := &exec.Cmd{Path: old.Path, Args: old.Args, Env: old.Env, Dir: old.Dir, Stdout: old.Stdout, Stderr: old.Stderr, SysProcAttr: old.SysProcAttr}
	if p.killed || next.Start() != nil {
		return false
	}
	p.cmd = next
	return true
}

// spawnLogged is spawn with the output appended to the file at logPath, unless that goes elsewhere.
func spawnLogged(t testing.TB, cmd *exec.Cmd, logPath string, restartCodes ...int) *Process {
	t.Helper()
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr = cmp.Or[io.Writer](cmd.Stdout, log), log
	p := spawn(t, cmd, restartCodes...)
	go func() {
		<-p.exited
		log.Close()
	}()
	return p
}

// latest returns the command of the latest start.
func (p *Process) latest() *exec.Cmd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd
}

// PID returns the process id.
func (p *Process) PID() int { return p.latest().Process.Pid }

// Running reports whether the process has started and not yet exited.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends sig to the running process.
func (p *Process) Signal(t testing.TB, sig syscall.Signal) {
	t.Helper()
	require.NoError(t, p.latest().Process.Signal(sig))
}

// Wait waits for the process to exit, and returns its exit code: -1 if a signal
// ended it.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Receive(t, p.latest().Path+" to exit", p.exited)
	return p.latest().ProcessState.ExitCode()
}

// stop asks the process of a server to shut down, and requires a clean exit.
func (p *Process) stop(t testing.TB, server fmt.Stringer) {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	require.Zero(t, p.Wait(t), "the exit code of %s", server)
}

// Kill ends the process as kill -9 does, if it runs, and waits for it.
func (p *Process) Kill() {
	if p.Running() {
		p.mu.Lock()
		p.killed = true
		_ = p.cmd.Process.Kill() // fails only if it has just exited
		p.mu.Unlock()
		<-p.exited
	}
}

// AwaitExit waits for the end of a process that the test has not started itself.
func AwaitExit(t testing.TB, pid int) {
	t.Helper()
	Eventually(t, "a process to end", func() error {
		// An orphan stays a zombie where nothing reaps it.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("%d runs", pid)
		}
		return nil
	})
}

// Result is the outcome of a command.
type Result struct {
	ExitCode       int
	Stdout, Stderr string
}

// Run runs cmd to its end, which must come within Patience.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code := StartProcess(t, cmd).Wait(t)
	return Result{ExitCode: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

// MustRun runs cmd, requires it to succeed, and returns its standard output.
func MustRun(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	require.Zero(t, result.ExitCode, "%s failed:\n%s%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// logTail returns the last lines of a log, for a failure's message.
func logTail(path string, lines int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
