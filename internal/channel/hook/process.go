package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"binraft/api/types"
)

const (
	// The end of a hook's output is replicated with its outcome, within these bounds.
	maxOutputBytes, maxOutputLines = 2 << 10, 10
	// killGrace bounds the wait for a process that SIGKILL does not end, such as one on a dead network mount.
	killGrace = time.Second
)

// execute runs the program with the event on its standard input, and returns the last lines that it printed.
// It has ended once it has exited and its output is closed. At the time limit its whole process group is killed.
func execute(ctx context.Context, program string, limit time.Duration, event types.Event) (output []string, err error) {
	input, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(limited, program)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), writer, writer
	cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = slices.DeleteFunc(os.Environ(), isMembersOwn), attributes(), killGrace
	cmd.Cancel = func() error {
		// A process that has left the group survives, and may hold the pipe open.
		return errors.Join(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), reader.SetReadDeadline(time.Now()))
	}
	err = cmd.Start()
	_ = writer.Close()
	if err != nil {
		return nil, explainStart(err)
	}

	// The output is read before Wait, as until then no other process can get the group's id.
	var printed tail
	_, unfinished := io.Copy(&printed, reader)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-limited.Done():
		select {
		case err = <-exited:
		case <-time.After(killGrace):
			err = limited.Err()
		}
	}
	switch {
	case unfinished == nil && (err == nil || errors.Is(err, exec.ErrWaitDelay)): // it need not read its input
		err = nil
	case ctx.Err() != nil:
		err = errors.New("it was killed, as this member no longer leads")
	case limited.Err() != nil:
		err = fmt.Errorf("it was killed with its children after %s, the limit of --hook-timeout; have it start slow work in the background, with the output redirected", limit)
	}
	return printed.lines(), err
}

// isMembersOwn tells the variables that configure the member. Its tokens and the archive's keys are among them.
func isMembersOwn(variable string) bool {
	return strings.HasPrefix(variable, "BINRAFT_") || strings.HasPrefix(variable, "AWS_")
}

func explainStart(err error) error {
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w; begin a script with a line such as #!/bin/sh", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; make it executable for the member's user", err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%w; check --hook on this member, and the interpreter in a script's first line", err)
	}
	return err
}

// tail keeps the last maxOutputBytes that were written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p[max(len(p)-maxOutputBytes, 0):]...)
	*t = (*t)[max(len(*t)-maxOutputBytes, 0):]
	return len(p), nil
}

// lines returns the last lines that are not blank, without the control characters that would steer a reader's terminal.
func (t *tail) lines() (lines []string) {
	for line := range strings.Lines(strings.ToValidUTF8(string(*t), "?")) {
		line = strings.TrimSpace(strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, line))
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(len(lines)-maxOutputLines, 0):]
}
