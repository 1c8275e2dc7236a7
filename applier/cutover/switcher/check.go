package switcher

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

const shell = "/bin/sh"

// leadingProgram matches a command whose first word is a name as it stands, and that neither defines it nor has another way if it fails.
var leadingProgram = regexp.MustCompile(`^\s*([\w./][\w./+-]*)(\s[^|(]*)?$`)

// Check refuses a command that is known to fail, without running it.
func Check(ctx context.Context, command string) error {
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
