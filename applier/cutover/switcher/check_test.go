package switcher

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASwitchIsCheckedWithoutRunningIt(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("repoint.sh", []byte("touch ran"), 0o700))
	require.NoError(t, os.WriteFile("plain.sh", nil, 0o600))
	for _, command := range []string{"", "./repoint.sh db2", "touch ran", "exit 3", ". ./plain.sh", "cd sub && ./absent.sh", "A=1 env", "if true; then :; fi",
		"./absent.sh || true", "absent () { :; }; absent", "$HOME/absent.sh"} {
		assert.NoError(t, Check(t.Context(), command), command)
	}
	for command, cause := range map[string]string{
		"./absent.sh": "no such file", "./plain.sh db2": "permission denied", "repoint.sh": "write ./repoint.sh", "echo 'open": "cannot read --switch",
	} {
		assert.ErrorContains(t, Check(t.Context(), command), cause)
	}
	assert.NoFileExists(t, "ran")
}
