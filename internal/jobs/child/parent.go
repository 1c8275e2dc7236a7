package child

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/applier/endpoint"
)

const (
	// Command is the subcommand of `binraft job` and `binraft subscription` that calls Main.
	Command = "work"
	// StopGrace is how long a child has for its last save.
	StopGrace = 5 * time.Second

	niceStep, nicest = 5, 19
	maxLogLine       = 64 << 10
)

// Port is a child's way to the log of a channel.
type Port struct {
	// Channel is "" for the child's own. Of names the child, for the audit trail.
	Channel, Of string
	// Hold is the one that the child can change. With "" it changes none, as its hold is moved for it.
	Hold string
}

// Parent is a member's side of one child.
type Parent struct {
	Log      logrus.FieldLogger
	Answer   func(context.Context, Call) (Answer, error)
	Progress func(types.JobProgress)
	// OpenPort serves each of Ports to the child for as long as it runs.
	Ports    []Port
	OpenPort func(Port) (binlog endpoint.URL, closePort func(), err error)
	// Report gets what the child gives Conn.Report.
	Report func(json.RawMessage)
	// Memory, if set, is told how much memory the child uses whenever that has changed.
	Memory func(bytes int64)
}

// Run runs a child to its end. The end of life kills it, and the end of wanted asks it to save and exit.
// The error is Retryable if another try may do better, as after a crash.
func (p Parent) Run(life, wanted context.Context, task Task) error {
	for _, port := range p.Ports {
		binlog, closePort, err := p.OpenPort(port)
		if err != nil {
			return endpoint.Retryable(err)
		}
		defer closePort()
		task.Binlogs = append(task.Binlogs, binlog)
	}
	// Linux sends Pdeathsig when the thread that forked ends, so that thread must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	life, kill := context.WithCancel(life)
	defer kill()

	binary, err := ownBinary()
	if err != nil {
		return endpoint.Retryable(err)
	}
	cmd := exec.CommandContext(life, binary, task.Kind, Command, "--", task.Name)
	cmd.Args[0], cmd.Dir, cmd.SysProcAttr = os.Args[0], "/", attributes()
	cmd.Env = []string{fmt.Sprintf("GOMEMLIMIT=%d", task.MemoryLimit/4*3)}
	if zone, set := os.LookupEnv("TZ"); set {
		cmd.Env = append(cmd.Env, "TZ="+zone) // the default of Canal's time_zone
	}
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	stderr, err3 := cmd.StderrPipe()
	nice, err4 := ownNice()
	if err = errors.Join(err1, err2, err3, err4); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return endpoint.Retryable(fmt.Errorf("starting the %s's process: %w", task.Kind, err))
	}
	p.Log.WithField("pid", cmd.Process.Pid).Infof("the %s's process has started", task.Kind)
	task.Nice, task.TempDir = min(nice+niceStep, nicest), os.TempDir()
	_ = lowerPriority(cmd.Process.Pid, task.Nice) // the child does it too, and reports a failure

	defer context.AfterFunc(wanted, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(StopGrace, kill)
	})()
	var crashReason string
	var logging sync.WaitGroup
	logging.Go(func() { crashReason = p.relayLog(stderr) })
	end := p.serve(life, stdin, stdout, task)
	if end == nil {
		time.AfterFunc(StopGrace, kill)
	}
	logging.Wait()
	if err = cmd.Wait(); end != nil {
		return end.Failure.Err()
	}
	return endpoint.Retryable(fmt.Errorf("the %s's process has crashed (%v): %.500s", task.Kind, err, cmp.Or(crashReason, "it gave no reason")))
}

// serve sends the task and serves the child's messages. It returns the child's result, or nil if it ended without one.
func (p Parent) serve(life context.Context, stdin io.Writer, stdout io.Reader, task Task) *result {
	// A write fails only if the child has gone, which the read then shows.
	answers := &sender{encoder: json.NewEncoder(stdin)}
	_ = answers.send(task)
	for messages := json.NewDecoder(stdout); ; {
		var m message
		switch err := messages.Decode(&m); {
		case err != nil || m.End != nil:
			return m.End
		case m.Progress != nil:
			p.Progress(*m.Progress)
		case m.Report != nil:
			p.Report(m.Report)
		case m.Memory != 0 && p.Memory != nil:
			p.Memory(m.Memory)
		case m.Call != nil:
			go func() {
				answer, err := p.Answer(life, *m.Call)
				answer.ID, answer.Failure = m.Call.ID, FailureOf(err)
				_ = answers.send(answer)
			}()
		}
	}
}

// relayLog copies the child's log to the member's. It returns the first line that is not a JSON log entry, which is the cause of a crash.
func (p Parent) relayLog(stderr io.Reader) (cause string) {
	lines := bufio.NewReaderSize(stderr, maxLogLine)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return cause
		}
		var fields logrus.Fields
		if json.Unmarshal(line, &fields) != nil {
			cause = cmp.Or(cause, string(line))
			p.Log.Error(string(line))
			continue
		}
		level, _ := logrus.ParseLevel(fmt.Sprint(fields[logrus.FieldKeyLevel]))
		text := fields[logrus.FieldKeyMsg]
		delete(fields, logrus.FieldKeyLevel)
		delete(fields, logrus.FieldKeyMsg)
		p.Log.WithFields(fields).Log(max(level, logrus.ErrorLevel), text)
	}
}

type sender struct {
	mutex   sync.Mutex
	encoder *json.Encoder
}

func (s *sender) send(value any) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.encoder.Encode(value)
}

// lowerPriority goes by process group, as on Linux a process id names only one thread.
func lowerPriority(group, nice int) error { return syscall.Setpriority(syscall.PRIO_PGRP, group, nice) }
