package cutover

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const shell = "/bin/sh"

// leadingProgram matches a command whose first word is a name as it stands, and that neither defines it nor has another way if it fails.
var leadingProgram = regexp.MustCompile(`^\s*([\w./][\w./+-]*)(\s[^|(]*)?$`)

// checkSwitch refuses a command that is known to fail, without running it.
func checkSwitch(ctx context.Context, command string) error {
	if said, err := exec.CommandContext(ctx, shell, "-n", "-c", command).CombinedOutput(); err != nil {
		return fmt.Errorf("%s cannot read --switch (%w): %s", shell, err, strings.TrimSpace(string(said)))
	}
	match := leadingProgram.FindStringSubmatch(command)
	switch {
	case match == nil:
	case strings.Contains(match[1], "/"):
		if _, err := exec.LookPath(match[1]); err != nil {
			return fmt.Errorf("--switch cannot run; check its path, and that it is executable: %w", err)
		}
	case exec.CommandContext(ctx, shell, "-c", `command -v "$0"`, match[1]).Run() != nil:
		return fmt.Errorf("--switch cannot run, as %[1]s is not in PATH; for a file in this folder, write ./%[1]s", match[1])
	}
	return nil
}

func (c *cutover) runSwitch(ctx context.Context) error {
	if strings.TrimSpace(c.options.Switch) == "" {
		return nil
	}
	c.log.Info("running the switch command")
	cmd := exec.CommandContext(ctx, shell, "-c", c.options.Switch)
	cmd.Stdout, cmd.Stderr = c.options.Output, c.options.Output
	// In a group of its own, it can be ended with all that it has started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A daemon that it leaves behind may keep the output open.
	cmd.WaitDelay = 100 * time.Millisecond
	err := cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	return fmt.Errorf("--switch failed: %w", err)
}
