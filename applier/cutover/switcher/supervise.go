package switcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"binraft/internal/mysql/client"
)

// answersFD is the first of a command's ExtraFiles.
const answersFD = 3

// Supervise is the main function of a supervisor.
func Supervise(ctx context.Context) error {
	syscall.CloseOnExec(answersFD)
	answers, orders := json.NewEncoder(os.NewFile(answersFD, "answers")), json.NewDecoder(os.Stdin)
	answer := func(err error) error {
		result := outcome{Late: errors.Is(err, ErrLate)}
		if err != nil {
			result.Error = err.Error()
		}
		return answers.Encode(result)
	}
	var o order
	if err := orders.Decode(&o); err != nil {
		return fmt.Errorf(`only "binraft job cutover" starts this command: %w`, err)
	}
	conns := make([]*client.Conn, len(o.RunLocks))
	for i, runLock := range o.RunLocks {
		conn, err := client.Connect(ctx, runLock.Server)
		if err != nil {
			return answer(err)
		}
		defer conn.Quit()
		if conns[i] = conn; conn.Exec("SET wait_timeout = 2000000") != nil {
			return answer(fmt.Errorf("the connection to %s broke", conn.Addr()))
		}
	}
	if err := answer(adoptOrphans()); err != nil {
		return err
	}
	var deadline time.Time
	if err := orders.Decode(&deadline); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}

	running, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	running, cancel := context.WithDeadlineCause(running, deadline, ErrLate)
	defer cancel()
	for i, conn := range conns {
		if paused, err := conn.Value(o.RunLocks[i].Paused); err != nil {
			return answer(err)
		} else if paused != "1" {
			return answer(fmt.Errorf("%s has ended the pause, so --switch was not run", conn.Addr()))
		}
	}
	err := run(running, o.Command)
	// A cutover that has died reads no answer. One that is awake also releases the run locks itself.
	_ = answer(err)
	for i := 0; err == nil && i < len(conns); i++ {
		_ = conns[i].Exec(fmt.Sprint("KILL ", o.RunLocks[i].Session))
	}
	return nil
}

// run leaves nothing of the command behind, unless it succeeds: it may then have restarted a proxy.
func run(ctx context.Context, command string) error {
	// This shell leads the command's process group, and kills it if the supervisor dies too.
	leader := exec.Command(shell, "-c", "read line || kill -9 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leaderInput, err := leader.StdinPipe()
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		return err
	}
	killGroup := func() error { return syscall.Kill(-leader.Process.Pid, syscall.SIGKILL) }
	cmd := exec.CommandContext(ctx, shell, "-c", command)
	cmd.Stdout, cmd.Stderr, cmd.Cancel = os.Stdout, os.Stderr, killGroup
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	// The shell may have left the group, by exec. It is then killed by itself.
	cmd.WaitDelay = time.Millisecond
	err = cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		_, _ = io.WriteString(leaderInput, "\n")
		return nil
	}
	_ = killGroup()
	killOrphans()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("--switch failed: %w", err)
}
