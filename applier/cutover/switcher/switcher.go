// Package switcher runs a cutover's --switch command under a supervisor, which is a process of its own.
//
// The supervisor acts when the cutover cannot. If the cutover dies or the pause runs out, it kills the command with
// all that it has started. If the command succeeds while the cutover is stopped, it tells the servers so.
package switcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"binraft/internal/mysql/client"
)

// Command is the hidden command, under "binraft job", that calls Supervise.
const Command = "switch"

// stopLimit bounds the wait for a supervisor that has been told to end.
const stopLimit = 5 * time.Second

// ErrLate tells that the command was killed at its deadline, or not started after it.
var ErrLate = errors.New("the time for --switch ran out")

// RunLock is a session that a server watches during the pause. Its end tells that the switch has happened.
type RunLock struct {
	Server  client.Endpoint
	Session uint32
	// Paused is a condition in SQL, without which the command must not start.
	Paused string
}

// order is the first message on a supervisor's standard input. The second is the deadline, which starts the command.
type order struct {
	Command  string
	RunLocks []RunLock
}

// outcome is a supervisor's answer to each message.
type outcome struct {
	Error string
	Late  bool
}

// Switch is a command that is ready to run.
type Switch struct {
	supervisor *exec.Cmd
	orders     io.WriteCloser
	answers    *os.File
	outcomes   *json.Decoder
}

// Prepare starts the supervisor, so that its start and its logins take nothing of the pause. output takes what the command prints.
func Prepare(ctx context.Context, command string, runLocks []RunLock, output io.Writer) (*Switch, error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, err
	}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, "job", Command)
	cmd.Args[0], cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Args[0], output, output, []*os.File{theirs}
	// A signal to the cutover's process group must not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// A daemon that the command leaves behind may keep the output open.
	cmd.WaitDelay = 100 * time.Millisecond
	s := &Switch{supervisor: cmd, answers: answers, outcomes: json.NewDecoder(answers)}
	if s.orders, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if _ = theirs.Close(); err != nil {
		_ = answers.Close()
	} else if err = s.ask(ctx, order{command, runLocks}); err != nil {
		s.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot prepare --switch: %w", err)
	}
	return s, nil
}

// Run runs the command, and kills it at the deadline or when ctx ends. It returns nil if the command has succeeded, however late.
func (s *Switch) Run(ctx context.Context, deadline time.Time) error { return s.ask(ctx, deadline) }

func (s *Switch) ask(ctx context.Context, message any) error {
	if err := json.NewEncoder(s.orders).Encode(message); err != nil {
		return fmt.Errorf("the supervisor of --switch has ended: %w", err)
	}
	defer context.AfterFunc(ctx, s.stop)()
	var answer outcome
	switch err := s.outcomes.Decode(&answer); {
	case err != nil:
		return fmt.Errorf("the supervisor of --switch has ended: %w", err)
	case answer.Late:
		return ErrLate
	case answer.Error != "":
		return errors.New(answer.Error)
	}
	return nil
}

// stop closes the supervisor's input, as the death of the cutover would.
func (s *Switch) stop() {
	_ = s.orders.Close()
	_ = s.supervisor.Process.Signal(syscall.SIGCONT)
	time.AfterFunc(stopLimit, func() { _ = s.supervisor.Process.Kill() })
}

// Close ends the supervisor.
func (s *Switch) Close() {
	s.stop()
	_ = s.supervisor.Wait()
	_ = s.answers.Close()
}
